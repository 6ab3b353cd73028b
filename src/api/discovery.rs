//! Which of a catalog's tables get a Table without a manifest, and what that Table is.

use std::collections::HashSet;

use globset::GlobSet;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::globs::glob_set;
use super::{Catalog, Discovery, LocalRef, Table, TableFacts, TableFormat, TableSpec, names};
use crate::common::identifier::Identifier;
use crate::common::location::Location;

/// A table that a catalog lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub identifier: String,
    pub format: TableFormat,
}

impl Listed {
    pub fn spec(&self, catalog: &str) -> TableSpec {
        let (catalog_ref, identifier) = (
            LocalRef {
                name: catalog.to_owned(),
            },
            Some(self.identifier.clone()),
        );
        TableSpec {
            catalog_ref,
            identifier,
            location: None,
            format: self.format,
        }
    }

    /// It inherits no label of its Catalog, so that no GitOps tool takes it for its own.
    pub fn table(&self, catalog: &Catalog) -> Table {
        let owner = catalog.name_any();
        let mut table = Table::new(
            &names::discovered_name(&owner, &self.identifier),
            self.spec(&owner),
        );
        table.metadata.namespace = catalog.namespace();
        table.metadata.owner_references =
            catalog.controller_owner_ref(&()).map(|owner| vec![owner]);
        table.labels_mut().extend(
            catalog
                .spec
                .discovery
                .iter()
                .flat_map(|discovery| discovery.labels.clone()),
        );
        table.labels_mut().insert(
            names::DISCOVERED_BY_LABEL.to_owned(),
            names::label_value(&owner),
        );
        table
    }
}

pub(crate) struct Scope {
    include: Option<GlobSet>,
    /// What each of those globs starts with.
    starts: Vec<String>,
    exclude: GlobSet,
    /// Those that also match whatever follows a match.
    open_excludes: GlobSet,
}

impl Scope {
    /// An error starts with the field that it is about.
    pub fn of(spec: &Discovery) -> Result<Self, String> {
        if spec.include.as_ref().is_some_and(Vec::is_empty) {
            return Err("spec.discovery.include: it is empty; give at least one glob, or for every table leave it out"
                .to_owned());
        }
        let globs = |field, globs: &[String]| {
            glob_set(globs).map_err(|error| format!("spec.discovery.{field}: {error}"))
        };
        let start = |glob: &String| {
            glob.split(['*', '?', '[', '{', '\\', '/'])
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let open: Vec<String> = spec
            .exclude
            .iter()
            .filter(|glob| glob.ends_with('*'))
            .cloned()
            .collect();
        Ok(Self {
            include: spec
                .include
                .as_deref()
                .map(|include| globs("include", include))
                .transpose()?,
            starts: spec.include.iter().flatten().map(start).collect(),
            exclude: globs("exclude", &spec.exclude)?,
            open_excludes: globs("exclude", &open)?,
        })
    }

    pub fn holds(&self, table: &str) -> bool {
        self.include
            .as_ref()
            .is_none_or(|include| include.is_match(table))
            && !self.exclude.is_match(table)
    }

    /// Whether a namespace is worth listing. One that is out of scope may well be closed to us.
    pub fn reaches_into(&self, namespace: &Identifier) -> bool {
        let inside = format!("{namespace}.");
        let may_match = |start: &String| inside.starts_with(start) || start.starts_with(&inside);
        (self.include.is_none() || self.starts.iter().any(may_match))
            && !self.open_excludes.is_match(&inside)
    }
}

/// The tables that one Catalog's declared Tables stand for.
#[derive(Default)]
pub(crate) struct Declared {
    identifiers: HashSet<String>,
    /// For those that are declared by location, or in another case than the catalog's.
    homes: HashSet<(Option<String>, String)>,
    /// The identifiers and locations of those that have not been read. In doubt, a table is a twin.
    unread: HashSet<String>,
}

fn home(facts: &TableFacts) -> Option<(Option<String>, String)> {
    Some((
        facts.uuid.clone(),
        facts.location.as_deref()?.trim_end_matches('/').to_owned(),
    ))
}

fn loosely(name: &str) -> String {
    let place = |location: Location| format!("{}{}", location.authority(), location.path());
    Location::parse(name).map_or_else(|_| name.to_lowercase(), place)
}

impl Declared {
    pub fn add(&mut self, spec: &TableSpec, facts: Option<&TableFacts>) {
        let identifier = spec
            .identifier
            .as_deref()
            .and_then(|text| Identifier::parse(text).ok());
        let identifier = identifier.map(|identifier| identifier.to_string());
        match facts.and_then(home) {
            Some(home) => _ = self.homes.insert(home),
            None => self.unread.extend(
                identifier
                    .iter()
                    .chain(&spec.location)
                    .map(|text| loosely(text)),
            ),
        }
        self.identifiers.extend(identifier);
    }

    pub fn has_twin(&self, identifier: &str, facts: Option<&TableFacts>) -> bool {
        let home = facts.and_then(home);
        self.identifiers.contains(identifier)
            || self.unread.contains(&loosely(identifier))
            || home.is_some_and(|home| {
                self.homes.contains(&home) || self.unread.contains(&loosely(&home.1))
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_declared_table_that_cannot_be_read_still_replaces_its_twin() {
        let mut declared = Declared::default();
        declared.add(
            &TableSpec {
                identifier: Some("Sales.Ledger".into()),
                ..Default::default()
            },
            None,
        );
        declared.add(
            &TableSpec {
                location: Some("s3a://lake/t/".into()),
                ..Default::default()
            },
            None,
        );
        let at = |location: &str| TableFacts {
            location: Some(location.into()),
            ..Default::default()
        };
        assert!(
            declared.has_twin("sales.ledger", None)
                && declared.has_twin("db.t", Some(&at("s3://lake/t")))
        );
        assert!(!declared.has_twin("db.t2", Some(&at("s3://lake/t2"))));
    }

    #[test]
    fn only_namespaces_that_may_hold_a_match_are_listed() {
        let spec = json!({"include": ["sales.*", "ops.eu.t?", "hr.people"], "exclude": ["sales.secret.*", "*.tmp_*"]});
        let scope = Scope::of(&serde_json::from_value(spec).unwrap()).unwrap();
        let reaches = |namespace| scope.reaches_into(&Identifier::parse(namespace).unwrap());
        assert!(
            ["sales", "sales.eu", "ops", "ops.eu", "hr", "hr.people"]
                .into_iter()
                .all(reaches)
        );
        assert!(
            ![
                "sale",
                "salesforce",
                "ops.us",
                "sales.secret",
                "sales.tmp_1",
                "hr.pay"
            ]
            .into_iter()
            .any(reaches)
        );
        assert!(
            scope.holds("sales.eu.orders")
                && !scope.holds("sales.tmp_1")
                && !scope.holds("hr.people2")
        );
    }
}
