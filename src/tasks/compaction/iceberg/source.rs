//! The snapshot from which a pass reads.

use std::sync::Arc;

use super::commit::StartingPoint;
use super::inputs::obstacle;
use super::setup::Setup;
use crate::common::{Error, ErrorKind};
use crate::data::resources::compute;
use crate::data::value::Partition;
use crate::iceberg::delete_index::{DeleteIndex, sole_data_file};
use crate::iceberg::entries::FileContent;
use crate::iceberg::snapshot::{LiveFile, SnapshotFiles};
use crate::tasks::compaction::planner::{FileFacts, Group};
use crate::tasks::context::ReadContext;

pub type DataGroup = Group<Arc<LiveFile>>;

pub struct Source {
    pub setup: Setup,
    pub files: SnapshotFiles,
    pub deletes: DeleteIndex,
}

/// What the manifests say about a data file.
pub struct Assessment {
    pub facts: FileFacts,
    /// Why the file cannot be rewritten exactly, if the manifests show a reason.
    pub obstacle: Option<&'static str>,
}

impl Source {
    /// Reads the snapshot. Manifests that `earlier` has are not read again.
    pub async fn read(
        setup: Setup,
        snapshot_id: i64,
        earlier: Option<&SnapshotFiles>,
        context: &ReadContext,
    ) -> Result<Arc<Self>, Error> {
        let files = SnapshotFiles::read(
            &setup.table,
            snapshot_id,
            &setup.layout,
            earlier,
            context.table.connection.stores(),
            &context.progress,
        )
        .await?;
        compute(move || {
            let deletes = DeleteIndex::new(&files, &setup.layout)?;
            Ok(Arc::new(Self {
                setup,
                files,
                deletes,
            }))
        })
        .await
    }

    pub fn starting_point(&self) -> StartingPoint {
        StartingPoint {
            table: self.setup.table.clone(),
            layout: self.setup.layout.clone(),
            branch: self.setup.settings.branch.clone(),
            files: self.files.clone(),
        }
    }

    pub fn data_files(&self) -> impl Iterator<Item = &Arc<LiveFile>> + Send {
        self.files.files().filter(|file| file.delete.is_none())
    }

    /// Returns the partition in which all rows of the group belong, or `None` if it is from the
    /// pool of older specs.
    pub fn partition_of(&self, group: &DataGroup) -> Option<Arc<Partition>> {
        let file = group.files().first()?;
        self.setup.specs.translate(file.spec_id, &file.partition)
    }

    /// Sums up the delete files of a data file. Their list is not kept, because the lists of all
    /// files together can be as long as the product of the numbers of data and delete files.
    pub fn assess(&self, file: &LiveFile, is_forced: bool) -> Result<Assessment, Error> {
        let mut facts = FileFacts {
            size_bytes: file.size_bytes,
            column_bytes: file.column_bytes,
            record_count: file.record_count,
            is_forced,
            ..FileFacts::default()
        };
        let deletes = match self.deletes.deletes_for(file) {
            Ok(deletes) => deletes,
            Err(error) => {
                let ErrorKind::NotRewritable(reason) = error.kind else {
                    return Err(error);
                };
                let obstacle = Some(reason);
                return Ok(Assessment { facts, obstacle });
            }
        };
        facts.delete_files = deletes.len();
        for delete in &deletes {
            let details = delete.delete.as_ref();
            let vector_bytes = details.and_then(|details| details.content_size_bytes);
            let bytes = vector_bytes.unwrap_or(delete.size_bytes);
            facts.delete_bytes = facts.delete_bytes.saturating_add(bytes);
            if delete.content != FileContent::EqualityDeletes && sole_data_file(delete).is_some() {
                facts.deleted_rows = facts.deleted_rows.saturating_add(delete.record_count);
            }
        }
        Ok(Assessment {
            facts,
            obstacle: obstacle(file, &deletes),
        })
    }
}
