//! The lists of files that a later copy may prune. Each is written before the step that could leave its files behind.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::standing::Standing;
use crate::catalog::history::History;
use crate::catalog::request::Protocol;
use crate::common::location::Location;
use crate::common::{Error, safeguard};
use crate::iceberg::metadata::hadoop_version;
use crate::iceberg::table::IcebergTable;
use crate::replica::relocation::RelocationPlan;
use crate::replica::{ReplicaRecords, Target};
use crate::state::replica::{is_file_list, new_file_list};
use crate::storage::record::RecordFormat;
use crate::storage::spool::Spool;
use crate::table::ReferencedFiles;

/// Keeps each list small enough to be read whole.
const LIST_FILES: usize = 20_000;
/// Until then, the copy that wrote a list may still be at work, and its requests on their way.
const GRACE: Duration = Duration::from_hours(24);

#[derive(Default, Serialize, Deserialize)]
pub struct FileList {
    /// Each one's location and size.
    pub files: Vec<(String, i64)>,
}

impl RecordFormat for FileList {
    const NAME: &str = "list of a replica's files";
    const REMEDY: &str = "remove it to keep its files";
}

async fn write(
    records: &ReplicaRecords<'_>,
    folder: Location,
    mut files: Spool<(String, i64)>,
) -> Result<(), Error> {
    for files in files.batches(LIST_FILES)? {
        let list = new_file_list(&folder);
        records
            .stores
            .write_record(&list, &FileList { files: files? })
            .await?;
    }
    Ok(())
}

/// Notes what a copy is about to write, in case it is never published.
pub async fn announce(
    target: &Target,
    plan: &mut RelocationPlan,
    metadata: Location,
) -> Result<(), Error> {
    let mut announced = Spool::default();
    // Outside the replica's directory, a file that is already there may be someone else's.
    let mut note = |file: Location, size| match safeguard!(
        "a copy announces its files",
        target.identity.location.contains(&file),
        false
    ) {
        true => announced.push(&(file.to_string(), size)),
        false => Ok(()),
    };
    // In Hadoop's layout the name is every copy's, and the file is the commit.
    if hadoop_version(metadata.name()).is_none() {
        note(metadata, 0)?;
    }
    plan.files_to_rewrite()
        .try_for_each(|file| note(file.target_location()?, 0))?;
    for batch in plan.verbatim_files.batches(LIST_FILES)? {
        batch?
            .iter()
            .try_for_each(|plain| note(plain.file.target_location()?, plain.size.unwrap_or(0)))?;
    }
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    write(&records, records.state.announced_lists(), announced).await
}

/// Notes what the next version, which references `reached`, will leave behind.
pub async fn retire(
    target: &Target,
    standing: &Standing,
    reached: &ReferencedFiles,
) -> Result<(), Error> {
    let Some(base) = standing
        .base
        .as_ref()
        .filter(|_| standing.prefixes.is_some())
    else {
        return Ok(());
    };
    // All of the log, since a second commit may land on the same base. They wait out the grace, because a late
    // request would write a pruned version of Hadoop's layout again.
    let (mut versions, mut retired) = (Spool::default(), Spool::default());
    base.table
        .metadata_files()
        .iter()
        .try_for_each(|file| versions.push(&((*file).to_owned(), 0)))?;
    standing
        .damaged
        .as_ref()
        .unwrap_or(&standing.held)
        .for_each_file(|file| {
            match Location::parse(&file.path).is_ok_and(|path| !reached.contains(&path)) {
                true => retired.push(&(file.path, file.size.unwrap_or(0))),
                false => Ok(()),
            }
        })?;
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    write(&records, records.state.announced_lists(), versions).await?;
    write(&records, records.state.retired_lists(), retired).await
}

/// Notes the versions between the last `recorded` one and `table`, which commits that were not planned on them have
/// pushed out of a short log.
pub async fn retire_between(
    records: &ReplicaRecords<'_>,
    recorded: &str,
    table: &IcebergTable,
) -> Result<(), Error> {
    let between = History::since(table, Some(recorded), records.stores)
        .await?
        .versions;
    if between.is_empty() {
        return Ok(());
    }
    let mut versions = Spool::default();
    let files = between.into_iter().map(|version| version.metadata_file);
    files
        .chain([recorded.to_owned()])
        .try_for_each(|file| versions.push(&(file, 0)))?;
    write(records, records.state.announced_lists(), versions).await
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Its files stay, even if another list names them.
    Guarding,
    /// Those of its files that nothing reaches go. The others may be awaiting a commit.
    Young,
    PastGrace,
}

/// The lists that pruning must read, those that guard first. `seen_at` is from before the source was loaded, and
/// `is_latest` says that its current version was published.
pub async fn due(
    target: &Target,
    seen_at: SystemTime,
    is_latest: bool,
) -> Result<Vec<(Location, Stage)>, Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let written_by = chrono::DateTime::<chrono::Utc>::from(seen_at - GRACE).timestamp_micros();
    // A REST request cannot assert its whole base, so a late copy of one can add a snapshot or statistics again.
    let can_land_twice = safeguard!(
        "pruning under REST waits a day",
        target.handle.protocol() == Protocol::Update,
        false
    );
    let mut lists = Vec::new();
    for (folder, is_retired) in [
        (records.state.retired_lists(), true),
        (records.state.announced_lists(), false),
    ] {
        let listed = records.stores.children_with_stats(&folder).await?;
        for entry in listed.iter().filter(|entry| is_file_list(&entry.key)) {
            let stage = match entry
                .stat
                .is_some_and(|stat| stat.modified_micros < written_by)
            {
                true => (is_retired || is_latest).then_some(Stage::PastGrace),
                false if can_land_twice => is_retired.then_some(Stage::Guarding),
                false => is_retired.then_some(Stage::Young),
            };
            lists.extend(stage.map(|stage| (folder.join(&entry.key), stage)));
        }
    }
    lists.sort_by_key(|(_, stage)| *stage != Stage::Guarding);
    Ok(lists)
}
