//! What a table asks of its readers and writers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// The first versions that list their features.
const FEATURES_READER: i32 = 3;
const FEATURES_WRITER: i32 = 7;

/// What each earlier writer version implies.
const LEGACY_FEATURES: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

/// With any other, a table may need files that its log does not show us.
const LATER_FEATURES: [&str; 19] = [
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

const CATALOG_FEATURES: [&str; 3] = [
    "catalogManaged",
    "catalogOwned-preview",
    "coordinatedCommits-preview",
];

/// These features only set rules for what a writer commits. They add no files, so a task that writes no commit of its
/// own can ignore them.
const WRITER_RULES: [&str; 3] = ["collations", "collations-preview", "liquid"];

fn is_supported(feature: &str) -> bool {
    LATER_FEATURES.contains(&feature)
        || LEGACY_FEATURES.iter().any(|(_, legacy)| *legacy == feature)
}

fn unsupported(table: &Location, problem: &str) -> Error {
    Error::new(
        ErrorKind::UnsupportedTable,
        format!("The table at {table} {problem}. Leave it to its engine."),
    )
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
    /// The oldest reader that may read the table.
    pub min_reader_version: i32,
    /// The oldest writer that may write to it.
    pub min_writer_version: i32,
    /// What readers must know, at reader version 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    /// What writers must know, at writer version 7.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

impl Protocol {
    pub(crate) fn has_writer_feature(&self, name: &str) -> bool {
        self.min_writer_version >= FEATURES_WRITER
            && self.writer_features.iter().flatten().any(|own| own == name)
    }

    fn all_features(&self) -> impl Iterator<Item = &str> {
        self.writer_features
            .iter()
            .chain(&self.reader_features)
            .flatten()
            .map(String::as_str)
    }

    /// Refuses a table that we might misread.
    pub(crate) fn check_readable(&self, table: &Location) -> Result<(), Error> {
        if let Some(feature) = self
            .all_features()
            .find(|name| CATALOG_FEATURES.contains(name))
        {
            let problem = format!(
                "is managed by a catalog ({feature}), which may hold commits that its directory lacks"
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
        if self.min_reader_version > FEATURES_READER {
            return Err(unknown(table, &format!("needs {self}")));
        }
        Ok(())
    }

    /// Also refuses an unknown writer feature, with which the table may need files that its log does not show us.
    pub(crate) fn check_known(&self, table: &Location) -> Result<(), Error> {
        self.check_readable(table)?;
        if let Some(feature) = self
            .all_features()
            .find(|name| !is_supported(name) && !WRITER_RULES.contains(name))
        {
            return Err(unknown(table, &format!("has the feature {feature}")));
        }
        if self.min_writer_version > FEATURES_WRITER {
            return Err(unknown(table, &format!("needs {self}")));
        }
        Ok(())
    }

    /// Refuses a table to which we may not add a commit of our own.
    pub(crate) fn check_writable(&self, table: &Location) -> Result<(), Error> {
        self.check_writer_rules(table, "a commit")
    }

    /// With `vacuumProtocolCheck`, the protocol allows a vacuum only by a client that may also write.
    pub(crate) fn check_vacuum_allowed(&self, table: &Location) -> Result<(), Error> {
        if self
            .all_features()
            .any(|name| name == "vacuumProtocolCheck")
        {
            return self.check_writer_rules(table, "a vacuum of a table with vacuumProtocolCheck");
        }
        self.check_known(table)
    }

    fn check_writer_rules(&self, table: &Location, work: &str) -> Result<(), Error> {
        self.check_known(table)?;
        let Some(feature) = self.all_features().find(|name| WRITER_RULES.contains(name)) else {
            return Ok(());
        };
        let problem = format!(
            "has the writer feature {feature}, which Lakewarden does not implement and which {work} requires"
        );
        Err(unsupported(table, &problem))
    }

    /// Nothing shows which features of a legacy version the table's history has used, so all of them are listed.
    pub(crate) fn with_writer_features(&self, names: &[&str]) -> Self {
        let mut features = self.writer_features.clone().unwrap_or_default();
        if self.min_writer_version < FEATURES_WRITER {
            let is_implied = |(since, name): &&(i32, &str)| {
                *since <= self.min_writer_version
                    && (*name != "columnMapping" || self.min_reader_version >= 2)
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
            min_writer_version: FEATURES_WRITER,
            reader_features: self
                .reader_features
                .clone()
                .filter(|_| self.min_reader_version >= FEATURES_READER),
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
    fn an_upgrade_lists_all_that_the_old_versions_implied_and_leaves_the_reader_alone() {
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
