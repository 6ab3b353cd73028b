//! Marks the files that other tables need as kept, before a plan is applied.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::claim_index::ClaimIndex;
use super::compute::{entry_hash, identity_hash, location_claim};
use super::local::{LocalCatalog, LocalSurvey};
use super::references::CandidateSet;
use super::resolver::LocationResolver;
use super::unread_claims::UnreadClaims;
use crate::api::TableSpec;
use crate::api::ownership::canonical_url::{self, PrefixSet, contains};
use crate::api::ownership::{CatalogClaim, Cursor, Footprint, RunClaims};
use crate::catalog::{Connection, TableHandle};
use crate::common::location::Location;
use crate::common::text::counted;
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind, safeguard};
use crate::removal::{KeepReason, Plan};
use crate::table::Table;

/// If more tables than this overlap, none is loaded, and every file that they may reference is
/// kept.
const MAX_LOADED_TABLES: usize = 100;
const BATCH_FILES: usize = 1024;
const MAX_WARNING_BYTES: usize = 600;

enum ClaimSource {
    WorkOrder(Arc<ClaimIndex>),
    Local(Arc<LocalSurvey>),
}

/// The ownership check of one run.
pub struct OwnershipChecker {
    source: ClaimSource,
    /// The Catalogs whose credentials the run has, by name.
    connections: BTreeMap<String, Connection>,
    warning: OnceLock<String>,
}

impl OwnershipChecker {
    /// Creates the check for a worker, whose work order contains the claims.
    pub fn from_work_order(known: RunClaims, connections: BTreeMap<String, Connection>) -> Self {
        Self {
            source: ClaimSource::WorkOrder(Arc::new(ClaimIndex::new(known))),
            connections,
            warning: OnceLock::new(),
        }
    }

    /// Creates a check that computes the claims in this process.
    pub fn local(survey: Arc<LocalSurvey>) -> Self {
        Self {
            connections: survey.connections(),
            source: ClaimSource::Local(survey),
            warning: OnceLock::new(),
        }
    }

    /// Creates the check for a library caller. It covers the tables that the table's own catalog
    /// lists, and those of a copy's target catalog.
    pub fn for_table(table: &TableHandle, target: Option<&Connection>) -> Self {
        let local = |connection: &Connection, tables| LocalCatalog {
            connection: Ok(connection.clone()),
            tables,
            cache_file: None,
        };
        let mut catalogs = BTreeMap::from([(
            "own".to_owned(),
            local(&table.connection, vec![(*table.spec).clone()]),
        )]);
        if let Some(target) = target {
            catalogs.insert("target".to_owned(), local(target, Vec::new()));
        }
        Self::local(Arc::new(LocalSurvey::new(catalogs)))
    }

    /// Returns the explanation if files were kept only because an overlapping table could not be
    /// read.
    pub fn warning(&self) -> Option<String> {
        self.warning.get().cloned()
    }

    /// Fails if the claims are too incomplete to allow deleting any file of this table.
    pub async fn check_known(&self, handle: &TableHandle, table: &Table) -> Result<(), Error> {
        self.claims_for(handle, table).await.map(drop)
    }

    /// Returns the claims, or fails if they may omit a table that shares this table's files.
    ///
    /// That is the case if the survey of the table's Catalog was incomplete. It is also the case if
    /// the claims were selected for another location than the one that the table has.
    async fn claims_for(
        &self,
        handle: &TableHandle,
        table: &Table,
    ) -> Result<Arc<ClaimIndex>, Error> {
        let claims = match &self.source {
            ClaimSource::WorkOrder(claims) => claims.clone(),
            ClaimSource::Local(survey) => survey.claims_for(handle).await,
        };
        for (name, connection) in &self.connections {
            if !connection.is_same_connection(&handle.connection) {
                continue;
            }
            let survey_failure = safeguard!(
                "nothing is deleted while ownership is unknown",
                claims.known.unknown.get(name),
                None
            );
            if let Some(failure) = survey_failure {
                return Err(Error::new(ErrorKind::OwnershipUnknown, &failure.message));
            }
        }
        let location = table.identity().location;
        let spellings = [
            canonical_url::from_location(&location),
            LocationResolver::of(&handle.connection).directory(&location),
        ];
        if let Some(surveyed) = &claims.known.locations
            && !spellings.iter().any(|spelling| surveyed.contains(spelling))
        {
            let message = format!(
                "The last survey did not find this table at {location}, so it is not known which \
                 other tables use its files."
            );
            return Err(Error::new(ErrorKind::OwnershipUnknown, message)
                .with_hint("Run again after the Catalog's next survey."));
        }
        Ok(claims)
    }

    /// Marks each file in the plan that another table references, or may reference, as
    /// `UsedByOtherTable`. A plan is checked only once.
    ///
    /// Claims only select the tables that might be affected. Each of those is then loaded, and its
    /// references are read, so that garbage in a shared directory can still be deleted. If a table
    /// cannot be read, the files that its claim covers are kept.
    ///
    /// `scanned` is the directory of an orphan scan, which may be outside the table. A copy in the
    /// trash is kept if another table references its original and the original is missing.
    pub fn keep_files_of_other_tables<'a>(
        &'a self,
        handle: &'a TableHandle,
        table: &'a Table,
        scanned: Option<&'a Location>,
        plan: &'a mut Plan,
    ) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            let was_checked = std::mem::replace(&mut plan.is_checked_against_other_tables, true);
            if was_checked || plan.to_delete.files == 0 {
                return Ok(());
            }
            let claims = self.claims_for(handle, table).await?;
            let mut resolver = LocationResolver::of(&handle.connection);
            if plan.has_trash_copies && claims.known.locations.is_some() {
                self.keep_uncovered_trash(&claims.known, table, &mut resolver, plan)?;
            }
            let own_entry = entry_hash(handle);
            if claims
                .known
                .neighbours
                .iter()
                .all(|known| known.claim.entry == own_entry)
            {
                return Ok(());
            }
            let own_location = resolver.directory(&table.identity().location);
            let footprint = footprint_of(table, scanned, plan, &mut resolver)?;
            let others = overlapping(&claims, &own_entry, &footprint);
            if others.is_empty() {
                return Ok(());
            }
            self.keep_files_of(&others, &handle.connection, &own_location, plan)
                .await
        }
        .boxed()
    }

    /// Keeps each copy in the trash whose original was outside the directories that a work order's
    /// claims were selected for.
    ///
    /// An earlier run may have taken files from anywhere, with `allowOutsideTable` or before the
    /// table was moved. This run knows none of the tables there, so it cannot tell whether one of
    /// them references a file whose only copy is in the trash.
    fn keep_uncovered_trash(
        &self,
        known: &RunClaims,
        table: &Table,
        resolver: &mut LocationResolver,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let own_location = table.identity().location;
        let directory = plan.directory().clone();
        let mut kept_files = 0;
        let mut first_original = None;
        let mut files = plan.take_candidates();
        for batch in files.batches(BATCH_FILES)? {
            for mut file in batch? {
                if file.keep.is_none() && file.original.is_some() {
                    let original = file.referenced_as(&directory);
                    // Claims have resolved paths, but a scan's `location` is as the user wrote it.
                    let is_covered = own_location.contains(&original)
                        || known.covers(&canonical_url::from_location(&original))
                        || known.covers(&resolver.file(&original.as_ref()));
                    if !is_covered {
                        file.keep = Some(KeepReason::UsedByOtherTable);
                        kept_files += 1;
                        first_original.get_or_insert(original);
                    }
                }
                plan.push(&file)?;
            }
        }
        if let Some(original) = first_original {
            self.warn(format!(
                "The run kept {} in the trash, because it does not know which tables use the \
                 directory of {original}, which is outside the table. To delete what was kept, \
                 run the orphan scan with that location again, or run this task from the command \
                 line.",
                counted(kept_files, "file")
            ));
        }
        Ok(())
    }

    /// Marks the files that `others` reference, or may reference, as kept.
    async fn keep_files_of(
        &self,
        others: &[&CatalogClaim],
        connection: &Connection,
        own_location: &str,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let directory = plan.directory().clone();
        let mut candidates = CandidateSet::default();
        let mut unread_claims = UnreadClaims::default();
        // There is one sentence or more for each reason why tables were not read.
        let mut causes = Vec::new();
        if others.len() > MAX_LOADED_TABLES {
            for other in others {
                unread_claims.add(&other.claim, own_location);
            }
            causes.push(format!(
                "{} tables overlap it, and at most {MAX_LOADED_TABLES} are read.",
                others.len()
            ));
        } else {
            for batch in plan.batches(BATCH_FILES)? {
                for file in batch?.iter().filter(|file| file.keep.is_none()) {
                    candidates.add(&file.referenced_as(&directory).as_ref());
                }
            }
            for other in others {
                let marked = self
                    .mark_references(other, connection, own_location, &mut candidates)
                    .await;
                if let Err(error) = marked {
                    unread_claims.add(&other.claim, own_location);
                    let name = &other.claim.name;
                    let error = error.with_context(format!("The table {name} cannot be read."));
                    causes.push(connection.to_failure(&error).message);
                }
            }
        }

        let mut resolver = LocationResolver::of(connection);
        let mut unconfirmed_files = 0;
        let mut files = plan.take_candidates();
        for batch in files.batches(BATCH_FILES)? {
            for mut file in batch? {
                let location = file.referenced_as(&directory);
                let is_referenced =
                    file.keep.is_none() && candidates.is_referenced(&location.as_ref());
                let may_be_referenced = file.keep.is_none()
                    && !is_referenced
                    && !causes.is_empty()
                    && safeguard!(
                        "an unreadable table keeps all files in its claim",
                        unread_claims
                            .may_reference(&resolver.file(&location.as_ref()), own_location),
                        false
                    );
                // A copy in the trash is needed only if its original is missing.
                let is_trash_copy = file.original.is_some();
                if (is_referenced || may_be_referenced)
                    && (!is_trash_copy
                        || safeguard!(
                            "the trash keeps the missing files of other tables",
                            !connection.stores().exists(&location).await?,
                            false
                        ))
                {
                    file.keep = Some(KeepReason::UsedByOtherTable);
                    if may_be_referenced {
                        unconfirmed_files += 1;
                    }
                }
                plan.push(&file)?;
            }
        }
        if unconfirmed_files > 0 {
            self.warn_about_unread_tables(unconfirmed_files, &causes);
        }
        Ok(())
    }

    fn warn_about_unread_tables(&self, kept_files: i64, causes: &[String]) {
        self.warn(format!(
            "The run kept {} that another table may use. {} To free what was kept, repair or drop \
             the other table, or exclude it in the Catalog's spec.ownershipCheck.",
            counted(kept_files, "file"),
            causes.join(" ")
        ));
    }

    fn warn(&self, mut warning: String) {
        for connection in self.connections.values() {
            warning = connection.redact(&warning);
        }
        let warning = shorten(&warning, MAX_WARNING_BYTES);
        tracing::warn!("{warning}");
        // Only the first warning of a run is reported in its result.
        _ = self.warning.set(warning);
    }

    /// Loads another table and marks the candidates that it references. Fails unless all of its
    /// references have been read. `own` is the connection through which the task deletes.
    async fn mark_references(
        &self,
        other: &CatalogClaim,
        own: &Connection,
        own_location: &str,
        candidates: &mut CandidateSet,
    ) -> Result<(), Error> {
        let handle = match self.connections.get(&other.catalog) {
            Some(connection) => connection.find_table(&other.claim.spec()).await?,
            None => own.table(&spec_by_location(other, own, own_location)?)?,
        };
        let is_entry = handle.spec.identifier.is_some() && handle.connection.has_entries();
        let table = match Table::load_to_read(&handle).await {
            // A catalog entry that is not found may have been renamed, and its table may still need
            // the files. A table that is identified by its directory has been dropped.
            Err(error) if error.kind == ErrorKind::TableNotFound && !is_entry => return Ok(()),
            loaded => loaded?,
        };
        candidates
            .mark_references(&table, handle.connection.stores())
            .await?;
        // If the name refers to a different table, the surveyed one may still exist under a new
        // name.
        let surveyed = other.claim.cursor.as_deref().and_then(Cursor::parse);
        if is_entry && surveyed.is_some_and(|surveyed| surveyed.identity != identity_hash(&table)) {
            let message = "Its name refers to another table or location than in the last survey.";
            return Err(Error::new(ErrorKind::OwnershipUnknown, message));
        }
        Ok(())
    }
}

/// Returns the locations that a claim must overlap to be relevant: the table's location, its write
/// paths, and prefixes that cover the files which the plan deletes elsewhere.
fn footprint_of(
    table: &Table,
    scanned: Option<&Location>,
    plan: &mut Plan,
    resolver: &mut LocationResolver,
) -> Result<Footprint, Error> {
    let mut footprint = Footprint::default();
    footprint.add(&location_claim(table, resolver));
    let is_in = |places: &[String], place: &str| places.iter().any(|own| contains(own, place));
    let mut prefixes = PrefixSet::default();
    // A scan of a shared write path lists the files of every table that writes there.
    if let Some(scanned) = scanned.map(|directory| resolver.directory(directory))
        && !is_in(&footprint.locations, &scanned)
    {
        prefixes.add(&scanned);
    }
    let directory = plan.directory().clone();
    for batch in plan.batches(BATCH_FILES)? {
        for file in batch?.iter().filter(|file| file.keep.is_none()) {
            let folder = resolver.parent_of(&file.referenced_as(&directory).as_ref());
            if !is_in(&footprint.locations, &folder) && !is_in(&footprint.write_paths, &folder) {
                prefixes.add(&folder);
            }
        }
    }
    footprint.prefixes = prefixes.into_sorted();
    Ok(footprint)
}

/// Returns one claim for each other table that overlaps the footprint.
fn overlapping<'a>(
    claims: &'a ClaimIndex,
    own_entry: &str,
    footprint: &Footprint,
) -> Vec<&'a CatalogClaim> {
    let all = &claims.known.neighbours;
    let mut others: Vec<&CatalogClaim> = claims
        .index
        .overlapping(footprint)
        .map(|position| &all[position])
        .collect();
    // Several Catalogs can list the same table. The claim of one that has read it recently is
    // preferred.
    others.sort_by_key(|other| (other.claim.error.is_some(), other.is_stale));
    let mut seen = HashSet::from([own_entry]);
    others.retain(|other| other.claim.entry.is_empty() || seen.insert(&other.claim.entry));
    others
}

/// Returns a spec that identifies a table of another Catalog by its directory or its metadata file.
/// The run does not have that Catalog's credentials, but its own may be able to read the files.
///
/// Fails if the survey could not read the table, or if the metadata file may be out of date.
fn spec_by_location(
    other: &CatalogClaim,
    own: &Connection,
    own_location: &str,
) -> Result<TableSpec, Error> {
    let claim = &other.claim;
    let catalog = &other.catalog;
    if claim.error.is_some() || (other.is_stale && claim.metadata_location.is_some()) {
        let message =
            format!("It is in the Catalog {catalog}, whose survey has not read it recently.");
        return Err(Error::new(ErrorKind::OwnershipUnknown, message));
    }
    let path = claim.metadata_location.as_ref().or(claim.location.as_ref());
    let location = path.and_then(|path| Location::parse(path).ok());
    let is_accessible = |location: &Location| {
        Location::parse(own_location)
            .is_ok_and(|table| own.stores().has_identity_for(&table, &location.store_id()))
    };
    let Some(location) = location.filter(is_accessible) else {
        let message =
            format!("It is in the Catalog {catalog}, in a store that this run cannot reach.");
        return Err(Error::new(ErrorKind::OwnershipUnknown, message));
    };
    Ok(TableSpec {
        identifier: None,
        location: Some(location.to_string()),
        ..claim.spec()
    })
}
