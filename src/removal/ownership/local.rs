//! Computes claims inside the process that runs the tasks, for the command line and the library.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::compute::entry_of;
use super::indexed::Indexed;
use super::survey::{CONCURRENT_TABLES, Subject, SurveyPlan, list_tables};
use crate::api::TableSpec;
use crate::api::ownership::{Claim, Claims, FRESH_FOR, Neighbour, Neighbourhood, SurveyStart};
use crate::catalog::{Connection, TableHandle};
use crate::common::{Failure, Reason, host, safeguard};
use crate::storage::record::{self, Format};

pub struct LocalCatalog {
    /// An error says why the Catalog cannot be used. Its Tables then claim only the locations that they declare.
    pub connection: Result<Connection, String>,
    pub tables: Vec<TableSpec>,
    /// Where the claims are kept between commands.
    pub cache_file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Cache {
    claims: Vec<Claim>,
}

impl Format for Cache {
    const NAME: &str = "cache of claims";
}

/// The cache only saves work: every table is loaded again. One that cannot be read is therefore the same as none.
fn read_cache(file: &Path) -> Option<Claims> {
    Some(
        record::decode::<Cache>(&std::fs::read(file).ok()?)?
            .claims
            .into_iter()
            .collect(),
    )
}

fn write_cache(file: &Path, claims: &Claims) -> Result<(), Box<dyn std::error::Error>> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(&record::encode(&Cache {
        claims: claims.iter().cloned().collect(),
    })?)?;
    temporary.persist(file)?;
    Ok(())
}

/// The Catalogs of one namespace. Nothing is read until a task has something to delete.
pub struct LocalSurvey {
    catalogs: BTreeMap<String, LocalCatalog>,
    result: Mutex<Option<Finished>>,
}

struct Finished {
    time: SystemTime,
    claims: Arc<Indexed>,
    /// The entry of the table that the survey left out. Only tasks on that table can use these claims.
    only_for: Option<String>,
}

impl LocalCatalog {
    /// Returns the claims, and whether they show every table that the catalog holds.
    async fn survey(&self, left_out: Option<&TableHandle>) -> (Claims, Result<(), Failure>) {
        let connection = match &self.connection {
            Ok(connection) => connection,
            Err(error) => {
                let failure = Failure::new(Reason::InvalidSpec, error);
                let mut claims = Claims::default();
                self.tables
                    .iter()
                    .for_each(|table| claims.add_unread(table, None, &failure));
                return (claims, Err(failure));
            }
        };
        let mut claims = self
            .cache_file
            .as_deref()
            .and_then(read_cache)
            .unwrap_or_default();
        let start = SurveyStart::after(claims.iter(), None);
        let mut plan = SurveyPlan::new(
            &list_tables(connection).await,
            self.tables.iter().cloned(),
            &start,
        );
        if let Some(table) = left_out.filter(|table| table.connection.is(connection)) {
            let key = Claim::empty(&table.spec).key;
            plan.subjects.retain(|subject| subject.claim.key != key);
            // An error that an earlier command met says nothing about a table that has just been loaded.
            claims = claims
                .into_vec()
                .into_iter()
                .filter(|claim| claim.key != key || !claim.retryable)
                .collect();
        }
        let read = |subject: Subject| async move {
            subject
                .update(connection, &subject.load(connection).await)
                .await
        };
        let mut updates = stream::iter(plan.subjects)
            .map(read)
            .buffer_unordered(CONCURRENT_TABLES)
            .boxed();
        while let Some(update) = updates.next().await {
            if let Some(update) = update {
                claims.apply(update);
            }
        }
        claims.drop_unlisted(&plan.end);
        let status = claims.status(&plan.end);
        for problem in status
            .unlisted_namespaces
            .iter()
            .chain(&status.unreadable_tables)
        {
            tracing::info!("The ownership check could not read everything. {problem}");
        }
        if let Some(file) = &self.cache_file
            && let Err(error) = write_cache(file, &claims)
        {
            tracing::info!(
                "The claims are not cached, because {} cannot be written: {error}.",
                file.display()
            );
        }
        let is_known = claims.check_known(&plan.end);
        (claims, is_known)
    }
}

impl LocalSurvey {
    pub fn new(catalogs: BTreeMap<String, LocalCatalog>) -> Self {
        Self {
            catalogs,
            result: Mutex::default(),
        }
    }

    pub(super) fn connections(&self) -> BTreeMap<String, Connection> {
        let usable = self
            .catalogs
            .iter()
            .filter_map(|(name, catalog)| Some((name, catalog.connection.as_ref().ok()?)));
        usable
            .map(|(name, connection)| (name.clone(), connection.clone()))
            .collect()
    }

    /// A task needs no claim of its own table, and computing one would read all of that table's manifests again. The
    /// first survey therefore leaves that table out. If a task on another table follows, a second survey covers all.
    pub(super) fn claims_for<'a>(&'a self, table: &'a TableHandle) -> BoxFuture<'a, Arc<Indexed>> {
        async move {
            let entry = entry_of(table);
            let mut result = self.result.lock().await;
            if let Some(last) = result.as_ref()
                && host::now() < last.time + FRESH_FOR
                && last
                    .only_for
                    .as_ref()
                    .is_none_or(|left_out| *left_out == entry)
            {
                return last.claims.clone();
            }
            let is_only_table = result
                .as_ref()
                .is_none_or(|last| last.only_for.as_ref() == Some(&entry));
            let claims = Arc::new(Indexed::new(
                self.survey(is_only_table.then_some(table)).await,
            ));
            *result = Some(Finished {
                time: host::now(),
                claims: claims.clone(),
                only_for: is_only_table.then_some(entry),
            });
            claims
        }
        .boxed()
    }

    async fn survey(&self, left_out: Option<&TableHandle>) -> Neighbourhood {
        let mut found = Neighbourhood::default();
        let mut unread_table = None;
        for (name, catalog) in &self.catalogs {
            let (claims, is_known) = catalog.survey(left_out).await;
            if let Err(failure) = is_known {
                found.unknown.insert(name.clone(), failure);
            }
            unread_table = unread_table.or(safeguard!(
                "a Table of another Catalog must be known too",
                claims.check_tables_known(catalog.tables.iter()).err(),
                None
            ));
            let neighbour = |claim| Neighbour {
                catalog: name.clone(),
                claim,
                is_stale: false,
            };
            found
                .neighbours
                .extend(claims.into_vec().into_iter().map(neighbour));
        }
        // A Table of any Catalog holds up deletion through all of them.
        if let Some(failure) = unread_table {
            for name in self.catalogs.keys() {
                found
                    .unknown
                    .entry(name.clone())
                    .or_insert_with(|| failure.clone());
            }
        }
        found
    }
}
