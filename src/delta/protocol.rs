//! The `protocol` action, and the checks that Lakewarden supports what it requires.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// The protocol versions from which a table lists its features by name.
const TABLE_FEATURES_READER_VERSION: i32 = 3;
const TABLE_FEATURES_WRITER_VERSION: i32 = 7;

const COLUMN_MAPPING_READER_VERSION: i32 = 2;

/// The features that an earlier writer version implies, each with the first version that does.
const LEGACY_FEATURES: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// The other features that Lakewarden supports. A table with an unknown feature may need files that
/// Lakewarden cannot find in its log.
const SUPPORTED_FEATURES: [&str; 19] = [
    "allowColumnDefaults",
    "checkpointProtection",
    "clustering",
    "deletionVectors",
    "domainMetadata",
    "icebergCompatV1",
    "icebergCompatV2",
    "inCommitTimestamp",
    "materializePartitionColumns",
    "rowTracking",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// With these features, a catalog may hold commits that are not in the table's directory yet.
const CATALOG_FEATURES: [&str; 3] = [
    "catalogManaged",
    "catalogOwned-preview",
    "coordinatedCommits-preview",
];

/// Lakewarden does not implement these features, but they only set rules for what a writer commits.
/// They add no files, so a task that writes no commit of its own can ignore them.
const WRITE_ONLY_FEATURES: [&str; 3] = ["collations", "collations-preview", "liquid"];

fn is_supported(feature: &str) -> bool {
    SUPPORTED_FEATURES.contains(&feature)
        || LEGACY_FEATURES.iter().any(|(_, legacy)| *legacy == feature)
}

fn unsupported(table: &Location, problem: &str) -> Error {
    Error::new(
        ErrorKind::UnsupportedTable,
        format!("The table at {table} {problem}."),
    )
    .with_hint("Maintain this table with its own engine.")
}

fn unknown(table: &Location, requirement: &str) -> Error {
    unsupported(
        table,
        &format!("{requirement}, which this version of Lakewarden does not know"),
    )
}

/// A `protocol` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Protocol {
    /// The lowest protocol version that a reader must implement.
    pub min_reader_version: i32,
    /// The lowest protocol version that a writer must implement.
    pub min_writer_version: i32,
    /// The features that a reader must implement. Only reader version 3 lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    /// The features that a writer must implement. Only writer version 7 lists them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

impl Protocol {
    pub(crate) fn has_writer_feature(&self, name: &str) -> bool {
        self.min_writer_version >= TABLE_FEATURES_WRITER_VERSION
            && self
                .writer_features
                .iter()
                .flatten()
                .any(|feature| feature == name)
    }

    /// Returns whether readers must follow `delta.columnMapping.mode`.
    pub(crate) fn supports_column_mapping(&self) -> bool {
        self.min_reader_version == COLUMN_MAPPING_READER_VERSION
            || self.all_features().any(|name| name == "columnMapping")
    }

    fn all_features(&self) -> impl Iterator<Item = &str> {
        self.writer_features
            .iter()
            .chain(&self.reader_features)
            .flatten()
            .map(String::as_str)
    }

    /// Fails if a catalog manages the table, or if it has an unknown reader version or feature.
    pub(crate) fn check_readable(&self, table: &Location) -> Result<(), Error> {
        if let Some(feature) = self
            .all_features()
            .find(|name| CATALOG_FEATURES.contains(name))
        {
            let problem = format!(
                "is managed by a catalog ({feature}), which may hold commits that are not in \
                 its directory"
            );
            return Err(unsupported(table, &problem));
        }
        if let Some(feature) = self
            .reader_features
            .iter()
            .flatten()
            .find(|name| !is_supported(name))
        {
            return Err(unknown(table, &format!("has the feature {feature}")));
        }
        if self.min_reader_version > TABLE_FEATURES_READER_VERSION {
            return Err(unknown(table, &format!("needs {self}")));
        }
        Ok(())
    }

    /// Does what [`Protocol::check_readable`] does, and also fails on an unknown writer version or
    /// feature. Such a table may need files that Lakewarden cannot find in its log.
    pub(crate) fn check_known(&self, table: &Location) -> Result<(), Error> {
        self.check_readable(table)?;
        if let Some(feature) = self
            .all_features()
            .find(|name| !is_supported(name) && !WRITE_ONLY_FEATURES.contains(name))
        {
            return Err(unknown(table, &format!("has the feature {feature}")));
        }
        if self.min_writer_version > TABLE_FEATURES_WRITER_VERSION {
            return Err(unknown(table, &format!("needs {self}")));
        }
        Ok(())
    }

    /// Fails unless Lakewarden implements everything that the table requires of a writer.
    pub(crate) fn check_writable(&self, table: &Location) -> Result<(), Error> {
        self.check_write_only_features(table, "a commit")
    }

    /// Fails unless Lakewarden knows everything that a checkpoint of the table must hold.
    pub(crate) fn check_can_checkpoint(&self, table: &Location) -> Result<(), Error> {
        self.check_write_only_features(table, "a checkpoint")
    }

    /// Fails if Lakewarden may not vacuum the table. With `vacuumProtocolCheck`, the protocol
    /// allows a vacuum only by a client that may also write.
    pub(crate) fn check_vacuum_allowed(&self, table: &Location) -> Result<(), Error> {
        if self
            .all_features()
            .any(|name| name == "vacuumProtocolCheck")
        {
            return self
                .check_write_only_features(table, "a vacuum of a table with vacuumProtocolCheck");
        }
        self.check_known(table)
    }

    fn check_write_only_features(&self, table: &Location, work: &str) -> Result<(), Error> {
        self.check_known(table)?;
        let Some(feature) = self
            .all_features()
            .find(|name| WRITE_ONLY_FEATURES.contains(name))
        else {
            return Ok(());
        };
        let problem = format!(
            "has the writer feature {feature}, which Lakewarden does not implement and which \
             {work} requires"
        );
        Err(unsupported(table, &problem))
    }

    /// Returns the protocol at writer version 7, with these writer features added.
    ///
    /// An upgrade from a legacy version lists every feature that the version implied, because the
    /// log does not show which of them the table has used.
    pub(crate) fn with_writer_features(&self, names: &[&str]) -> Self {
        let mut features = self.writer_features.clone().unwrap_or_default();
        if self.min_writer_version < TABLE_FEATURES_WRITER_VERSION {
            let is_implied = |(since, name): &&(i32, &str)| {
                *since <= self.min_writer_version
                    && (*name != "columnMapping"
                        || self.min_reader_version >= COLUMN_MAPPING_READER_VERSION)
            };
            features = LEGACY_FEATURES
                .iter()
                .filter(is_implied)
                .map(|(_, name)| (*name).to_owned())
                .collect();
        }
        features.extend(
            names
                .iter()
                .filter(|name| !self.has_writer_feature(name))
                .map(|name| (*name).to_owned()),
        );
        Self {
            min_reader_version: self.min_reader_version,
            min_writer_version: TABLE_FEATURES_WRITER_VERSION,
            reader_features: self
                .reader_features
                .clone()
                .filter(|_| self.min_reader_version >= TABLE_FEATURES_READER_VERSION),
            writer_features: Some(features),
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "reader {}, writer {}",
            self.min_reader_version, self.min_writer_version
        )?;
        match self.writer_features.as_deref() {
            None | Some([]) => Ok(()),
            Some(features) => write!(formatter, " ({})", features.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_upgrade_lists_the_implied_features_and_keeps_the_reader_version() {
        let old = "appendOnly, invariants, checkConstraints, changeDataFeed, generatedColumns";
        for (reader, writer, expected) in [
            (1, 1, "new".to_owned()),
            (1, 2, "appendOnly, invariants, new".to_owned()),
            (2, 5, format!("{old}, columnMapping, new")),
            (1, 6, format!("{old}, identityColumns, new")),
        ] {
            let protocol = Protocol {
                min_reader_version: reader,
                min_writer_version: writer,
                ..Default::default()
            };
            let upgraded = protocol.with_writer_features(&["new"]);
            assert_eq!(
                upgraded.to_string(),
                format!("reader {reader}, writer 7 ({expected})")
            );
            assert_eq!(upgraded.with_writer_features(&["new"]), upgraded);
        }
    }
}
