//! Decides whether a copy is routine, which means that it trusts what earlier copies have verified.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use crate::api::task::CopyTableSettings;
use crate::common::host;
use crate::common::location::Location;
use crate::replica::{Publication, PublishedCopy, ReplicaRecord};

pub fn millis(time: SystemTime) -> i64 {
    DateTime::<Utc>::from(time).timestamp_millis()
}

/// Returns the replica's latest publication, if it was copied from `source` with the same prefixes,
/// and the whole replica was verified less than `interval` ago.
pub fn recent_publication<'r>(
    record: Option<&'r ReplicaRecord>,
    source: &Location,
    settings: &CopyTableSettings,
    interval: Duration,
) -> Option<(&'r Publication, &'r PublishedCopy)> {
    let record = record.filter(|record| record.has_source_at(source))?;
    let latest = record.latest.as_ref()?;
    let copy = latest.copy.as_ref()?;
    // A verification in the future comes from a wrong clock, and must not be trusted for ever.
    let age_ms = u64::try_from(millis(host::now()).checked_sub(copy.verified_ms)?).ok()?;
    let is_recent = Duration::from_millis(age_ms) < interval;
    (is_recent && copy.prefixes == settings.target.prefixes).then_some((latest, copy))
}
