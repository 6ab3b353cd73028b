//! Walks a catalog's namespaces for its tables.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Connection;
use crate::api::discovery::{Listed, Scope};
use crate::api::{Discovery, TableFormat};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind, Failure};

const CONCURRENT_LISTS: usize = 8;
const MOST_LEVELS: usize = 16;
/// A survey's lines about them must fit one log file of the kubelet's, which has 10 MiB.
const DISCOVERY_LIMIT: TableLimit = TableLimit {
    tables: 10_000,
    field: "spec.discovery",
};

/// How many tables a listing may find, and the field that narrows it.
#[derive(Clone, Copy)]
pub(crate) struct TableLimit {
    pub tables: usize,
    pub field: &'static str,
}

impl TableLimit {
    fn check(self, found: usize) -> Result<(), Error> {
        if found <= self.tables {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::InvalidSpec,
            format!(
                "{}: it finds more than {} tables. Divide them among Catalogs, with include.",
                self.field, self.tables
            ),
        ))
    }
}

/// What a namespace holds, each by all its levels.
#[derive(Default)]
pub(crate) struct Contents {
    pub namespaces: Vec<Vec<String>>,
    pub tables: Vec<(Vec<String>, TableFormat)>,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// In order.
    pub tables: Vec<Listed>,
    /// The namespaces that may hold more tables.
    pub gaps: Vec<Gap>,
    /// Whether the listing was given up as a whole. Its only gap then says why.
    pub is_refused: bool,
}

/// A namespace that could not be listed.
#[derive(Clone)]
pub(crate) struct Gap {
    /// It is absent for the catalog's top level.
    pub namespace: Option<Identifier>,
    pub failure: Failure,
}

impl Listing {
    pub fn refused(failure: Failure) -> Self {
        Self {
            tables: Vec::new(),
            gaps: vec![Gap {
                namespace: None,
                failure,
            }],
            is_refused: true,
        }
    }

    pub fn first_gap(&self) -> Option<Failure> {
        self.gaps.first().map(|gap| gap.failure.clone())
    }

    /// Returns the part of a listing of the whole catalog that `discovery` selects.
    pub fn narrowed_to(&self, discovery: &Discovery) -> Self {
        let narrow = || {
            let scope =
                Scope::of(discovery).map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
            let tables = Vec::from_iter(
                self.tables
                    .iter()
                    .filter(|table| scope.holds(&table.identifier))
                    .cloned(),
            );
            DISCOVERY_LIMIT.check(tables.len())?;
            let is_in_scope = |gap: &&Gap| {
                gap.namespace
                    .as_ref()
                    .is_none_or(|name| scope.reaches_into(name))
            };
            Ok(Self {
                tables,
                gaps: self.gaps.iter().filter(is_in_scope).cloned().collect(),
                is_refused: false,
            })
        };
        narrow().unwrap_or_else(|error: Error| Self::refused(error.to_failure([])))
    }
}

/// Follows a server's page tokens, and does not follow them in a circle.
#[derive(Default)]
pub struct Pages(HashSet<String>);

impl Pages {
    /// `None` after the last page.
    pub fn next(&mut self, token: Option<&str>) -> Result<Option<String>, Error> {
        match token.filter(|token| !token.is_empty()) {
            Some(token) if !self.0.insert(token.to_owned()) => Err(Error::new(
                ErrorKind::CatalogUnavailable,
                "The catalog's listing does not end: it gave one page token twice. Check any proxy before it.",
            )),
            token => Ok(token.map(str::to_owned)),
        }
    }
}

fn named(levels: Vec<String>) -> Option<Identifier> {
    let identifier = Identifier::of(levels.clone());
    if identifier.is_none() {
        tracing::warn!(
            "The listing leaves out {levels:?}: a level is empty, is . or .., or has a control character"
        );
    }
    identifier
}

impl Connection {
    /// A namespace that cannot be listed leaves a gap, and hides no other's tables.
    pub(crate) async fn list(&self, discovery: &Discovery) -> Listing {
        self.list_up_to(discovery, DISCOVERY_LIMIT).await
    }

    pub(crate) async fn list_up_to(&self, selection: &Discovery, limit: TableLimit) -> Listing {
        self.walk(selection, limit)
            .await
            .unwrap_or_else(|error| Listing::refused(self.to_failure(&error)))
    }

    async fn walk(&self, discovery: &Discovery, limit: TableLimit) -> Result<Listing, Error> {
        let scope =
            Scope::of(discovery).map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
        let (mut waiting, mut seen, mut running) =
            (vec![Vec::new()], HashSet::new(), FuturesUnordered::new());
        let mut tables = BTreeMap::new();
        let mut gaps = Vec::new();
        loop {
            while running.len() < CONCURRENT_LISTS
                && let Some(namespace) = waiting.pop()
            {
                running.push(async move { (self.contents(&namespace).await, namespace) });
            }
            let contents = match running.next().await {
                Some((Ok(contents), _)) => contents,
                Some((Err(failure), namespace)) => {
                    let failure = self.to_failure(&failure);
                    gaps.push(Gap {
                        namespace: Identifier::of(namespace),
                        failure,
                    });
                    continue;
                }
                None => break,
            };
            let found = contents
                .tables
                .into_iter()
                .filter_map(|(levels, format)| Some((named(levels)?, format)));
            tables.extend(
                found
                    .map(|(table, format)| (table.to_string(), format))
                    .filter(|(name, _)| scope.holds(name)),
            );
            limit.check(tables.len())?;
            for namespace in contents.namespaces.into_iter().filter_map(named) {
                let is_ours = (self.directory_of(&namespace)).is_some_and(|directory| {
                    self.reserved_locations()
                        .any(|reserved| reserved.contains(&directory))
                });
                if scope.reaches_into(&namespace) && !is_ours && seen.insert(namespace.to_string())
                {
                    waiting.push(namespace.levels().map(str::to_owned).collect());
                }
            }
        }
        Ok(Listing {
            tables: tables
                .into_iter()
                .map(|(identifier, format)| Listed { identifier, format })
                .collect(),
            gaps,
            is_refused: false,
        })
    }

    async fn contents(&self, namespace: &[String]) -> Result<Contents, Error> {
        if namespace.len() > MOST_LEVELS {
            let message = format!(
                "{} lies more than {MOST_LEVELS} levels deep. Leave it out with spec.discovery.exclude.",
                namespace.join(".")
            );
            return Err(Error::new(ErrorKind::CatalogUnavailable, message).with_retryable(false));
        }
        self.0.catalog.list(namespace, self.stores()).await
    }
}
