//! Row tracking: a file's rows have the ids from its `baseRowId` on, and no id is given twice.
//!
//! ```
//! use lakewarden::delta::{Action, Metadata, Protocol, row_id};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let protocol: Protocol = serde_json::from_str(
//!     r#"{"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["domainMetadata", "rowTracking"]}"#,
//! )?;
//! let add: Action = serde_json::from_str(r#"{"add": {"path": "f", "stats": "{\"numRecords\": 10}"}}"#)?;
//! let mut commit = vec![add];
//! row_id::assign_fresh_row_ids(&protocol, &Metadata::default(), Some(99), 7, &mut commit)?;
//! assert_eq!(commit[0].add.as_ref().and_then(|add| add.base_row_id), Some(100));
//! assert_eq!(row_id::extract_high_watermark(&protocol, &commit[1].domain_metadata)?, Some(109));
//! # Ok(()) }
//! ```

use serde::{Deserialize, Serialize};

use super::{Action, DomainMetadata, FileAction, Metadata, Protocol};
use crate::common::{Failure, Reason, safeguard};

const FEATURE: &str = "rowTracking";
const DOMAIN: &str = "delta.rowTracking";
const ENABLED: &str = "delta.enableRowTracking";
const SUSPENDED: &str = "delta.rowTrackingSuspended";
/// The properties that name the hidden columns in which rewritten rows keep their ids, and how Spark starts each name.
const COLUMNS: [(&str, &str); 2] = [
    (
        "delta.rowTracking.materializedRowIdColumnName",
        "_row-id-col-",
    ),
    (
        "delta.rowTracking.materializedRowCommitVersionColumnName",
        "_row-commit-version-col-",
    ),
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    row_id_high_water_mark: i64,
}

fn illegal(message: String) -> Failure {
    Failure::new(Reason::UnsupportedTable, message)
}

pub(crate) fn domain_of(action: &Action) -> Option<&DomainMetadata> {
    action
        .domain_metadata
        .as_ref()
        .filter(|domain| domain.domain == DOMAIN)
}

fn adds(actions: &mut [Action]) -> impl Iterator<Item = &mut FileAction> {
    actions
        .iter_mut()
        .filter_map(|action| action.add.as_deref_mut())
}

/// Whether writers must give ids to the rows that they add.
pub fn is_supported(protocol: &Protocol) -> bool {
    protocol.has_writer_feature(FEATURE)
}

/// Whether every row has an id that readers may rely on. It is an error to set the property without the feature.
pub fn is_enabled(protocol: &Protocol, metadata: &Metadata) -> Result<bool, Failure> {
    if metadata.is_true(ENABLED) && !is_supported(protocol) {
        return Err(illegal(format!(
            "The table sets {ENABLED}, but its protocol lacks the feature {FEATURE}. Unset the property, and run \
             enableRowTracking."
        )));
    }
    Ok(metadata.is_true(ENABLED))
}

pub(crate) fn is_suspended(metadata: &Metadata) -> bool {
    metadata.is_true(SUSPENDED)
}

/// The highest id that has been given, from a version's domains. `None` if none has, or without the feature.
/// It may be above that of any live row, so never work it out from the files.
pub fn extract_high_watermark<'a>(
    protocol: &Protocol,
    domains: impl IntoIterator<Item = &'a DomainMetadata>,
) -> Result<Option<i64>, Failure> {
    let domain = domains.into_iter().find(|domain| domain.domain == DOMAIN);
    let Some(domain) = domain.filter(|domain| is_supported(protocol) && !domain.removed) else {
        return Ok(None);
    };
    match serde_json::from_str::<Mark>(&domain.configuration) {
        Ok(Mark {
            row_id_high_water_mark: mark @ -1..,
        }) => Ok(Some(mark)),
        _ => Err(super::damaged(
            &format_args!("the domain {DOMAIN}"),
            "it holds no rowIdHighWaterMark",
        )
        .to_failure([])),
    }
}

/// Where row tracking is supported, each added file needs statistics that count its rows.
pub fn check_stats_collected_if_row_tracking_supported(
    protocol: &Protocol,
    actions: &[Action],
) -> Result<(), Failure> {
    let mut adds = actions.iter().filter_map(|action| action.add.as_deref());
    match adds.find(|add| is_supported(protocol) && add.num_records().is_none()) {
        Some(add) => Err(no_row_count(add)),
        None => Ok(()),
    }
}

fn no_row_count(add: &FileAction) -> Failure {
    illegal(format!(
        "{} has no numRecords, which row tracking needs. Collect its statistics.",
        add.path
    ))
}

/// Readies the actions that are to be committed as `version`, on top of the high-water `mark`: in order, each added file
/// without ids gets the next ones, and an action that moves the mark is appended. Without the feature it does
/// nothing, and while tracking is suspended it strips the ids.
///
/// After an error, `actions` are as they were.
pub fn assign_fresh_row_ids(
    protocol: &Protocol,
    metadata: &Metadata,
    mark: Option<i64>,
    version: u64,
    actions: &mut Vec<Action>,
) -> Result<(), Failure> {
    if !is_supported(protocol) {
        return Ok(());
    }
    if actions.iter().any(|action| domain_of(action).is_some()) {
        return Err(illegal(format!(
            "Only row tracking itself may set the domain {DOMAIN}. Leave that action out."
        )));
    }
    if is_suspended(metadata) {
        adds(actions)
            .for_each(|add| (add.base_row_id, add.default_row_commit_version) = (None, None));
        return Ok(());
    }
    number(actions, mark, version, |add| add.base_row_id.is_none())
}

/// Gives the ids after `mark` to the files that `needs_ids`, and replaces the action that moves the mark.
fn number(
    actions: &mut Vec<Action>,
    mark: Option<i64>,
    version: u64,
    needs_ids: impl Fn(&FileAction) -> bool,
) -> Result<(), Failure> {
    let overflow = || {
        illegal(
            "The row ids would pass 2^63. Clone the table, which numbers its rows afresh."
                .to_owned(),
        )
    };
    let (start, mut bases) = (mark.unwrap_or(-1), Vec::new());
    let mut highest = start;
    for add in adds(actions).filter(|add| needs_ids(add)) {
        bases.push(highest.checked_add(1).ok_or_else(overflow)?);
        highest = highest
            .checked_add(add.num_records().ok_or_else(|| no_row_count(add))?)
            .ok_or_else(overflow)?;
    }
    adds(actions)
        .filter(|add| needs_ids(add))
        .zip(bases)
        .for_each(|(add, base)| add.base_row_id = Some(base));
    adds(actions).for_each(|add| {
        _ = add
            .default_row_commit_version
            .get_or_insert(version.cast_signed())
    });
    actions.retain(|action| domain_of(action).is_none());
    if highest != start {
        let configuration = serde_json::json!(Mark {
            row_id_high_water_mark: highest
        })
        .to_string();
        let domain = DomainMetadata {
            domain: DOMAIN.to_owned(),
            configuration,
            removed: false,
        };
        actions.push(Action {
            domain_metadata: Some(domain),
            ..Default::default()
        });
    }
    Ok(())
}

/// Moves `actions` past `winner`, the commit that took their version, `winner_version`. The ids that they gave above
/// `read_mark` are given anew, and their mark is worked out in the same step. `read_mark` becomes the winner's, ready
/// for the next one. `protocol` and `metadata` are the table's after the winner.
pub fn reassign_overlapping_row_ids(
    protocol: &Protocol,
    metadata: &Metadata,
    read_mark: &mut Option<i64>,
    (winner_version, winner): (u64, &[Action]),
    actions: &mut Vec<Action>,
) -> Result<(), Failure> {
    if !is_supported(protocol) || is_suspended(metadata) {
        return Ok(());
    }
    let (read, version) = (read_mark.unwrap_or(-1), winner_version.saturating_add(1));
    let mark =
        extract_high_watermark(protocol, winner.iter().filter_map(domain_of))?.max(*read_mark);
    number(actions, mark, version, |add| {
        add.base_row_id
            .is_none_or(|base| safeguard!("a lost race renumbers the rows", base > read, false))
    })?;
    for add in adds(actions)
        .filter(|add| add.default_row_commit_version == Some(winner_version.cast_signed()))
    {
        add.default_row_commit_version = Some(version.cast_signed());
    }
    *read_mark = mark;
    Ok(())
}

/// Checks the protocol and metadata that a commit would leave. `before` is the metadata until then, unless the commit
/// creates the table, and `files_without_ids` counts the live files that would lack a `baseRowId` or a
/// `defaultRowCommitVersion`.
pub fn verify_metadata(
    before: Option<&Metadata>,
    protocol: &Protocol,
    metadata: &Metadata,
    files_without_ids: u64,
) -> Result<(), Failure> {
    if is_supported(protocol) && !protocol.has_writer_feature("domainMetadata") {
        return Err(illegal(format!(
            "The feature {FEATURE} needs the feature domainMetadata. Add both."
        )));
    }
    if !is_enabled(protocol, metadata)? {
        return Ok(());
    }
    if is_suspended(metadata) {
        return Err(suspended());
    }
    if let Some((property, _)) = COLUMNS
        .iter()
        .find(|(property, _)| !metadata.configuration.contains_key(*property))
    {
        return Err(illegal(format!(
            "{ENABLED} needs {property}. Set it to a name that no column has."
        )));
    }
    if before.is_some_and(|before| !before.is_true(ENABLED)) && files_without_ids > 0 {
        return Err(Failure::new(
            Reason::VerificationFailed,
            format!(
                "Row tracking cannot be enabled while {files_without_ids} live files have no row ids. Run \
             enableRowTracking, once every writer keeps to the feature {FEATURE}."
            ),
        ));
    }
    Ok(())
}

pub(crate) fn suspended() -> Failure {
    illegal(format!(
        "The table sets {SUSPENDED}, as while the feature is dropped. Unset it, to enable row tracking."
    ))
}

pub(crate) fn supporting(protocol: &Protocol) -> Protocol {
    protocol.with_writer_features(&["domainMetadata", FEATURE])
}

pub(crate) fn enabling(metadata: &Metadata) -> Metadata {
    let mut metadata = metadata.clone();
    metadata
        .configuration
        .insert(ENABLED.to_owned(), "true".to_owned());
    for (property, start) in COLUMNS {
        metadata
            .configuration
            .entry(property.to_owned())
            .or_insert_with(|| format!("{start}{}", crate::common::host::unique_id()));
    }
    metadata
}
