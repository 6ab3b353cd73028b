//! Chooses the locations of new data files, as Iceberg's two built-in location providers do.

use url::form_urlencoded;

use super::properties::TableProperties;
use super::specs::{PartitionField, PartitionSpec};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::transform::murmur3;
use crate::data::value::Partition;
use crate::iceberg::table::IcebergTable;

const LOCATION_PROVIDER: &str = "write.location-provider.impl";
/// The longest name that local file systems allow. A partition's folder name carries no meaning in
/// Iceberg, so a longer one is cut.
const MAX_FOLDER_BYTES: usize = 255;
/// Object stores limit a key to 1,024 bytes. Further partition folders are left out.
const MAX_PARTITION_PATH_BYTES: usize = 600;
const HASH_MASK: i32 = (1 << 20) - 1;

pub struct DataPaths {
    /// Every new data file is inside this directory.
    pub directory: Location,
    /// The partition fields that get a folder each.
    folders: Vec<PartitionField>,
    hashing: Hashing,
}

/// Where the object-storage layout puts the hash of a file's path.
enum Hashing {
    Off,
    InFolders,
    /// The last part of the hash starts the file's name.
    InFoldersAndName,
    /// The directory is outside the table, so the table's last two folder names follow the hash.
    BeforeTableFolders(String),
}

impl DataPaths {
    pub(super) fn new(table: &IcebergTable, spec: &PartitionSpec) -> Result<Self, Error> {
        let properties = TableProperties(&table.metadata.properties);
        if properties.get(LOCATION_PROVIDER).is_some() {
            let message = format!(
                "The table sets {LOCATION_PROVIDER}, so only that Java class knows where its \
                 data files belong."
            );
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Compact this table with its own engine."));
        }
        let is_hashed = properties.flag("write.object-storage.enabled") == Some(true);
        let path = |name| table.metadata.path_property(name, &table.metadata_location);
        let mut directory = path("write.data.path")?;
        if directory.is_none() && is_hashed {
            directory = path("write.object-storage.path")?;
        }
        if directory.is_none() {
            directory = path("write.folder-storage.path")?;
        }
        let directory = directory.unwrap_or_else(|| table.location.join("data"));

        let has_folders =
            !is_hashed || properties.flag("write.object-storage.partitioned-paths") != Some(false);
        let hashing = if !is_hashed {
            Hashing::Off
        } else if !table.location.contains(&directory) {
            let parent = table.location.parent();
            let parent_name = parent.as_ref().map_or("", Location::name);
            Hashing::BeforeTableFolders(format!("{parent_name}/{}", table.location.name()))
        } else if has_folders {
            Hashing::InFolders
        } else {
            Hashing::InFoldersAndName
        };
        let folders = if has_folders && !spec.is_unpartitioned() {
            spec.fields.clone()
        } else {
            Vec::new()
        };
        Ok(Self {
            directory,
            folders,
            hashing,
        })
    }

    /// Returns the location for a file of the default spec.
    pub fn location(&self, partition: &Partition, file_name: &str) -> Location {
        let path = self.partition_path(partition) + file_name;
        let bits = format!("{:020b}", murmur3(path.as_bytes()) & HASH_MASK);
        let hash = [&bits[..4], &bits[4..8], &bits[8..12], &bits[12..]].join("/");
        self.directory.join(&match &self.hashing {
            Hashing::Off => path,
            Hashing::InFolders => format!("{hash}/{path}"),
            Hashing::InFoldersAndName => format!("{hash}-{path}"),
            Hashing::BeforeTableFolders(folders) => format!("{hash}/{folders}/{path}"),
        })
    }

    /// Returns `name=value/` for each field. Escaping keeps a value from adding or leaving a folder.
    fn partition_path(&self, partition: &Partition) -> String {
        let mut path = String::new();
        for (field, value) in self.folders.iter().zip(partition) {
            let (Some(transform), Some(result_type)) = (field.transform, &field.result_type) else {
                continue;
            };
            let text = transform.display(value.as_ref(), result_type);
            let mut folder = form_urlencoded::Serializer::new(String::new())
                .append_pair(&field.name, &text)
                .finish();
            if folder.len() > MAX_FOLDER_BYTES {
                folder.truncate(MAX_FOLDER_BYTES);
                // Half of an escape sequence would not be a valid URI.
                let last_escape = folder.rfind('%').filter(|start| start + 3 > folder.len());
                folder.truncate(last_escape.unwrap_or(MAX_FOLDER_BYTES));
            }
            if path.len() + folder.len() > MAX_PARTITION_PATH_BYTES {
                break;
            }
            path.extend([folder.as_str(), "/"]);
        }
        path
    }
}
