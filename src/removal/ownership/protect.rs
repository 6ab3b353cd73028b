//! Takes the files that other tables need out of a plan, before any of it is deleted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;

use super::compute::{entry_of, identity_hash, located};
use super::indexed::Indexed;
use super::local::{LocalCatalog, LocalSurvey};
use super::references::Candidates;
use super::resolver::Resolver;
use crate::api::ownership::places::{self, PrefixSet, contains};
use crate::api::ownership::{Claim, Cursor, Footprint, Neighbour, Neighbourhood};
use crate::api::{TableFormat, TableSpec};
use crate::catalog::{Connection, TableHandle};
use crate::common::location::{Location, below};
use crate::common::text::shorten;
use crate::common::{Error, ErrorKind, safeguard};
use crate::removal::{Keep, Plan};
use crate::table::Table;

/// With more overlapping tables than this, none is loaded, and everything that they may reference is kept.
const MAX_LOADED_TABLES: usize = 100;
const BATCH_FILES: usize = 1024;
const MAX_WARNING_BYTES: usize = 600;

enum ClaimSource {
    WorkOrder(Arc<Indexed>),
    Local(Arc<LocalSurvey>),
}

/// The ownership check of one run.
pub struct Ownership {
    source: ClaimSource,
    /// The Catalogs whose credentials the run has, by name.
    connections: BTreeMap<String, Connection>,
    warning: OnceLock<String>,
}

/// The places in which tables that were not read may reference files.
#[derive(Default)]
struct Unread<'a> {
    /// Everything below these is kept.
    whole: HashSet<&'a str>,
    /// Write paths that contain the own table. Everything below them is kept, except what is inside the own table.
    surrounding_write_paths: HashSet<&'a str>,
    /// Locations that contain the own table. What the other table's own scan would consider is kept.
    surrounding_locations: HashMap<&'a str, Vec<TableFormat>>,
}

impl<'a> Unread<'a> {
    fn add(&mut self, claim: &'a Claim, own_location: &str) {
        let surrounds = |place: &str| place != own_location && contains(place, own_location);
        self.whole.extend(claim.prefixes.iter().map(String::as_str));
        for path in &claim.write_paths {
            let set = if surrounds(path) {
                &mut self.surrounding_write_paths
            } else {
                &mut self.whole
            };
            set.insert(path);
        }
        match claim.location.as_deref() {
            Some(location) if surrounds(location) => {
                self.surrounding_locations
                    .entry(location)
                    .or_default()
                    .push(claim.format);
            }
            location => self.whole.extend(location),
        }
    }

    fn may_reference(&self, file: &str, own_location: &str) -> bool {
        places::with_parents(file).any(|parent| {
            let mut formats = self.surrounding_locations.get(parent).into_iter().flatten();
            let relative = below(parent, file).unwrap_or_default();
            self.whole.contains(parent)
                || (self.surrounding_write_paths.contains(parent) && !contains(own_location, file))
                || formats.any(|format| places::is_usual_in_location(*format, relative))
        })
    }
}

impl Ownership {
    /// For a worker, whose work order holds the claims.
    pub fn of_order(known: Neighbourhood, connections: BTreeMap<String, Connection>) -> Self {
        Self {
            source: ClaimSource::WorkOrder(Arc::new(Indexed::new(known))),
            connections,
            warning: OnceLock::new(),
        }
    }

    pub fn local(survey: Arc<LocalSurvey>) -> Self {
        Self {
            connections: survey.connections(),
            source: ClaimSource::Local(survey),
            warning: OnceLock::new(),
        }
    }

    /// For a library's caller. The other tables are those that the table's catalog and a copy's target list.
    pub fn of_table(table: &TableHandle, target: Option<&Connection>) -> Self {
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

    /// Says why files were kept although no table is known to reference them, if that happened.
    pub fn warning(&self) -> Option<String> {
        self.warning.get().cloned()
    }

    /// Fails if the claims are not complete enough to delete any file of this table.
    pub async fn check_known(&self, handle: &TableHandle, table: &Table) -> Result<(), Error> {
        self.claims_for(handle, table).await.map(drop)
    }

    async fn claims_for(&self, handle: &TableHandle, table: &Table) -> Result<Arc<Indexed>, Error> {
        let claims = match &self.source {
            ClaimSource::WorkOrder(claims) => claims.clone(),
            ClaimSource::Local(survey) => survey.claims_for(handle).await,
        };
        let own_catalogs = self
            .connections
            .iter()
            .filter(|(_, connection)| connection.is(&handle.connection));
        if let Some(failure) = own_catalogs
            .filter_map(|(name, _)| {
                safeguard!(
                    "nothing is deleted while ownership is unknown",
                    claims.known.unknown.get(name),
                    None
                )
            })
            .next()
        {
            return Err(Error::new(
                ErrorKind::OwnershipUnknown,
                &failure.to_string(),
            ));
        }
        let location = table.identity().location;
        let spellings = [
            places::of(&location),
            Resolver::of(&handle.connection).directory(&location),
        ];
        if claims
            .known
            .locations
            .as_ref()
            .is_some_and(|known| !spellings.iter().any(|place| known.contains(place)))
        {
            return Err(Error::new(
                ErrorKind::OwnershipUnknown,
                format!(
                    "The last survey did not find this table at {location}, so it is not known which other tables use its \
                 files. Run again after the Catalog's next survey."
                ),
            ));
        }
        Ok(claims)
    }

    /// Marks each file of the plan that another table references, or may reference, as `UsedByOtherTable`.
    ///
    /// `scanned` is the directory of an orphan scan, which may lie outside the table. A copy in the trash is kept if
    /// another table references its original and the original is missing.
    pub fn protect<'a>(
        &'a self,
        handle: &'a TableHandle,
        table: &'a Table,
        scanned: Option<&'a Location>,
        plan: &'a mut Plan,
    ) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            let was_checked = std::mem::replace(&mut plan.is_checked_against_other_tables, true);
            if was_checked || plan.doomed.files == 0 {
                return Ok(());
            }
            let claims = self.claims_for(handle, table).await?;
            let mut resolver = Resolver::of(&handle.connection);
            let own_entry = entry_of(handle);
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

    async fn keep_files_of(
        &self,
        others: &[&Neighbour],
        connection: &Connection,
        own_location: &str,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let directory = plan.directory().clone();
        let mut candidates = Candidates::default();
        let mut unread = Unread::default();
        let mut causes = Vec::new();
        if others.len() > MAX_LOADED_TABLES {
            others
                .iter()
                .for_each(|other| unread.add(&other.claim, own_location));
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
                if let Err(failure) = self
                    .mark_references(other, connection, own_location, &mut candidates)
                    .await
                {
                    unread.add(&other.claim, own_location);
                    causes.push(format!(
                        "The table {} cannot be read. {}",
                        other.claim.name, failure
                    ));
                }
            }
        }

        let mut resolver = Resolver::of(connection);
        let mut kept_in_doubt = 0;
        let mut files = plan.take_candidates();
        for batch in files.batches(BATCH_FILES)? {
            for mut file in batch? {
                let location = file.referenced_as(&directory);
                let is_referenced =
                    file.keep.is_none() && candidates.is_referenced(&location.as_ref());
                let is_in_doubt = file.keep.is_none()
                    && !is_referenced
                    && !causes.is_empty()
                    && safeguard!(
                        "an unreadable neighbour keeps all that it claims",
                        unread.may_reference(&resolver.file(&location.as_ref()), own_location),
                        false
                    );
                if (is_referenced || is_in_doubt)
                    && (file.original.is_none()
                        || safeguard!(
                            "the trash keeps what other tables lack",
                            !connection.stores().exists(&location).await?,
                            false
                        ))
                {
                    file.keep = Some(Keep::UsedByOtherTable);
                    kept_in_doubt += i64::from(is_in_doubt);
                }
                plan.push(&file)?;
            }
        }
        if kept_in_doubt > 0 {
            let warning = format!(
                "{kept_in_doubt} files were kept because another table may use them. {} To free them, repair or drop \
                 the other table, or exclude it in the Catalog's spec.ownershipCheck.",
                causes.join(" ")
            );
            let redacted = self
                .connections
                .values()
                .fold(warning, |text, connection| connection.redact(&text));
            let warning = shorten(&redacted, MAX_WARNING_BYTES);
            tracing::warn!("{warning}");
            _ = self.warning.set(warning);
        }
        Ok(())
    }

    /// Fails unless it has read all that the table references. `own` is the connection that the task deletes through.
    async fn mark_references(
        &self,
        other: &Neighbour,
        own: &Connection,
        own_location: &str,
        candidates: &mut Candidates,
    ) -> Result<(), Error> {
        let handle = match self.connections.get(&other.catalog) {
            Some(connection) => connection.find_table(&other.claim.spec()).await?,
            None => own.table(&spec_in_storage(other, own, own_location)?)?,
        };
        let is_entry = handle.spec.identifier.is_some() && handle.connection.has_entries();
        let table = match Table::load_to_read(&handle).await {
            // A directory cannot be renamed out of sight as a catalog entry can, so its table is gone.
            Err(failure) if failure.kind == ErrorKind::TableNotFound && !is_entry => return Ok(()),
            loaded => loaded?,
        };
        candidates
            .mark_references(&table, handle.connection.stores())
            .await?;
        let surveyed = other.claim.cursor.as_deref().and_then(Cursor::parse);
        if is_entry && surveyed.is_some_and(|surveyed| surveyed.identity != identity_hash(&table)) {
            let message = "Its name has led to another table or location since the last survey.";
            return Err(Error::new(ErrorKind::OwnershipUnknown, message));
        }
        Ok(())
    }
}

/// Returns the table's location and write paths, and prefixes that cover whatever the plan deletes elsewhere.
fn footprint_of(
    table: &Table,
    scanned: Option<&Location>,
    plan: &mut Plan,
    resolver: &mut Resolver,
) -> Result<Footprint, Error> {
    let mut footprint = Footprint::default();
    footprint.add(&located(table, resolver));
    let is_in = |places: &[String], place: &str| places.iter().any(|own| contains(own, place));
    let mut prefixes = PrefixSet::default();
    // A scan of a shared write path meets the files of every table that writes there.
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
    claims: &'a Indexed,
    own_entry: &str,
    footprint: &Footprint,
) -> Vec<&'a Neighbour> {
    let all = &claims.known.neighbours;
    let mut others: Vec<&Neighbour> = claims
        .index
        .overlapping(footprint)
        .map(|position| &all[position])
        .collect();
    // Several Catalogs can list one table. One that has read it is then the one to use.
    others.sort_by_key(|other| (other.claim.error.is_some(), other.is_stale));
    let mut seen = HashSet::from([own_entry]);
    others.retain(|other| other.claim.entry.is_empty() || seen.insert(&other.claim.entry));
    others
}

/// Names a table of another Catalog by its directory or its metadata file, which the run's own credentials may read.
fn spec_in_storage(
    other: &Neighbour,
    own: &Connection,
    own_location: &str,
) -> Result<TableSpec, Error> {
    let claim = &other.claim;
    let unreadable = |why: &str| {
        Error::new(
            ErrorKind::OwnershipUnknown,
            format!("It is in the Catalog {}, {why}.", other.catalog),
        )
    };
    if claim.error.is_some() || (other.is_stale && claim.metadata_location.is_some()) {
        return Err(unreadable("whose survey has not read it lately"));
    }
    let place = claim.metadata_location.as_ref().or(claim.location.as_ref());
    let location = place.and_then(|place| Location::parse(place).ok());
    let is_reachable = |location: &Location| {
        Location::parse(own_location)
            .is_ok_and(|table| own.stores().reaches(&table, &location.store_id()))
    };
    let location = location
        .filter(is_reachable)
        .ok_or_else(|| unreadable("in a store that this run cannot reach"))?;
    Ok(TableSpec {
        identifier: None,
        location: Some(location.to_string()),
        ..claim.spec()
    })
}
