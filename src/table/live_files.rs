//! Streams the data files and delete files of a table's current snapshot or version.

use std::collections::HashMap;

use super::{FileContent, Projection, Table};
use crate::common::Error;
use crate::common::column_metrics::ColumnMetrics;
use crate::common::progress::Progress;
use crate::common::scalar::Scalar;
use crate::delta::schema::Schema as DeltaSchema;
use crate::delta::table::DeltaTable;
use crate::delta::{Action, ActionProjection, FileAction};
use crate::iceberg::entries::ManifestEntry;
use crate::storage::Stores;

/// A Delta table has a single list of partition columns.
const DELTA_SPEC_ID: i64 = 0;

/// A live data file or delete file. A value that the table does not record is `None`.
pub struct DataFile<'a> {
    pub path: String,
    pub content: FileContent,
    /// The name of the file format in lower case, such as `parquet`.
    pub format: String,
    pub spec_id: i64,
    /// One value for each of the [fields](super::Schema::partition_field_names) of that spec.
    pub partition: Vec<Option<Scalar>>,
    pub size_bytes: Option<i64>,
    /// The number of rows, including any that are marked as deleted.
    pub row_count: Option<i64>,
    /// When the file was written or added, in milliseconds since 1970.
    pub modified_ms: Option<i64>,
    pub deletion_vector: Option<DeletionVector>,
    /// By column name. It is empty unless the [`Projection`] includes column metrics.
    pub column_metrics: Vec<(&'a str, ColumnMetrics)>,
}

/// The two formats record a deletion vector in different places.
#[derive(Clone, Copy)]
pub enum DeletionVector {
    /// In Iceberg, the vector is a delete file of its own: one blob of a Puffin file.
    Blob {
        offset: Option<i64>,
        size_bytes: Option<i64>,
    },
    /// In Delta, the vector is attached to the data file whose rows it deletes.
    Attached { deleted_rows: Option<i64> },
}

impl Table {
    /// Calls `visit` for each live file, in no particular order and possibly from several threads.
    ///
    /// Damage can show only after some files have been visited, so the caller must discard what it
    /// has received if this fails.
    pub async fn live_files(
        &self,
        stores: &Stores,
        progress: &Progress,
        projection: Projection,
        visit: impl Fn(DataFile<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        match self {
            Self::Iceberg(table) => {
                let snapshots = table.metadata.snapshots.iter();
                let snapshot_times: HashMap<i64, i64> = snapshots
                    .filter_map(|snapshot| Some((snapshot.snapshot_id, snapshot.timestamp_ms?)))
                    .collect();
                let visit_entry =
                    move |entry: ManifestEntry<'_>| visit(iceberg_file(entry, &snapshot_times));
                table
                    .live_entries(stores, progress, projection, visit_entry)
                    .await
            }
            Self::Delta(table) => {
                let schema = table.schema()?;
                let visit_action = |action: Action| match action.add {
                    Some(add) => visit(delta_file(&add, table, &schema, &projection)?),
                    None => Ok(()),
                };
                table
                    .replay(stores, ActionProjection::AllFields, visit_action)
                    .await
            }
        }
    }
}

fn iceberg_file<'a>(entry: ManifestEntry<'a>, snapshot_times: &HashMap<i64, i64>) -> DataFile<'a> {
    let deletion_vector = match (entry.content_offset, entry.content_size_in_bytes) {
        (None, None) => None,
        (offset, size_bytes) => Some(DeletionVector::Blob { offset, size_bytes }),
    };
    DataFile {
        path: entry.file_path.to_owned(),
        content: entry.content,
        format: entry.file_format.to_ascii_lowercase(),
        spec_id: entry.spec_id,
        partition: entry.partition,
        size_bytes: entry.file_size_in_bytes,
        row_count: entry.record_count,
        modified_ms: entry
            .snapshot_id
            .and_then(|id| snapshot_times.get(&id).copied()),
        deletion_vector,
        column_metrics: entry.column_metrics,
    }
}

fn delta_file<'a>(
    add: &FileAction,
    table: &DeltaTable,
    schema: &'a DeltaSchema,
    projection: &Projection,
) -> Result<DataFile<'a>, Error> {
    let deletion_vector = add
        .deletion_vector
        .as_ref()
        .map(|vector| DeletionVector::Attached {
            deleted_rows: vector.cardinality(),
        });
    let column_metrics = if projection.includes_column_metrics {
        schema.column_metrics(add, &projection.columns_with_bounds)
    } else {
        Vec::new()
    };
    Ok(DataFile {
        path: add.data_file(&table.root)?.location.to_string(),
        content: FileContent::Data,
        format: "parquet".to_owned(),
        spec_id: DELTA_SPEC_ID,
        partition: schema.partition_values(add),
        size_bytes: add.size,
        row_count: add.num_records(),
        modified_ms: add.modification_time(),
        deletion_vector,
        column_metrics,
    })
}
