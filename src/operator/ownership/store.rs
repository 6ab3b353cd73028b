//! Keeps a Catalog's claims in TableClaimSets, and shows their state in the Catalog's status.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::PostParams;
use kube::{Resource, ResourceExt};

use super::refresh_shared_with;
use crate::api::condition::{self, OWNERSHIP_CHECKED, Verdict};
use crate::api::ownership::{
    Claim, ClaimUpdate, Claims, FORMAT_VERSION, SurveyEnd, SurveyStart, TableClaimSet,
    TableClaimSetSpec,
};
use crate::api::properties::inline;
use crate::api::{Catalog, CatalogStatus, Failure, LocalRef, Reason, names};
use crate::operator::cache::{catch_up, is_owned_by, named};
use crate::operator::context::Context;
use crate::operator::mirror::Group;

/// A claim never moves to another shard, so a write that is interrupted loses none. With this many, the largest claims
/// of the largest Catalog fit in objects that etcd accepts.
const SHARDS: u8 = 64;

/// A set of a later format is left out, so that its tables are surveyed again.
pub fn sets_of(catalog: &Catalog, context: &Context) -> Vec<Arc<TableClaimSet>> {
    let mut sets = context
        .cache
        .claim_sets
        .beside(catalog, Group::Under(catalog.name_any()));
    sets.retain(|set| {
        is_owned_by(set.as_ref(), catalog) && set.spec.format_version <= FORMAT_VERSION
    });
    sets
}

pub fn load(catalog: &Catalog, context: &Context) -> Claims {
    sets_of(catalog, context)
        .iter()
        .flat_map(|set| set.spec.claims.iter().cloned())
        .collect()
}

pub fn survey_start(catalog: &Catalog, context: &Context) -> SurveyStart {
    let resume_at = catalog
        .status
        .as_ref()
        .and_then(|status| status.ownership.as_ref()?.resume_at.clone());
    SurveyStart::after(
        sets_of(catalog, context)
            .iter()
            .flat_map(|set| &set.spec.claims),
        resume_at,
    )
}

fn shard_name(catalog: &Catalog, shard: u8) -> String {
    let stem = names::hashed(&catalog.name_any(), &[&catalog.uid().unwrap_or_default()]);
    format!("{stem}-{shard}")
}

/// Writes the shards that have changed, and returns once the cache shows them.
async fn save(catalog: &Catalog, context: &Context, claims: Claims) -> kube::Result<()> {
    let mut shards: BTreeMap<u8, Vec<Claim>> =
        (0..SHARDS).map(|shard| (shard, Vec::new())).collect();
    for claim in claims.into_vec() {
        let first_byte = claim
            .key
            .get(..2)
            .and_then(|digits| u8::from_str_radix(digits, 16).ok());
        shards
            .entry(first_byte.unwrap_or(0) % SHARDS)
            .or_default()
            .push(claim);
    }
    let api = context.api::<TableClaimSet>(catalog);
    for (shard, claims) in shards {
        let name = shard_name(catalog, shard);
        let cached = || named(&context.cache.claim_sets, catalog, &name);
        let stored = cached();
        if stored.as_ref().map_or(&[][..], |set| &set.spec.claims) == claims {
            continue;
        }
        let catalog_ref = LocalRef {
            name: catalog.name_any(),
        };
        let mut set = TableClaimSet::new(
            &name,
            TableClaimSetSpec {
                format_version: FORMAT_VERSION,
                catalog_ref,
                claims,
            },
        );
        set.metadata.owner_references = catalog.controller_owner_ref(&()).map(|owner| vec![owner]);
        let old_version = stored.and_then(|stored| stored.resource_version());
        set.metadata.resource_version = old_version.clone();
        if set.spec.claims.is_empty() {
            context.delete::<TableClaimSet>(catalog, &name).await?;
        } else if old_version.is_some() {
            api.replace(&name, &PostParams::default(), &set).await?;
        } else {
            api.create(&PostParams::default(), &set).await?;
        }
        catch_up(|| cached().and_then(|cached| cached.resource_version()) != old_version).await;
    }
    refresh_shared_with(catalog, context).await
}

/// Stores what a survey found. Returns false if the next survey should come soon, with backoff.
pub async fn record_survey(
    catalog: &Catalog,
    context: &Context,
    status: &mut CatalogStatus,
    updates: Vec<ClaimUpdate>,
    end: &SurveyEnd,
) -> kube::Result<bool> {
    let mut claims = load(catalog, context);
    updates.into_iter().for_each(|update| claims.apply(update));
    claims.drop_unlisted(end);
    let summary = claims.status(end);
    let is_well = claims.check_known(end).is_ok() && (claims.cover(end) || end.resume_at.is_some());
    let verdict = match claims.check_known(end) {
        _ if !claims.cover(end) => {
            let message = format!(
                "{} of {} tables have a claim. The next survey continues.",
                summary.tables, end.tables
            );
            Verdict::unknown(Reason::SurveyPending, message)
        }
        Err(failure) => failure.into(),
        Ok(()) => Verdict::yes(
            Reason::Surveyed,
            format!(
                "{} tables have a claim. {} of them could not be read completely, and {} namespaces could not be listed.",
                summary.tables,
                summary.unreadable_table_count,
                end.namespace_errors.len()
            ),
        ),
    };
    save(catalog, context, claims).await?;
    status.ownership = Some(summary);
    condition::set(
        &mut status.conditions,
        OWNERSHIP_CHECKED,
        &verdict,
        catalog.metadata.generation,
    );
    Ok(is_well)
}

/// For a Catalog that cannot be surveyed. Its tables keep their last claims, and its other Tables claim their locations.
pub async fn record_failure(
    catalog: &Catalog,
    context: &Context,
    status: &mut CatalogStatus,
    failure: &Failure,
) -> kube::Result<()> {
    // A failure that has been through a pod's summary keeps only its reason, which decides whether it is retryable.
    let failure = Failure::new(failure.reason, &failure.message);
    let mut claims = load(catalog, context);
    let mut tables = context.cache.tables_of(catalog);
    // A claim's name can reach a work order, so a location that holds credentials must not become one.
    tables.retain(|table| inline::check_locations("Table", &table.spec).is_ok());
    for table in tables {
        let location = table
            .status
            .as_ref()
            .and_then(|status| status.facts.location.as_deref());
        claims.add_unread(&table.spec, location, &failure);
    }
    status.ownership.get_or_insert_default().tables = claims.iter().count() as i64;
    save(catalog, context, claims).await?;
    let message = format!(
        "No file is deleted until the Catalog can be surveyed. {}",
        failure.message
    );
    let verdict = Verdict::no(Reason::OwnershipUnknown, message);
    condition::set(
        &mut status.conditions,
        OWNERSHIP_CHECKED,
        &verdict,
        catalog.metadata.generation,
    );
    Ok(())
}
