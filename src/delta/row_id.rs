//! Row tracking. The rows of a file have consecutive ids that start at its `baseRowId`, and no id
//! is assigned twice.
//!
//! ```
//! use lakewarden::delta::{Action, Metadata, Protocol, row_id};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let protocol: Protocol = serde_json::from_str(
//!     r#"{"minReaderVersion": 1, "minWriterVersion": 7,
//!         "writerFeatures": ["domainMetadata", "rowTracking"]}"#,
//! )?;
//! let add: Action =
//!     serde_json::from_str(r#"{"add": {"path": "f", "stats": "{\"numRecords\": 10}"}}"#)?;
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
/// The properties that name the hidden columns in which rewritten rows keep their ids and commit
/// versions, each with the prefix that Spark gives to the column's name.
const MATERIALIZED_COLUMNS: [(&str, &str); 2] = [
    (
        "delta.rowTracking.materializedRowIdColumnName",
        "_row-id-col-",
    ),
    (
        "delta.rowTracking.materializedRowCommitVersionColumnName",
        "_row-commit-version-col-",
    ),
];

/// The high-water mark of a table in which no id has been assigned.
const INITIAL_MARK: i64 = -1;

/// The `configuration` of the domain `delta.rowTracking`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RowTrackingDomain {
    row_id_high_water_mark: i64,
}

fn unsupported(message: String) -> Failure {
    Failure::new(Reason::UnsupportedTable, message)
}

pub(crate) fn row_tracking_domain(action: &Action) -> Option<&DomainMetadata> {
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

/// Returns true if writers must assign ids to the rows that they add.
pub fn is_supported(protocol: &Protocol) -> bool {
    protocol.has_writer_feature(FEATURE)
}

/// Returns true if every row has an id that readers may rely on. Fails if the table sets
/// `delta.enableRowTracking` but does not have the feature.
pub fn is_enabled(protocol: &Protocol, metadata: &Metadata) -> Result<bool, Failure> {
    if metadata.is_true(ENABLED) && !is_supported(protocol) {
        return Err(unsupported(format!(
            "The table sets {ENABLED}, but its protocol lacks the feature {FEATURE}. Unset the \
             property, and run enableRowTracking."
        )));
    }
    Ok(metadata.is_true(ENABLED))
}

/// Returns the names of the hidden columns in which a rewritten row keeps its id and its commit
/// version, or `None` unless row tracking is enabled.
pub(crate) fn materialized_columns<'a>(
    protocol: &Protocol,
    metadata: &'a Metadata,
) -> Result<Option<[&'a str; 2]>, Failure> {
    if !is_enabled(protocol, metadata)? {
        return Ok(None);
    }
    verify_metadata(None, protocol, metadata, 0)?;
    let name = |(property, _): (&str, &str)| metadata.configuration.get(property);
    let [row_id, commit_version] = MATERIALIZED_COLUMNS.map(name);
    let names = row_id.zip(commit_version);
    Ok(names.map(|(row_id, commit_version)| [row_id.as_str(), commit_version.as_str()]))
}

pub(crate) fn is_suspended(metadata: &Metadata) -> bool {
    metadata.is_true(SUSPENDED)
}

/// Returns the highest row id that has been assigned, given the domains of a version. Returns
/// `None` if the table does not have the feature or its domain.
///
/// The mark can be higher than the id of any live row, so it must never be computed from the files.
pub fn extract_high_watermark<'a>(
    protocol: &Protocol,
    domains: impl IntoIterator<Item = &'a DomainMetadata>,
) -> Result<Option<i64>, Failure> {
    let domain = domains.into_iter().find(|domain| domain.domain == DOMAIN);
    let Some(domain) = domain.filter(|domain| is_supported(protocol) && !domain.removed) else {
        return Ok(None);
    };
    match serde_json::from_str::<RowTrackingDomain>(&domain.configuration) {
        Ok(RowTrackingDomain {
            row_id_high_water_mark: mark @ INITIAL_MARK..,
        }) => Ok(Some(mark)),
        _ => Err(super::damaged(
            &format_args!("the domain {DOMAIN}"),
            "it holds no rowIdHighWaterMark",
        )
        .to_failure([])),
    }
}

/// Fails if row tracking is supported and an added file has no `numRecords` statistic.
pub fn check_stats_collected_if_row_tracking_supported(
    protocol: &Protocol,
    actions: &[Action],
) -> Result<(), Failure> {
    let mut adds = actions.iter().filter_map(|action| action.add.as_deref());
    match adds.find(|add| is_supported(protocol) && add.num_records().is_none()) {
        Some(add) => Err(missing_row_count(add)),
        None => Ok(()),
    }
}

fn missing_row_count(add: &FileAction) -> Failure {
    unsupported(format!(
        "{} has no numRecords, which row tracking needs. Collect its statistics.",
        add.path
    ))
}

/// Assigns row ids to the actions that are to be committed as `version`.
///
/// Each added file without ids gets the next ids above the high-water `mark`, in order, and an
/// action that raises the mark is appended. If the table does not have the feature, nothing
/// changes. While row tracking is suspended, the ids are removed instead.
///
/// After an error, `actions` is unchanged.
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
    if actions
        .iter()
        .any(|action| row_tracking_domain(action).is_some())
    {
        return Err(unsupported(format!(
            "Only row tracking itself may set the domain {DOMAIN}. Leave that action out."
        )));
    }
    if is_suspended(metadata) {
        for add in adds(actions) {
            add.base_row_id = None;
            add.default_row_commit_version = None;
        }
        return Ok(());
    }
    assign_ids(actions, mark, version, |add| add.base_row_id.is_none())
}

/// Assigns the ids above `mark` to the files that `needs_ids` selects, and replaces the action that
/// raises the mark. All ids are computed first, so an error leaves `actions` unchanged.
fn assign_ids(
    actions: &mut Vec<Action>,
    mark: Option<i64>,
    version: u64,
    needs_ids: impl Fn(&FileAction) -> bool,
) -> Result<(), Failure> {
    let overflow = || {
        unsupported(
            "The row ids would exceed 2^63. Clone the table, which assigns new row ids.".to_owned(),
        )
    };
    let start = mark.unwrap_or(INITIAL_MARK);
    let mut base_row_ids = Vec::new();
    let mut highest = start;
    for add in adds(actions).filter(|add| needs_ids(add)) {
        base_row_ids.push(highest.checked_add(1).ok_or_else(overflow)?);
        highest = highest
            .checked_add(add.num_records().ok_or_else(|| missing_row_count(add))?)
            .ok_or_else(overflow)?;
    }
    for (add, base) in adds(actions).filter(|add| needs_ids(add)).zip(base_row_ids) {
        add.base_row_id = Some(base);
    }
    for add in adds(actions) {
        add.default_row_commit_version
            .get_or_insert(version.cast_signed());
    }
    actions.retain(|action| row_tracking_domain(action).is_none());
    if highest != start {
        let configuration = serde_json::json!(RowTrackingDomain {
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

/// Updates `actions` after the commit `winner` has taken their version, `winner_version`.
///
/// Row ids above `read_mark` may overlap those of the winner, so they are assigned again, and the
/// action that raises the high-water mark is replaced. `read_mark` is set to the mark after the
/// winner, so this can be called again for the next conflicting commit. `protocol` and `metadata`
/// are those of the table after the winner.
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
    let read = read_mark.unwrap_or(INITIAL_MARK);
    let version = winner_version.saturating_add(1);
    let mark = extract_high_watermark(protocol, winner.iter().filter_map(row_tracking_domain))?
        .max(*read_mark);
    assign_ids(actions, mark, version, |add| {
        add.base_row_id.is_none_or(|base| {
            safeguard!(
                "row ids are reassigned after a conflict",
                base > read,
                false
            )
        })
    })?;
    for add in adds(actions)
        .filter(|add| add.default_row_commit_version == Some(winner_version.cast_signed()))
    {
        add.default_row_commit_version = Some(version.cast_signed());
    }
    *read_mark = mark;
    Ok(())
}

/// Checks that the protocol and the metadata after a commit are valid for row tracking.
///
/// `before` is the metadata before the commit, or `None` if the commit creates the table.
/// `files_without_ids` counts the live files that would have no `baseRowId` or no
/// `defaultRowCommitVersion`.
pub fn verify_metadata(
    before: Option<&Metadata>,
    protocol: &Protocol,
    metadata: &Metadata,
    files_without_ids: u64,
) -> Result<(), Failure> {
    if is_supported(protocol) && !protocol.has_writer_feature("domainMetadata") {
        return Err(unsupported(format!(
            "The feature {FEATURE} needs the feature domainMetadata. Add both."
        )));
    }
    if !is_enabled(protocol, metadata)? {
        return Ok(());
    }
    if is_suspended(metadata) {
        return Err(suspended_failure());
    }
    if let Some((property, _)) = MATERIALIZED_COLUMNS
        .iter()
        .find(|(property, _)| !metadata.configuration.contains_key(*property))
    {
        return Err(unsupported(format!(
            "{ENABLED} needs {property}. Set it to a name that no column has."
        )));
    }
    if before.is_some_and(|before| !before.is_true(ENABLED)) && files_without_ids > 0 {
        return Err(Failure::new(
            Reason::VerificationFailed,
            format!(
                "Row tracking cannot be enabled while {files_without_ids} live files have no row \
                 ids. Run enableRowTracking once every writer implements the feature {FEATURE}."
            ),
        ));
    }
    Ok(())
}

/// Returns the failure for an attempt to enable row tracking while it is suspended.
pub(crate) fn suspended_failure() -> Failure {
    unsupported(format!(
        "The table sets {SUSPENDED}, which engines do while they drop the feature. Unset it to \
         enable row tracking."
    ))
}

/// Returns the protocol with the features that row tracking needs.
pub(crate) fn protocol_with_row_tracking(protocol: &Protocol) -> Protocol {
    protocol.with_writer_features(&["domainMetadata", FEATURE])
}

/// Returns the metadata with row tracking enabled and with names for the materialised columns.
pub(crate) fn metadata_with_row_tracking(metadata: &Metadata) -> Metadata {
    let mut metadata = metadata.clone();
    metadata
        .configuration
        .insert(ENABLED.to_owned(), "true".to_owned());
    for (property, prefix) in MATERIALIZED_COLUMNS {
        metadata
            .configuration
            .entry(property.to_owned())
            .or_insert_with(|| format!("{prefix}{}", crate::common::host::unique_id()));
    }
    metadata
}
