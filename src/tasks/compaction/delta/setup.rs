//! Combines the options of a compaction with one version of a Delta table's metadata.

use std::sync::Arc;

use crate::api::task::RewriteDataFilesSettings;
use crate::api::{RewriteStrategy, RewriteVerification};
use crate::commit::check_writers_are_conditional;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::partition_filter::{self, Filter, PartitionField};
use crate::data::rewrite::Rewriter;
use crate::data::schema::{Column, Field};
use crate::data::sort::{RowOrder, SortField};
use crate::data::transform::{Term, Transform};
use crate::delta::columns::{Columns, find_field};
use crate::delta::statistics::indexed_fields;
use crate::delta::table::DeltaTable;
use crate::delta::{Metadata, write_options};
use crate::removal::guards;
use crate::state::StateLocation;
use crate::table::Table;
use crate::tasks::compaction::order;
use crate::tasks::compaction::planner::{Defaults, Rules};
use crate::tasks::context::ReadContext;

const DEFAULT_TARGET_FILE_BYTES: u64 = 1 << 30;
const DEFAULT_MIN_INPUT_FILES: usize = 2;
const DEFAULT_DELETED_ROWS_PERCENT: u64 = 5;

const UNIFORM: &str = "delta.universalFormat.enabledFormats";
const SYMLINK_MANIFESTS: &str = "delta.compatibility.symlinkFormatManifest.enabled";

/// Everything about a compaction that follows from its options, the protocol and the metadata.
pub struct Setup {
    pub settings: RewriteDataFilesSettings,
    pub table: DeltaTable,
    pub columns: Columns,
    /// The columns that have statistics.
    pub indexed: Vec<Field>,
    pub rules: Rules,
    pub filter: Option<Filter>,
    pub rewriter: Arc<Rewriter>,
    /// Whether the rows are ordered by the table's clustering columns.
    pub is_clustering: bool,
}

impl Setup {
    /// Fails if the options do not fit the table, or if we cannot write its files or commit to it.
    pub async fn new(
        table: DeltaTable,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Self, Error> {
        let protocol = &table.snapshot.protocol;
        let metadata = &table.snapshot.metadata;
        protocol.check_writable(&table.root)?;
        guards::check_not_converted(&Table::from(&table))?;
        check_has_no_generated_view(metadata)?;
        check_writers_are_conditional(&context.table, &table.root)?;
        if settings.branch != "main" {
            let message = "rewriteDataFiles.branch: a Delta table has no branches.";
            return Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Remove the field."));
        }

        // The property must not fail a run that overrides it.
        let target_file_bytes = match settings.target_file_bytes {
            Some(bytes) => bytes,
            None => {
                write_options::target_file_bytes(metadata)?.unwrap_or(DEFAULT_TARGET_FILE_BYTES)
            }
        };
        let defaults = Defaults {
            target_file_bytes,
            min_input_files: DEFAULT_MIN_INPUT_FILES,
            deleted_rows_percent: DEFAULT_DELETED_ROWS_PERCENT,
            splits_large_files: false,
        };
        let columns = Columns::new(protocol, metadata)?;
        let partition_ids: Vec<i32> = columns
            .partition_fields()
            .iter()
            .map(|field| field.id)
            .collect();
        let partition_fields = partition_ids.iter().map(|id| PartitionField {
            source_id: Some(*id),
            transform: Some(Transform::Identity),
        });
        let partition_fields: Vec<PartitionField> = partition_fields.collect();
        let filter = settings.filter.as_ref().map(|predicate| {
            partition_filter::for_fields(
                predicate,
                &columns.logical,
                &partition_ids,
                &partition_fields,
            )
        });

        let clustering = table
            .clustering_columns(context.table.connection.stores())
            .await?;
        let clustering_keys = clustering_keys(&columns, &clustering);
        let order = resolve_order(settings, &columns, clustering_keys.clone(), &partition_ids)?;
        let clustering_order = RowOrder::Sorted(clustering_keys.unwrap_or_default());
        let is_clustering = order != RowOrder::Unsorted
            && order::column_ids(&order) == order::column_ids(&clustering_order);
        let indexed = indexed_fields(metadata, &columns, &clustering)?;
        let rewriter = Rewriter {
            write: Arc::new(write_options::for_data_files(
                protocol, metadata, &columns, &indexed,
            )?),
            name_mapping: None,
            order,
            verifies_content: settings.verify == RewriteVerification::Content,
            progress: context.progress.clone(),
        };
        Ok(Self {
            settings: settings.clone(),
            rules: Rules::new(settings, &defaults)?,
            filter: filter.transpose()?,
            rewriter: Arc::new(rewriter),
            is_clustering,
            columns,
            indexed,
            table,
        })
    }

    pub fn written_locations(&self, context: &ReadContext) -> Vec<Location> {
        let state = StateLocation::of(&context.table.connection, &self.table.identity());
        vec![self.table.root.clone(), state.root().clone()]
    }
}

/// Spark updates these views after each of its own commits. After one of ours, they would still
/// list the replaced files, and their readers would fail once a vacuum had deleted those.
fn check_has_no_generated_view(metadata: &Metadata) -> Result<(), Error> {
    let has_uniform = metadata
        .property(UNIFORM)
        .is_some_and(|formats| !formats.trim().is_empty());
    let property = if has_uniform {
        UNIFORM
    } else if metadata.flag(SYMLINK_MANIFESTS) == Some(true) {
        SYMLINK_MANIFESTS
    } else {
        return Ok(());
    };
    let message = format!(
        "The table sets {property}, and Lakewarden cannot update the view that other readers use."
    );
    Err(Error::new(ErrorKind::UnsupportedTable, message)
        .with_hint("Compact this table with its own engine."))
}

/// Returns a key for each clustering column, which the table names by its physical path.
fn clustering_keys(columns: &Columns, paths: &[Vec<String>]) -> Result<Vec<SortField>, Error> {
    let is_ordered = |column: &Column| {
        Transform::Identity
            .result_type(&column.field.field_type)
            .is_some()
    };
    let key = |path: &Vec<String>| {
        let field = find_field(columns.data_fields(), path);
        let column = field.and_then(|field| columns.logical.column(field.id));
        let column = column.filter(is_ordered).ok_or_else(|| {
            let name = path.join(".");
            let message = format!(
                "The table is clustered by {name:?}, which is not a column that can be sorted."
            );
            Error::new(ErrorKind::UnsupportedTable, message)
        })?;
        Ok(SortField {
            term: Term {
                column,
                transform: Transform::Identity,
            },
            is_descending: false,
            nulls_first: true,
        })
    };
    paths.iter().map(key).collect()
}

/// By default, one clustering column gives a sort, and several give a Z-order.
fn resolve_order(
    settings: &RewriteDataFilesSettings,
    columns: &Columns,
    clustering: Result<Vec<SortField>, Error>,
    partition_ids: &[i32],
) -> Result<RowOrder, Error> {
    let mut settings = settings.clone();
    let has_several_columns = clustering.as_ref().is_ok_and(|keys| keys.len() > 1);
    if has_several_columns && settings.sort_by.is_empty() {
        settings.strategy.get_or_insert(RewriteStrategy::ZOrder);
    }
    let mut order = order::resolve(&settings, &columns.logical, clustering, partition_ids)?;
    // The rows have no partition columns, and a group has only one value in each of them anyway.
    if let RowOrder::Sorted(keys) = &mut order {
        keys.retain(|key| !partition_ids.contains(&key.term.column.field.id));
        if keys.is_empty() {
            order = RowOrder::Unsorted;
        }
    }
    Ok(order)
}
