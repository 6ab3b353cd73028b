//! Lists a catalog's tables by walking its namespaces.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Connection;
use crate::api::discovery::{DiscoveryFilter, ListedTable};
use crate::api::{Discovery, TableFormat};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind, Failure};

const CONCURRENT_LISTINGS: usize = 8;
const MAX_NAMESPACE_DEPTH: usize = 16;
/// A survey logs a line for each table, and its log must fit into the kubelet's 10 MiB.
const DISCOVERY_LIMIT: TableLimit = TableLimit {
    tables: 10_000,
    field: "spec.discovery",
};

/// The number of tables that a listing may find.
#[derive(Clone, Copy)]
pub(crate) struct TableLimit {
    pub tables: usize,
    /// The field with which a user narrows the listing.
    pub field: &'static str,
}

impl TableLimit {
    fn check(self, found: usize) -> Result<(), Error> {
        if found <= self.tables {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::InvalidSpec,
            format!("{}: it finds more than {} tables.", self.field, self.tables),
        )
        .with_hint("Use include to divide them among several Catalogs."))
    }
}

/// All levels of a table's name, and the table's format.
pub(crate) type ListedName = (Vec<String>, TableFormat);

/// The namespaces and tables in one namespace. Each name includes all of its levels.
#[derive(Default)]
pub(crate) struct NamespaceContents {
    pub namespaces: Vec<Vec<String>>,
    pub tables: Vec<ListedName>,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// The tables that were found, sorted by identifier.
    pub tables: Vec<ListedTable>,
    /// The namespaces that could not be listed, and so may hold more tables.
    pub unlisted_namespaces: Vec<UnlistedNamespace>,
    /// Whether the listing failed as a whole. Its only gap then gives the reason.
    pub has_failed: bool,
}

/// A namespace that could not be listed.
#[derive(Clone)]
pub(crate) struct UnlistedNamespace {
    /// This is `None` for the catalog's top level.
    pub namespace: Option<Identifier>,
    pub failure: Failure,
}

impl Listing {
    pub fn failed(failure: Failure) -> Self {
        Self {
            tables: Vec::new(),
            unlisted_namespaces: vec![UnlistedNamespace {
                namespace: None,
                failure,
            }],
            has_failed: true,
        }
    }

    pub fn first_failure(&self) -> Option<Failure> {
        self.unlisted_namespaces
            .first()
            .map(|gap| gap.failure.clone())
    }

    /// Returns the part of a listing of the whole catalog that `discovery` selects.
    pub fn narrowed_to(&self, discovery: &Discovery) -> Self {
        self.select(discovery)
            .unwrap_or_else(|error| Self::failed(error.to_failure([])))
    }

    fn select(&self, discovery: &Discovery) -> Result<Self, Error> {
        let scope = scope_of(discovery)?;
        let tables: Vec<ListedTable> = self
            .tables
            .iter()
            .filter(|table| scope.includes(&table.identifier))
            .cloned()
            .collect();
        DISCOVERY_LIMIT.check(tables.len())?;
        let is_in_scope = |gap: &&UnlistedNamespace| {
            gap.namespace
                .as_ref()
                .is_none_or(|name| scope.may_include_tables_in(name))
        };
        Ok(Self {
            tables,
            unlisted_namespaces: self
                .unlisted_namespaces
                .iter()
                .filter(is_in_scope)
                .cloned()
                .collect(),
            has_failed: false,
        })
    }
}

fn scope_of(discovery: &Discovery) -> Result<DiscoveryFilter, Error> {
    DiscoveryFilter::of(discovery).map_err(|error| Error::new(ErrorKind::InvalidSpec, error))
}

/// The page tokens that a server has returned during one listing.
#[derive(Default)]
pub struct PageTokens(HashSet<String>);

impl PageTokens {
    /// Returns the token of the next page, or `None` after the last page.
    ///
    /// Fails if the server repeats a token, because the listing would never end.
    pub fn next(&mut self, token: Option<&str>) -> Result<Option<String>, Error> {
        let Some(token) = token.filter(|token| !token.is_empty()) else {
            return Ok(None);
        };
        if !self.0.insert(token.to_owned()) {
            return Err(Error::new(
                ErrorKind::CatalogUnavailable,
                "The catalog's listing does not end: it returned the same page token twice.",
            )
            .with_hint("Check any proxy in front of the catalog."));
        }
        Ok(Some(token.to_owned()))
    }
}

/// Returns `None`, and logs a warning, if the levels are not a valid identifier.
fn valid_identifier(levels: Vec<String>) -> Option<Identifier> {
    let identifier = Identifier::from_levels(levels.clone());
    if identifier.is_none() {
        tracing::warn!(
            "The listing leaves out {levels:?}, because a level is empty, is . or .., or contains \
             a control character."
        );
    }
    identifier
}

impl Connection {
    /// Lists the tables that `discovery` selects.
    ///
    /// A namespace that cannot be listed becomes an [`UnlistedNamespace`]. The other namespaces are
    /// still listed.
    pub(crate) async fn list(&self, discovery: &Discovery) -> Listing {
        self.list_up_to(discovery, DISCOVERY_LIMIT).await
    }

    /// Works like [`Connection::list`], with another limit on the number of tables.
    pub(crate) async fn list_up_to(&self, selection: &Discovery, limit: TableLimit) -> Listing {
        self.walk_namespaces(selection, limit)
            .await
            .unwrap_or_else(|error| Listing::failed(self.to_failure(&error)))
    }

    async fn walk_namespaces(
        &self,
        discovery: &Discovery,
        limit: TableLimit,
    ) -> Result<Listing, Error> {
        let scope = scope_of(discovery)?;
        // The walk starts at the top level, whose name has no levels.
        let mut waiting = vec![Vec::new()];
        let mut seen = HashSet::new();
        let mut running = FuturesUnordered::new();
        let mut tables = BTreeMap::new();
        let mut gaps = Vec::new();
        loop {
            while running.len() < CONCURRENT_LISTINGS
                && let Some(namespace) = waiting.pop()
            {
                running.push(async move { (self.list_namespace(&namespace).await, namespace) });
            }
            let contents = match running.next().await {
                Some((Ok(contents), _)) => contents,
                Some((Err(error), namespace)) => {
                    gaps.push(UnlistedNamespace {
                        namespace: Identifier::from_levels(namespace),
                        failure: self.to_failure(&error),
                    });
                    continue;
                }
                None => break,
            };
            for (levels, format) in contents.tables {
                if let Some(name) = valid_identifier(levels).map(|table| table.to_string())
                    && scope.includes(&name)
                {
                    tables.insert(name, format);
                }
            }
            limit.check(tables.len())?;
            for namespace in contents.namespaces.into_iter().filter_map(valid_identifier) {
                if scope.may_include_tables_in(&namespace)
                    && !self.is_reserved(&namespace)
                    && seen.insert(namespace.to_string())
                {
                    waiting.push(namespace.levels().map(str::to_owned).collect());
                }
            }
        }
        Ok(Listing {
            tables: tables
                .into_iter()
                .map(|(identifier, format)| ListedTable { identifier, format })
                .collect(),
            unlisted_namespaces: gaps,
            has_failed: false,
        })
    }

    /// Returns true for a folder of a filesystem catalog that holds Lakewarden's own files.
    fn is_reserved(&self, namespace: &Identifier) -> bool {
        self.directory_of(namespace).is_some_and(|directory| {
            self.reserved_locations()
                .any(|reserved| reserved.contains(&directory))
        })
    }

    async fn list_namespace(&self, namespace: &[String]) -> Result<NamespaceContents, Error> {
        if namespace.len() > MAX_NAMESPACE_DEPTH {
            let message = format!(
                "The namespace {} is more than {MAX_NAMESPACE_DEPTH} levels deep.",
                namespace.join(".")
            );
            return Err(Error::new(ErrorKind::CatalogUnavailable, message)
                .with_hint("Leave it out with spec.discovery.exclude.")
                .with_retryable(false));
        }
        self.0.catalog.list(namespace, self.stores()).await
    }
}
