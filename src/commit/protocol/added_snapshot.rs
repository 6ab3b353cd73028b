//! What an intent records about the snapshot that its commit adds, under any protocol.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::catalog::request::parse_request_location;
use crate::common::Error;
use crate::common::location::{Location, file_name};
use crate::iceberg::change::NewSnapshot;
use crate::iceberg::manifest::read_manifest_list;
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::parse_absolute;
use crate::iceberg::reader::{CONCURRENT_READS, Reader};
use crate::iceberg::snapshot::read_added_paths;
use crate::storage::Stores;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddedSnapshot {
    pub id: i64,
    /// The attempts of one commit share the snapshot's id, but each has its own manifest list.
    manifest_list: String,
}

impl AddedSnapshot {
    pub fn of(snapshot: &NewSnapshot) -> Self {
        Self {
            id: snapshot.snapshot_id,
            manifest_list: snapshot.manifest_list.clone(),
        }
    }

    /// Returns true if the table has this attempt's snapshot, whether or not a branch still has it.
    pub(super) fn is_in(&self, metadata: &TableMetadata) -> bool {
        let found = metadata.snapshot(self.id);
        let list = found.and_then(|snapshot| snapshot.manifest_list.as_deref());
        list.map(file_name) == Some(file_name(&self.manifest_list))
    }

    /// Returns true if the manifest list, the new manifests and the new data files all exist.
    ///
    /// Nothing references these files until the commit lands, so another tool may have deleted them
    /// as orphans. The commit would then replace intact data files with missing ones. Such a tool
    /// goes by age and the data files are the oldest, so the manifest list alone is no evidence.
    pub async fn has_all_files(&self, stores: &Stores) -> Result<bool, Error> {
        let list = parse_request_location(&self.manifest_list)?;
        let reader = Reader::new(stores);
        let found = reader.try_read(&list, None, |bytes| read_manifest_list(bytes));
        let Some((Ok(manifests), _)) = found.await? else {
            return Ok(false);
        };
        for manifest in manifests {
            if manifest.added_snapshot_id != Some(self.id) {
                continue;
            }
            let file = parse_absolute(&manifest.path, &list)?.to_location();
            let found = reader.try_read(&file, manifest.length, |bytes| read_added_paths(bytes));
            let Some((Ok(paths), _)) = found.await? else {
                return Ok(false);
            };
            if !all_exist(paths, &file, stores).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

async fn all_exist(
    paths: Vec<String>,
    manifest: &Location,
    stores: &Stores,
) -> Result<bool, Error> {
    let exists = |path: String| async move {
        let file = parse_absolute(&path, manifest)?.to_location();
        stores.exists(&file).await
    };
    let checks = stream::iter(paths).map(exists).buffered(CONCURRENT_READS);
    let found: Vec<bool> = checks.try_collect().await?;
    Ok(!found.contains(&false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iceberg::snapshot::test_table::{TestTable, data_entry};

    #[tokio::test]
    async fn a_snapshot_is_recognised_by_its_list_and_needs_its_data_files() {
        let mut table = TestTable::new(2);
        let data_file = table.warehouse().join("a.parquet");
        let mut entry = data_entry("a", None);
        entry["data_file"]["file_path"] = data_file.to_str().into();
        table.append(&[entry]);
        let metadata = table.save().0.metadata;
        let stores = Stores::new(Default::default());
        let mut added = AddedSnapshot {
            id: metadata.snapshots[0].snapshot_id,
            manifest_list: metadata.snapshots[0].manifest_list.clone().unwrap(),
        };
        assert!(added.is_in(&metadata));
        assert!(!added.has_all_files(&stores).await.unwrap());
        std::fs::write(data_file, "rows").unwrap();
        assert!(added.has_all_files(&stores).await.unwrap());

        added.manifest_list.push_str(".of-another-attempt");
        assert!(!added.is_in(&metadata));
        assert!(!added.has_all_files(&stores).await.unwrap());
    }
}
