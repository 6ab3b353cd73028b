//! Combines the options of a compaction with one version of the table's metadata.

use std::sync::Arc;

use super::partitions::SpecMapping;
use crate::api::RewriteVerification;
use crate::api::task::RewriteDataFilesSettings;
use crate::commit::metadata_directory;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::rewrite::Rewriter;
use crate::data::sort::RowOrder;
use crate::data::transform::{Term, Transform};
use crate::iceberg::layout::{DataPaths, Layout};
use crate::iceberg::partition_filter::PartitionFilter;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::state::StateLocation;
use crate::tasks::compaction::order;
use crate::tasks::compaction::planner::{Defaults, Rules};
use crate::tasks::compaction::source::is_accessible;
use crate::tasks::context::ReadContext;

const TARGET_FILE_SIZE: &str = "write.target-file-size-bytes";
const DEFAULT_TARGET_FILE_BYTES: u64 = 512 << 20;
const DEFAULT_MIN_INPUT_FILES: usize = 5;
const DEFAULT_DELETED_ROWS_PERCENT: u64 = 30;
const UNSORTED_ORDER_ID: i32 = 0;

/// Everything about a compaction that follows from its options and the metadata file.
pub struct Setup {
    pub settings: RewriteDataFilesSettings,
    pub table: IcebergTable,
    pub layout: Arc<Layout>,
    pub rules: Rules,
    pub filter: Option<PartitionFilter>,
    pub specs: SpecMapping,
    /// How to compute the partition values of the default spec.
    pub partition_terms: Vec<Option<Term>>,
    pub rewriter: Arc<Rewriter>,
    pub paths: Arc<DataPaths>,
    /// The sort order that the new files record.
    pub sort_order_id: i32,
}

impl Setup {
    /// Fails if the options do not fit the table, or if we cannot write its files.
    pub fn new(
        version: &Version,
        settings: &RewriteDataFilesSettings,
        context: &ReadContext,
    ) -> Result<Self, Error> {
        let layout = Layout::new(version)?;
        let schema = layout.schema()?;
        // The property must not fail a run that overrides it.
        let target_file_bytes = match settings.target_file_bytes {
            Some(bytes) => bytes,
            None => layout
                .number_property(TARGET_FILE_SIZE)?
                .unwrap_or(DEFAULT_TARGET_FILE_BYTES),
        };
        let defaults = Defaults {
            target_file_bytes,
            min_input_files: DEFAULT_MIN_INPUT_FILES,
            deleted_rows_percent: DEFAULT_DELETED_ROWS_PERCENT,
            splits_large_files: true,
        };
        let predicate = settings.filter.as_ref();
        let filter = predicate.map(|predicate| PartitionFilter::new(predicate, &layout, &schema));

        let partition_terms = layout.partition_terms(&schema)?;
        let identity_ids: Vec<i32> = partition_terms
            .iter()
            .flatten()
            .filter(|term| term.transform == Transform::Identity)
            .map(|term| term.column.field.id)
            .collect();
        let table_order = layout.sort_order(&schema);
        let order = order::resolve(settings, &schema, table_order.clone(), &identity_ids)?;
        let table_order = RowOrder::Sorted(table_order.unwrap_or_default());
        let sort_order_id = if order == table_order {
            layout.sort_order_id
        } else {
            UNSORTED_ORDER_ID
        };
        let sort_ids = [order::column_ids(&order), order::column_ids(&table_order)].concat();

        let rewriter = Rewriter {
            write: Arc::new(layout.write_options(&sort_ids)?),
            name_mapping: layout.name_mapping()?.map(Arc::new),
            order,
            verifies_content: settings.verify == RewriteVerification::Content,
            progress: context.progress.clone(),
        };
        Ok(Self {
            settings: settings.clone(),
            table: version.table.clone(),
            rules: Rules::new(settings, &defaults)?,
            filter: filter.transpose()?,
            specs: SpecMapping::new(&layout.specs, layout.default_spec_id),
            partition_terms,
            rewriter: Arc::new(rewriter),
            paths: Arc::new(layout.data_paths()?),
            sort_order_id,
            layout: Arc::new(layout),
        })
    }

    /// Returns the directories that a compaction writes to. Fails if it must not commit to
    /// `loaded`, which is this version of the table as its catalog returned it.
    pub fn written_locations(
        &self,
        loaded: &IcebergTable,
        context: &ReadContext,
    ) -> Result<Vec<Location>, Error> {
        guards::check_can_add_snapshot(loaded)?;
        let connection = &context.table.connection;
        let directory = &self.paths.directory;
        if !is_accessible(connection.stores(), &loaded.location, directory) {
            let message =
                format!("The table's data path {directory} is in a store that the run cannot use.");
            return Err(Error::new(ErrorKind::UnsupportedTable, message).with_hint(
                "Give the Catalog credentials for that store, or correct write.data.path.",
            ));
        }
        let state = StateLocation::of(connection, &loaded.identity());
        Ok(vec![
            directory.clone(),
            metadata_directory(&context.table, loaded)?,
            state.root().clone(),
        ])
    }

    /// Returns the current snapshot of the branch, or `None` if the table is empty.
    pub fn head(&self) -> Result<Option<i64>, Error> {
        let branch = &self.settings.branch;
        let problem = match self.table.metadata.refs().get(branch) {
            Some(head) if head.is_tag() => format!("{branch:?} is a tag, which cannot be changed"),
            Some(head) => return Ok(Some(head.snapshot_id)),
            None if branch == "main" => return Ok(None),
            None => format!("the table has no branch {branch:?}"),
        };
        let message = format!("rewriteDataFiles.branch: {problem}.");
        Err(Error::new(ErrorKind::InvalidSpec, message)
            .with_hint("Name one of the table's branches, or remove the field."))
    }
}
