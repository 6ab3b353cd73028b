//! The metadata files that the table's current version descends from.

use std::collections::{HashMap, HashSet};

use crate::common::Error;
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::removal::orphans::metadata_files::{
    ListedFile, LogExtent, MetadataContent, MetadataFileReader, NO_UUID, Version,
};

/// An unbroken chain of versions, from the current one back to the first commit or to a gap.
pub struct Ancestry {
    uuid: String,
    /// The versions, newest first, starting with the current one.
    versions: Vec<Version>,
    names: HashSet<String>,
}

fn has_whole_log(content: &MetadataContent) -> bool {
    content
        .history()
        .is_some_and(|history| history.extent == LogExtent::Whole)
}

impl Ancestry {
    /// Starts with the current version and those in its metadata log.
    pub fn of(table: &IcebergTable) -> Self {
        let uuid = table
            .metadata
            .table_uuid
            .clone()
            .unwrap_or_else(|| NO_UUID.to_owned());
        let current = Version {
            name: table.metadata_location.name().to_owned(),
            time_ms: table.metadata.last_updated_ms,
        };
        let mut ancestry = Self {
            uuid,
            versions: Vec::new(),
            names: HashSet::new(),
        };
        ancestry.extend(vec![current]);
        ancestry.extend(Version::newest_first(&table.metadata.metadata_log));
        ancestry
    }

    fn extend(&mut self, older: Vec<Version>) {
        for version in older {
            if self.names.insert(version.name.clone()) {
                self.versions.push(version);
            }
        }
    }

    pub fn uuid(&self) -> &str {
        &self.uuid
    }

    pub fn has_uuid(&self, uuid: &str) -> bool {
        self.uuid.eq_ignore_ascii_case(uuid)
    }

    /// Returns true if this is the current version, or is in the metadata log of a version in the
    /// chain.
    pub fn is_logged(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Returns true if a file with our UUID and this name is an ancestor. Hadoop's naming scheme
    /// allows only one file for each version, so every lower version is an ancestor there, even
    /// behind a gap.
    pub fn includes(&self, name: &str) -> bool {
        let current = self
            .versions
            .first()
            .and_then(|current| hadoop_version(&current.name));
        self.is_logged(name)
            || hadoop_version(name)
                .zip(current)
                .is_some_and(|(version, current)| version < current)
    }

    pub fn oldest(&self) -> Option<&Version> {
        self.versions.last()
    }

    /// Extends the chain with the metadata logs of older and older ancestors, until it includes all
    /// of `files` or no further ancestor can be read.
    ///
    /// A log usually has 100 entries, so this reads about one ancestor in a hundred.
    pub async fn trace(
        &mut self,
        files: &[&ListedFile],
        reader: &mut MetadataFileReader<'_>,
    ) -> Result<(), Error> {
        let mut unread_files: HashMap<&str, &ListedFile> =
            files.iter().map(|file| (file.name(), *file)).collect();
        let mut unexplained: HashSet<&str> = unread_files
            .keys()
            .copied()
            .filter(|name| !self.is_logged(name))
            .collect();
        // The current version is at index 0, and its log is already in the chain.
        let mut first_unread = 1;
        while !unexplained.is_empty() {
            let Some((index, file)) = self.next_to_read(first_unread, &unread_files, reader) else {
                break;
            };
            unread_files.remove(file.name());
            let mut log = None;
            let take_log = |_: &ListedFile, content: &mut MetadataContent| {
                if let MetadataContent::Metadata(summary) = &*content
                    && self.has_uuid(&summary.uuid)
                {
                    log = content.history().map(|history| history.log.clone());
                }
                Ok(())
            };
            let is_sufficient =
                |content: &MetadataContent| content.history().is_none() || has_whole_log(content);
            reader.read(&[file], is_sufficient, take_log).await?;
            if let Some(log) = log {
                for version in &log {
                    unexplained.remove(version.name.as_str());
                }
                self.extend(log);
                first_unread = index + 1;
            }
        }
        Ok(())
    }

    /// Chooses the next ancestor to read, and returns it with its index. The log of the oldest
    /// ancestor goes furthest back, but a cached ancestor is preferred because it costs no request.
    fn next_to_read<'f>(
        &self,
        first_unread: usize,
        unread_files: &HashMap<&str, &'f ListedFile>,
        reader: &MetadataFileReader<'_>,
    ) -> Option<(usize, &'f ListedFile)> {
        let oldest_first = (first_unread..self.versions.len()).rev();
        let mut candidates = oldest_first
            .filter_map(|index| Some((index, *unread_files.get(&*self.versions[index].name)?)));
        let cached = candidates
            .clone()
            .find(|(_, file)| reader.cached(file).is_some_and(has_whole_log));
        cached.or_else(|| candidates.next())
    }
}
