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

use super::claim_index::ClaimIndex;
use super::compute::entry_hash;
use super::survey::{CONCURRENT_TABLES, SurveyPlan, TableToSurvey, list_tables};
use crate::api::TableSpec;
use crate::api::ownership::{CatalogClaim, Claim, Claims, MAX_CLAIM_AGE, RunClaims, SurveyStart};
use crate::catalog::{Connection, TableHandle};
use crate::common::{Failure, Reason, host, safeguard};
use crate::storage::metadata_memory::for_one_table;
use crate::storage::record::{self, RecordFormat};

/// A Catalog and its Tables, as the manifests or a library caller declare them.
pub struct LocalCatalog {
    /// An error says why the Catalog cannot be used. Its Tables then claim only the locations that
    /// their specs declare.
    pub connection: Result<Connection, String>,
    pub tables: Vec<TableSpec>,
    /// The file in which the claims are cached between commands.
    pub cache_file: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Cache {
    claims: Vec<Claim>,
}

impl RecordFormat for Cache {
    const NAME: &str = "cache of claims";
}

/// Returns `None` if the cache cannot be read. That is not an error, because the cache only saves
/// reading manifests, and every table is loaded again anyway.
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

/// Surveys the Catalogs of one namespace on demand. Nothing is read until a task has something to
/// delete.
pub struct LocalSurvey {
    catalogs: BTreeMap<String, LocalCatalog>,
    result: Mutex<Option<SurveyResult>>,
}

struct SurveyResult {
    time: SystemTime,
    claims: Arc<ClaimIndex>,
    /// The entry hash of the table that the survey skipped. Only tasks on that table may use these
    /// claims, because its files would be unprotected from any other task.
    skipped_entry: Option<String>,
}

impl LocalCatalog {
    /// Computes the Catalog's claims. The second result is an error if they are too incomplete to
    /// allow deletion.
    async fn survey(&self, skipped_table: Option<&TableHandle>) -> (Claims, Result<(), Failure>) {
        let connection = match &self.connection {
            Ok(connection) => connection,
            Err(error) => {
                let failure = Failure::new(Reason::InvalidSpec, error);
                let mut claims = Claims::default();
                for table in &self.tables {
                    claims.add_unread(table, None, &failure);
                }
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
        if let Some(table) =
            skipped_table.filter(|table| table.connection.is_same_connection(connection))
        {
            let key = Claim::empty(&table.spec).key;
            plan.tables.retain(|subject| subject.claim.key != key);
            // The skipped table has just been loaded, so a retryable error that an earlier command
            // cached for it is out of date.
            claims = claims
                .into_vec()
                .into_iter()
                .filter(|claim| claim.key != key || !claim.retryable)
                .collect();
        }
        let read = |subject: TableToSurvey| async move {
            subject
                .update(connection, &subject.load(connection).await)
                .await
        };
        let mut updates = stream::iter(plan.tables)
            .map(read)
            .map(for_one_table)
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

    /// Returns the connections of the usable Catalogs, by name.
    pub(super) fn connections(&self) -> BTreeMap<String, Connection> {
        let usable = self
            .catalogs
            .iter()
            .filter_map(|(name, catalog)| Some((name, catalog.connection.as_ref().ok()?)));
        usable
            .map(|(name, connection)| (name.clone(), connection.clone()))
            .collect()
    }

    /// Returns the claims for a task on `table`, and surveys again if the last result is too old.
    ///
    /// A task does not need the claim of its own table, and computing it would read all of that
    /// table's manifests a second time. The first survey therefore skips that table. If a task on
    /// another table follows, a second survey covers all tables.
    pub(super) fn claims_for<'a>(
        &'a self,
        table: &'a TableHandle,
    ) -> BoxFuture<'a, Arc<ClaimIndex>> {
        async move {
            let entry = entry_hash(table);
            let mut result = self.result.lock().await;
            if let Some(last) = result.as_ref()
                && host::now() < last.time + MAX_CLAIM_AGE
                && last
                    .skipped_entry
                    .as_ref()
                    .is_none_or(|skipped| *skipped == entry)
            {
                return last.claims.clone();
            }
            let is_only_table = result
                .as_ref()
                .is_none_or(|last| last.skipped_entry.as_ref() == Some(&entry));
            let claims = Arc::new(ClaimIndex::new(
                self.survey(is_only_table.then_some(table)).await,
            ));
            *result = Some(SurveyResult {
                time: host::now(),
                claims: claims.clone(),
                skipped_entry: is_only_table.then_some(entry),
            });
            claims
        }
        .boxed()
    }

    async fn survey(&self, skipped_table: Option<&TableHandle>) -> RunClaims {
        let mut all_claims = RunClaims::default();
        let mut unknown_table_failure = None;
        for (name, catalog) in &self.catalogs {
            let (claims, is_known) = catalog.survey(skipped_table).await;
            if let Err(failure) = is_known {
                all_claims.unknown.insert(name.clone(), failure);
            }
            unknown_table_failure = unknown_table_failure.or(safeguard!(
                "a Table of another Catalog must be known too",
                claims.check_tables_known(catalog.tables.iter()).err(),
                None
            ));
            let neighbour = |claim| CatalogClaim {
                catalog: name.clone(),
                claim,
                is_stale: false,
            };
            all_claims
                .neighbours
                .extend(claims.into_vec().into_iter().map(neighbour));
        }
        // If the claim of any declared Table is unknown, deletion is blocked in every Catalog.
        if let Some(failure) = unknown_table_failure {
            for name in self.catalogs.keys() {
                all_claims
                    .unknown
                    .entry(name.clone())
                    .or_insert_with(|| failure.clone());
            }
        }
        all_claims
    }
}
