//! Walks a catalog's namespaces for its tables.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::Connection;
use crate::api::discovery::{Listed, Scope};
use crate::api::identifier::Identifier;
use crate::api::{Discovery, Failure, Reason, TableFormat};

const CONCURRENT_LISTS: usize = 8;
const MOST_LEVELS: usize = 16;
/// A survey's lines about them must fit one log file of the kubelet's, which has 10 MiB.
const MOST_TABLES: usize = 10_000;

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
    /// Why there may be more.
    pub gap: Option<Failure>,
}

/// Follows a server's page tokens, and does not follow them in a circle.
#[derive(Default)]
pub struct Pages(HashSet<String>);

impl Pages {
    /// `None` after the last page.
    pub fn next(&mut self, token: Option<&str>) -> Result<Option<String>, Failure> {
        match token.filter(|token| !token.is_empty()) {
            Some(token) if !self.0.insert(token.to_owned()) => Err(Reason::CatalogUnavailable.because(
                "The catalog's listing does not end: it gave one page token twice. Check any proxy before it.",
            )),
            token => Ok(token.map(str::to_owned)),
        }
    }
}

fn named(levels: Vec<String>) -> Option<Identifier> {
    let identifier = Identifier::of(levels.clone());
    if identifier.is_none() {
        tracing::warn!("discovery leaves out {levels:?}: a level is empty, is . or .., or has a control character");
    }
    identifier
}

impl Connection {
    /// A namespace that cannot be listed leaves a gap, and hides no other's tables.
    pub(crate) async fn list(&self, discovery: &Discovery) -> Listing {
        self.walk(discovery).await.unwrap_or_else(|refusal| Listing { tables: Vec::new(), gap: Some(refusal) })
    }

    async fn walk(&self, discovery: &Discovery) -> Result<Listing, Failure> {
        let scope = Scope::of(discovery).map_err(|error| Reason::InvalidSpec.because(error))?;
        let (mut waiting, mut seen, mut running) = (vec![Vec::new()], HashSet::new(), FuturesUnordered::new());
        let (mut tables, mut gap) = (BTreeMap::new(), None);
        loop {
            while running.len() < CONCURRENT_LISTS
                && let Some(namespace) = waiting.pop()
            {
                running.push(async move { self.contents(&namespace).await });
            }
            let contents = match running.next().await {
                Some(Ok(contents)) => contents,
                Some(Err(failure)) => {
                    gap.get_or_insert(self.redact_failure(failure));
                    continue;
                }
                None => break,
            };
            let found = contents.tables.into_iter().filter_map(|(levels, format)| Some((named(levels)?, format)));
            tables
                .extend(found.map(|(table, format)| (table.to_string(), format)).filter(|(name, _)| scope.holds(name)));
            if tables.len() > MOST_TABLES {
                return Err(Reason::InvalidSpec.because(format!(
                    "spec.discovery: it finds more than {MOST_TABLES} tables. Divide them among Catalogs, with include."
                )));
            }
            for namespace in contents.namespaces.into_iter().filter_map(named) {
                let is_ours = (self.directory_of(&namespace))
                    .is_some_and(|directory| self.reserved_locations().any(|reserved| reserved.contains(&directory)));
                if scope.reaches_into(&namespace) && !is_ours && seen.insert(namespace.to_string()) {
                    waiting.push(namespace.levels().map(str::to_owned).collect());
                }
            }
        }
        Ok(Listing {
            tables: tables.into_iter().map(|(identifier, format)| Listed { identifier, format }).collect(),
            gap,
        })
    }

    async fn contents(&self, namespace: &[String]) -> Result<Contents, Failure> {
        if namespace.len() > MOST_LEVELS {
            return Err(Reason::CatalogUnavailable.because(format!(
                "{} lies more than {MOST_LEVELS} levels deep. Leave it out with spec.discovery.exclude.",
                namespace.join(".")
            )));
        }
        self.0.catalog.list(namespace, self.stores()).await
    }
}
