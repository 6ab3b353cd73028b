//! Discovery: which of a catalog's tables get a Table resource automatically, and what that
//! resource contains.

use std::collections::{BTreeMap, HashSet};

use globset::GlobSet;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::globs::glob_set;
use super::{
    Catalog, Discovery, LocalRef, Table, TableFacts, TableFormat, TableSpec, is_default, names,
};
use crate::common::identifier::Identifier;
use crate::common::location::Location;

/// A table that a catalog lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedTable {
    pub identifier: String,
    pub format: TableFormat,
}

/// The labels that a table's properties give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PropertyLabels {
    #[serde(skip_serializing_if = "is_default")]
    pub values: BTreeMap<String, String>,
    /// The labels whose property is not a valid label value. Such a value may be of any size and
    /// may be a secret, so it is not reported.
    #[serde(skip_serializing_if = "is_default")]
    pub invalid: Vec<String>,
}

impl PropertyLabels {
    pub fn of(discovery: &Discovery, properties: &BTreeMap<String, String>) -> Self {
        let mut labels = Self::default();
        for (key, property) in &discovery.labels_from_properties {
            match properties.get(property) {
                Some(value) if names::is_label(key, value) => {
                    labels.values.insert(key.clone(), value.clone());
                }
                Some(_) => labels.invalid.push(key.clone()),
                None => {}
            }
        }
        labels
    }

    /// Returns the warning about the invalid values, if there are any.
    pub fn warning(&self, discovery: &Discovery) -> Option<String> {
        let mut sentences = Vec::new();
        for key in &self.invalid {
            let property = discovery.labels_from_properties.get(key)?;
            sentences.push(format!(
                "The table property {property} is not a valid value for the label {key}, so that \
                 label was not changed."
            ));
        }
        let advice = "Use up to 63 letters, digits, dashes, underscores and dots, and start and \
                      end with a letter or a digit.";
        (!sentences.is_empty()).then(|| format!("{} {advice}", sentences.join(" ")))
    }
}

impl ListedTable {
    pub fn spec(&self, catalog: &str) -> TableSpec {
        TableSpec {
            catalog_ref: LocalRef {
                name: catalog.to_owned(),
            },
            identifier: Some(self.identifier.clone()),
            location: None,
            format: self.format,
        }
    }

    /// Returns the Table for this table. It inherits none of the Catalog's labels, because a GitOps
    /// tool would then treat it as one of its own resources.
    ///
    /// `from_properties` is `None` if the table could not be read. A label whose value is unknown
    /// or invalid keeps the value that it has on the `existing` Table. It does not get the default,
    /// because the policy for the default may keep less than the table's owner has asked for.
    pub fn table(
        &self,
        catalog: &Catalog,
        from_properties: Option<&PropertyLabels>,
        existing: Option<&Table>,
    ) -> Table {
        let owner = catalog.name_any();
        let mut table = Table::new(
            &names::discovered_name(&owner, &self.identifier),
            self.spec(&owner),
        );
        table.metadata.namespace = catalog.namespace();
        table.metadata.owner_references =
            catalog.controller_owner_ref(&()).map(|owner| vec![owner]);
        if let Some(discovery) = &catalog.spec.discovery {
            let are_labels_known = from_properties.is_some_and(|found| found.invalid.is_empty());
            if !are_labels_known && !discovery.labels_from_properties.is_empty() {
                let key = names::UNKNOWN_LABELS_ANNOTATION.to_owned();
                table.annotations_mut().insert(key, "true".to_owned());
            }
            let labels = table.labels_mut();
            labels.extend(discovery.labels.clone());
            for key in discovery.labels_from_properties.keys() {
                match from_properties.filter(|found| !found.invalid.contains(key)) {
                    Some(found) => {
                        let value = found.values.get(key).cloned();
                        labels.extend(value.map(|value| (key.clone(), value)));
                    }
                    None => {
                        labels.remove(key);
                        let value = existing.and_then(|table| table.labels().get(key).cloned());
                        labels.extend(value.map(|value| (key.clone(), value)));
                    }
                }
            }
        }
        table.labels_mut().insert(
            names::DISCOVERED_BY_LABEL.to_owned(),
            names::label_value(&owner),
        );
        table
    }
}

/// The compiled `include` and `exclude` globs of a Catalog.
pub(crate) struct DiscoveryFilter {
    include: Option<GlobSet>,
    /// The literal text before the first wildcard of each `include` glob.
    include_prefixes: Vec<String>,
    exclude: GlobSet,
    /// The `exclude` globs that end in `*`, and so can exclude a whole namespace.
    subtree_excludes: GlobSet,
}

impl DiscoveryFilter {
    /// Compiles a Catalog's `spec.discovery`. An error starts with the path of the invalid field.
    pub fn of(spec: &Discovery) -> Result<Self, String> {
        Self::of_field("spec.discovery", spec)
    }

    /// Compiles the globs. An error starts with `field`, which is the path of `spec`.
    pub(super) fn of_field(field: &str, spec: &Discovery) -> Result<Self, String> {
        if spec.include.as_ref().is_some_and(Vec::is_empty) {
            return Err(format!(
                "{field}.include: it is empty; give at least one glob, or to include every table, \
                 remove the field"
            ));
        }
        let compile = |list: &str, globs: &[String]| {
            glob_set(globs).map_err(|error| format!("{field}.{list}: {error}"))
        };
        let literal_prefix = |glob: &String| {
            let mut literals = glob.split(['*', '?', '[', '{', '\\', '/']);
            literals.next().unwrap_or_default().to_owned()
        };
        let include = match &spec.include {
            Some(globs) => Some(compile("include", globs)?),
            None => None,
        };
        let mut subtree_excludes = spec.exclude.clone();
        subtree_excludes.retain(|glob| glob.ends_with('*'));
        Ok(Self {
            include,
            include_prefixes: spec.include.iter().flatten().map(literal_prefix).collect(),
            exclude: compile("exclude", &spec.exclude)?,
            subtree_excludes: compile("exclude", &subtree_excludes)?,
        })
    }

    /// Returns whether the table with this identifier is included and not excluded.
    pub fn includes(&self, table: &str) -> bool {
        self.include
            .as_ref()
            .is_none_or(|include| include.is_match(table))
            && !self.exclude.is_match(table)
    }

    /// Returns whether a namespace may contain an included table. Other namespaces are not listed,
    /// because the credentials may not be allowed to list them.
    pub fn may_include_tables_in(&self, namespace: &Identifier) -> bool {
        let inside = format!("{namespace}.");
        let may_match = |prefix: &String| inside.starts_with(prefix) || prefix.starts_with(&inside);
        (self.include.is_none() || self.include_prefixes.iter().any(may_match))
            && !self.subtree_excludes.is_match(&inside)
    }
}

/// The tables that a Catalog's declared Tables refer to. Discovery creates no Table for them.
#[derive(Default)]
pub(crate) struct DeclaredTables {
    identifiers: HashSet<String>,
    /// Matches Tables that are declared by location, or with an identifier in a different case.
    identities: HashSet<Identity>,
    /// The normalised identifiers and locations of the Tables that no survey has read. They are
    /// compared loosely, so that in case of doubt no duplicate is created.
    unread: HashSet<String>,
}

/// The UUID and the location that a survey read from a table.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    uuid: Option<String>,
    location: String,
}

impl Identity {
    fn of(facts: &TableFacts) -> Option<Self> {
        Some(Self {
            uuid: facts.uuid.clone(),
            location: facts.location.as_deref()?.trim_end_matches('/').to_owned(),
        })
    }
}

/// Removes the scheme from a location, or converts an identifier to lower case.
fn normalise_name(name: &str) -> String {
    match Location::parse(name) {
        Ok(location) => format!("{}{}", location.authority(), location.path()),
        Err(_) => name.to_lowercase(),
    }
}

impl DeclaredTables {
    /// Adds a declared Table. `facts` is what the last survey read from it.
    pub fn add(&mut self, spec: &TableSpec, facts: Option<&TableFacts>) {
        let identifier = spec
            .identifier
            .as_deref()
            .and_then(|text| Identifier::parse(text).ok());
        let identifier = identifier.map(|identifier| identifier.to_string());
        if let Some(identity) = facts.and_then(Identity::of) {
            self.identities.insert(identity);
        } else {
            for name in identifier.iter().chain(&spec.location) {
                self.unread.insert(normalise_name(name));
            }
        }
        self.identifiers.extend(identifier);
    }

    /// Returns whether a declared Table already refers to this discovered table.
    pub fn contains(&self, identifier: &str, facts: Option<&TableFacts>) -> bool {
        let identity = facts.and_then(Identity::of);
        self.identifiers.contains(identifier)
            || self.unread.contains(&normalise_name(identifier))
            || identity.is_some_and(|identity| {
                self.identities.contains(&identity)
                    || self.unread.contains(&normalise_name(&identity.location))
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_declared_table_that_cannot_be_read_still_prevents_a_duplicate() {
        let mut declared = DeclaredTables::default();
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
            declared.contains("sales.ledger", None)
                && declared.contains("db.t", Some(&at("s3://lake/t")))
        );
        assert!(!declared.contains("db.t2", Some(&at("s3://lake/t2"))));
    }

    #[test]
    fn only_namespaces_that_may_hold_a_match_are_listed() {
        let spec = json!({
            "include": ["sales.*", "ops.eu.t?", "hr.people"],
            "exclude": ["sales.secret.*", "*.tmp_*"],
        });
        let scope = DiscoveryFilter::of(&serde_json::from_value(spec).unwrap()).unwrap();
        let is_listed =
            |namespace| scope.may_include_tables_in(&Identifier::parse(namespace).unwrap());
        assert!(
            ["sales", "sales.eu", "ops", "ops.eu", "hr", "hr.people"]
                .into_iter()
                .all(is_listed)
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
            .any(is_listed)
        );
        assert!(
            scope.includes("sales.eu.orders")
                && !scope.includes("sales.tmp_1")
                && !scope.includes("hr.people2")
        );
    }
}
