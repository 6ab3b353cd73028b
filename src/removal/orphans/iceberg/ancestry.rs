//! The metadata files that the table's current version descends from.

use std::collections::{HashMap, HashSet};

use crate::common::Error;
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::removal::orphans::strays::{
    Content, ListedFile, LogExtent, NO_UUID, StrayReader, Version,
};

/// An unbroken line of versions, from the current one back to the first commit or to a gap.
pub struct Ancestry {
    uuid: String,
    /// Newest first, starting with the current version.
    versions: Vec<Version>,
    names: HashSet<String>,
}

fn has_whole_log(content: &Content) -> bool {
    content
        .history()
        .is_some_and(|history| history.extent == LogExtent::Whole)
}

impl Ancestry {
    /// The current version and those in its metadata log.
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

    /// Whether some metadata log in the line names this file.
    pub fn names(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether a file of our UUID with this name is an ancestor. Hadoop's layout has room for only one history, so
    /// there every lower number is one, even behind a gap.
    pub fn includes(&self, name: &str) -> bool {
        let current = self
            .versions
            .first()
            .and_then(|current| hadoop_version(&current.name));
        self.names(name)
            || hadoop_version(name)
                .zip(current)
                .is_some_and(|(version, current)| version < current)
    }

    pub fn oldest(&self) -> Option<&Version> {
        self.versions.last()
    }

    /// Follows the metadata logs of older and older ancestors, until they explain all of `files` or the line ends.
    ///
    /// A log usually names 100 versions, so this reads one ancestor in a hundred.
    pub async fn trace(
        &mut self,
        files: &[&ListedFile],
        reader: &mut StrayReader<'_>,
    ) -> Result<(), Error> {
        let mut readable: HashMap<&str, &ListedFile> =
            files.iter().map(|file| (file.name(), *file)).collect();
        let mut unexplained: HashSet<&str> = readable
            .keys()
            .copied()
            .filter(|name| !self.names(name))
            .collect();
        let mut start = 1;
        while !unexplained.is_empty() {
            let Some((index, file)) = self.next_to_read(start, &readable, reader) else {
                break;
            };
            readable.remove(file.name());
            let mut log = None;
            let take_log = |_: &ListedFile, content: &mut Content| {
                if matches!(&*content, Content::Metadata(summary) if self.has_uuid(&summary.uuid)) {
                    log = content.history().map(|history| history.log.clone());
                }
                Ok(())
            };
            let is_sufficient =
                |content: &Content| content.history().is_none() || has_whole_log(content);
            reader.read(&[file], is_sufficient, take_log).await?;
            if let Some(log) = log {
                for version in &log {
                    unexplained.remove(version.name.as_str());
                }
                self.extend(log);
                start = index + 1;
            }
        }
        Ok(())
    }

    /// The oldest ancestor's log sees furthest back, but one that is in the cache costs nothing to read.
    fn next_to_read<'f>(
        &self,
        start: usize,
        readable: &HashMap<&str, &'f ListedFile>,
        reader: &StrayReader<'_>,
    ) -> Option<(usize, &'f ListedFile)> {
        let oldest_first = (start..self.versions.len()).rev();
        let mut candidates = oldest_first
            .filter_map(|index| Some((index, *readable.get(&*self.versions[index].name)?)));
        let cached = candidates
            .clone()
            .find(|(_, file)| reader.cached(file).is_some_and(has_whole_log));
        cached.or_else(|| candidates.next())
    }
}
