//! Decides how a Catalog's claims change, and how they are stored in TableClaimSets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kube::{Resource, ResourceExt};

use super::draft::Draft;
use super::{Action, FailedSurvey};
use crate::api::condition::{self, ConditionState, OWNERSHIP_CHECKED};
use crate::api::ownership::{
    Claim, ClaimUpdate, Claims, FORMAT_VERSION, SurveyEnd, TableClaimSet, TableClaimSetSpec,
};
use crate::api::properties::inline;
use crate::api::{Catalog, CatalogStatus, Failure, LocalRef, Reason, Table, names};
use crate::common::text::counted;
use crate::operator::reconciler::Decision;

/// With this many shards, the largest claims of the largest Catalog fit into objects that etcd
/// accepts. A claim never moves to another shard, so an interrupted write cannot lose it.
const SHARDS: u8 = 64;

pub struct UpdatedClaims {
    pub claims: Vec<Claim>,
    /// Whether a problem with the claims should make the next survey come sooner.
    pub needs_retry: bool,
}

pub fn claims_in(sets: &[Arc<TableClaimSet>]) -> impl Iterator<Item = &Claim> {
    sets.iter().flat_map(|set| &set.spec.claims)
}

/// Applies a survey's results to the stored claims, and shows the outcome in the status.
pub fn record_survey(
    draft: &mut Draft<'_>,
    sets: &[Arc<TableClaimSet>],
    updates: Vec<ClaimUpdate>,
    end: &SurveyEnd,
) -> UpdatedClaims {
    let mut claims: Claims = claims_in(sets).cloned().collect();
    for update in updates {
        claims.apply(update);
    }
    claims.drop_unlisted(end);

    let summary = claims.status(end);
    let check = claims.check_known(end);
    let is_complete = claims.is_complete(end);
    // A survey that only ran out of time has not failed. The next one continues at once.
    let needs_retry = check.is_err() || (!is_complete && end.resume_at.is_none());
    let condition_state = if !is_complete {
        let message = format!(
            "{} of {} tables have a claim. The next survey continues with the others.",
            summary.tables, end.tables
        );
        ConditionState::unknown(Reason::SurveyPending, message)
    } else if let Err(failure) = check {
        failure.into()
    } else {
        let message = format!(
            "There are claims for {}. {} of them could not be read completely, and {} could not \
             be listed.",
            counted(summary.tables, "table"),
            summary.unreadable_table_count,
            counted(end.namespace_errors.len(), "namespace")
        );
        ConditionState::yes(Reason::Surveyed, message)
    };
    draft.status.ownership = Some(summary);
    draft.set_condition(OWNERSHIP_CHECKED, &condition_state);
    UpdatedClaims {
        claims: claims.into_vec(),
        needs_retry,
    }
}

/// Records that the Catalog cannot be surveyed.
///
/// A table that has been read before keeps its last claim. Every other Table claims its location,
/// so that runs through other Catalogs keep the files there.
///
/// While a Secret is missing, this is decided every few seconds. The claims are therefore copied
/// and saved only if they or the status would change.
pub fn decide_on_failure(
    mut draft: Draft<'_>,
    failed: FailedSurvey,
    sets: &[Arc<TableClaimSet>],
    tables: &[Arc<Table>],
) -> Decision<Catalog> {
    let failure = failed.failure;
    let message = format!(
        "No file is deleted until the Catalog can be surveyed. {}",
        failure.message
    );
    let condition_state = ConditionState::no(Reason::OwnershipUnknown, message);
    draft.set_condition(OWNERSHIP_CHECKED, &condition_state);
    draft.set_ready(&failure.clone().into());

    // The retryable claim of a Table blocks deletion in the whole namespace. The reason alone
    // decides that, so a lack of cluster capacity does not invalidate a claim that a survey computed.
    let cause = Failure::new(failure.reason, failure.message);
    let stored: HashMap<&str, &Claim> = claims_in(sets)
        .map(|claim| (claim.key.as_str(), claim))
        .collect();
    draft.status.ownership.get_or_insert_default().tables = stored.len() as i64;
    // The status is written last. If it is already stored, so is everything that preceded it.
    let is_recorded = is_ownership_status_stored(draft.catalog, &draft.status)
        && !tables
            .iter()
            .any(|table| would_change_claim(table, &stored, &cause));
    if is_recorded {
        return draft.finish(failed.requeue_after);
    }

    let mut claims: Claims = claims_in(sets).cloned().collect();
    for table in tables {
        claim_location(&mut claims, table, &cause);
    }
    let claims = claims.into_vec();
    draft.status.ownership.get_or_insert_default().tables = claims.len() as i64;
    draft
        .finish(failed.requeue_after)
        .preceded_by([Action::SaveClaims(claims)])
}

fn is_ownership_status_stored(catalog: &Catalog, new: &CatalogStatus) -> bool {
    catalog.status.as_ref().is_some_and(|stored| {
        stored.ownership == new.ownership
            && condition::find(&stored.conditions, OWNERSHIP_CHECKED)
                == condition::find(&new.conditions, OWNERSHIP_CHECKED)
    })
}

fn would_change_claim(table: &Table, stored: &HashMap<&str, &Claim>, cause: &Failure) -> bool {
    let before = stored.get(Claim::empty(&table.spec).key.as_str()).copied();
    if before.is_some_and(|claim| claim.is_unaffected_by(cause)) {
        return false;
    }
    let mut after: Claims = before.into_iter().cloned().collect();
    claim_location(&mut after, table, cause);
    after.iter().next() != before
}

fn claim_location(claims: &mut Claims, table: &Table, cause: &Failure) {
    // A claim's name can end up in a work order, so a location with credentials gets no claim.
    if inline::check_locations("Table", &table.spec).is_ok() {
        let status = table.status.as_ref();
        let location = status.and_then(|status| status.facts.location.as_deref());
        claims.add_unread(&table.spec, location, cause);
    }
}

/// The claims that belong in one TableClaimSet.
pub struct Shard {
    pub name: String,
    claims: Vec<Claim>,
}

#[derive(Debug)]
pub enum ShardWrite {
    Unchanged,
    Create(TableClaimSet),
    Replace(TableClaimSet),
    Delete,
}

/// Distributes the claims over all shards, by the first byte of their keys.
pub fn split_into_shards(catalog: &Catalog, claims: Vec<Claim>) -> Vec<Shard> {
    let mut shards: BTreeMap<u8, Vec<Claim>> =
        (0..SHARDS).map(|number| (number, Vec::new())).collect();
    for claim in claims {
        let digits = claim.key.get(..2).unwrap_or_default();
        let first_byte = u8::from_str_radix(digits, 16).unwrap_or_default();
        shards.entry(first_byte % SHARDS).or_default().push(claim);
    }
    let stem = names::with_hash_suffix(&catalog.name_any(), &[&catalog.uid().unwrap_or_default()]);
    shards
        .into_iter()
        .map(|(number, claims)| Shard {
            name: format!("{stem}-{number}"),
            claims,
        })
        .collect()
}

pub fn decide_on_shard(
    catalog: &Catalog,
    shard: Shard,
    stored: Option<&TableClaimSet>,
) -> ShardWrite {
    let stored_claims = stored.map_or(&[][..], |set| &set.spec.claims);
    if stored_claims == shard.claims {
        return ShardWrite::Unchanged;
    }
    if shard.claims.is_empty() {
        return ShardWrite::Delete;
    }
    let spec = TableClaimSetSpec {
        format_version: FORMAT_VERSION,
        catalog_ref: LocalRef {
            name: catalog.name_any(),
        },
        claims: shard.claims,
    };
    let mut set = TableClaimSet::new(&shard.name, spec);
    set.metadata.owner_references = catalog.controller_owner_ref(&()).map(|owner| vec![owner]);
    set.metadata.resource_version = stored.and_then(|stored| stored.resource_version());
    if set.metadata.resource_version.is_some() {
        ShardWrite::Replace(set)
    } else {
        ShardWrite::Create(set)
    }
}
