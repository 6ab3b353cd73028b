//! Pure functions on resources that several reconcilers use.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;

use crate::api::{Catalog, Failure, Reason, validate};

/// Returns the name of the child's owner of kind `K`, if it has one.
pub fn owner_name<K: Resource<DynamicType = ()>>(child: &impl Resource) -> Option<&str> {
    let mut owners = child.meta().owner_references.iter().flatten();
    let owner = owners
        .find(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()))?;
    Some(&owner.name)
}

pub fn is_owned_by(child: &impl Resource, owner: &impl Resource) -> bool {
    let mut references = child.meta().owner_references.iter().flatten();
    references.any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}

pub fn is_being_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub fn age_seconds(object: &impl Resource, now: &Time) -> i64 {
    let created = object.meta().creation_timestamp.as_ref();
    created.map_or(0, |created| now.0.as_second() - created.0.as_second())
}

/// Checks the result of looking up the Catalog with this name.
///
/// Fails if the Catalog does not exist, or if kubectl has removed a null from its manifest. Without
/// that field, the Catalog would allow more than its author intended.
pub fn require_catalog<'a>(name: &str, found: Option<&'a Catalog>) -> Result<&'a Catalog, Failure> {
    let Some(catalog) = found else {
        let message = format!("There is no Catalog {name} in this namespace. Apply it.");
        return Err(Failure::new(Reason::CatalogNotFound, message));
    };
    if let Err(failure) = validate::removed_nulls(catalog).into_result() {
        let message = format!("The Catalog {name} is invalid: {}", failure.message);
        return Err(Failure::new(Reason::CatalogNotReady, message));
    }
    Ok(catalog)
}
