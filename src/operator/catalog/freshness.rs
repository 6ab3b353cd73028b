//! Tells runs and policies whether a Catalog's last survey describes it, and whether another can.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::schedule::survey_inputs;
use crate::api::condition::{self, OWNERSHIP_CHECKED, READY};
use crate::api::{Catalog, Failure, Reason, Table};
use crate::operator::managed::Managed;

/// Returns true unless the last survey read the Catalog and its declared Tables as they are now.
///
/// `OwnershipChecked` cannot answer this. It shows a change only after the Catalog's next reconcile,
/// and not before a survey that is already running has ended.
pub fn has_changed_since_survey(catalog: &Catalog, tables: &[Arc<Table>]) -> bool {
    let status = catalog.status.as_ref();
    let last_survey = status.and_then(|status| status.last_survey.as_ref());
    last_survey.is_none_or(|last| last.inputs != survey_inputs(catalog, tables))
}

/// Returns true if the Catalog has changed, and nothing is known to keep its survey from starting.
pub fn is_change_being_surveyed(catalog: &Catalog, tables: &[Arc<Table>]) -> bool {
    let is_pod_blocked = current_ownership_condition(catalog).is_some_and(|condition| {
        condition.status == "Unknown"
            && Reason::from_name(&condition.reason) != Some(Reason::SurveyPending)
    });
    !is_pod_blocked
        && configuration_failure(catalog).is_none()
        && has_changed_since_survey(catalog, tables)
}

/// Returns the Catalog's `OwnershipChecked` condition, unless it describes an earlier generation.
pub fn current_ownership_condition(catalog: &Catalog) -> Option<&Condition> {
    condition::find(catalog.conditions(), OWNERSHIP_CHECKED)
        .filter(|condition| condition.observed_generation == catalog.metadata.generation)
}

/// Returns the mistake in the Catalog's configuration that keeps every survey from starting.
pub fn configuration_failure(catalog: &Catalog) -> Option<Failure> {
    // `Ready` keeps the failure until a survey has ended, even if the mistake has been fixed.
    current_ownership_condition(catalog).filter(|condition| condition.status == "False")?;
    let ready = condition::find_false(catalog.conditions(), READY)?;
    match Reason::from_name(&ready.reason)? {
        reason @ (Reason::InvalidSpec | Reason::SecretNotFound | Reason::PodRejected) => {
            let name = catalog.name_any();
            let message = format!("The Catalog {name} is not ready. {}", ready.message);
            Some(Failure::new(reason, message))
        }
        _ => None,
    }
}
