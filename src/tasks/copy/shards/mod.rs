//! A copy in three Jobs: one deals the data files out, each shard copies its share, and an ordinary copy of the same
//! version then finds them in place. Nothing here publishes, so the last Job's own checks still decide.

mod deal;

use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

pub use self::deal::deal;
use super::access::check_not_promoted;
use super::files::{CONCURRENT_FILES, Copied, Copier};
use crate::api::task::CopyTableSettings;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, digest, host};
use crate::replica::relocation::VerbatimFile;
use crate::replica::{Publication, ReplicaRecord, ReplicaRecords, Target};
use crate::state::replica::is_shard_file_of;
use crate::storage::Entry;
use crate::storage::file_sizes::FileSizes;
use crate::storage::record::{self, RecordFormat};
use crate::table::{ReferencedFiles, Table};
use crate::tasks::context::{ReadContext, WriteContext};

/// After this, what another run has left in the folder is taken to be abandoned.
const ABANDONED: Duration = Duration::from_hours(7 * 24);

/// How far the copying of an attempt's files has got.
pub enum Copying<T> {
    Done(T),
    /// The files have been assigned to shards, and this is the digest of their plan.
    LeftToShards {
        plan: String,
    },
}

/// The version that the shards copied, and what the plan saw.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pin {
    pub version: String,
    pub seen_at: SystemTime,
    published: Option<Publication>,
}

impl Pin {
    pub fn new(version: &str, seen_at: SystemTime, record: Option<&ReplicaRecord>) -> Self {
        Self {
            version: version.to_owned(),
            seen_at,
            published: record.and_then(|record| record.latest.clone()),
        }
    }

    /// Once another copy has published, ours could be a step back.
    pub fn holds(&self, record: Option<&ReplicaRecord>) -> bool {
        self.published.as_ref() == record.and_then(|record| record.latest.as_ref())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    pin: Pin,
    /// For each shard, the digests of its lists.
    lists: Vec<Vec<String>>,
    /// So that the run's later commits go on counting where its earlier ones stopped.
    attempts: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assigned {
    plain: VerbatimFile,
    /// Otherwise it is only compared.
    is_lacking: bool,
}

#[derive(Serialize, Deserialize)]
struct List {
    files: Vec<Assigned>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    files: i64,
    bytes: i64,
    /// Files that the source has expired since the plan.
    vanished: u64,
}

impl RecordFormat for Plan {
    const NAME: &str = "record of a sharded copy";
    const REMEDY: &str = "run again";
}

impl RecordFormat for List {
    const NAME: &str = Plan::NAME;
    const REMEDY: &str = Plan::REMEDY;
}

impl RecordFormat for Receipt {
    const NAME: &str = Plan::NAME;
    const REMEDY: &str = Plan::REMEDY;
}

/// One run's files in the replica's state location. Plans and lists are named by their digests, and the plan's comes
/// from the operator: the right to write at the target must not steer the source's credentials.
struct Folder<'a> {
    records: ReplicaRecords<'a>,
    run: &'a str,
}

impl<'a> Folder<'a> {
    fn of(context: &'a ReadContext, target: &'a Target) -> Self {
        Self {
            records: ReplicaRecords::of(&target.handle.connection, &target.identity),
            run: &context.ledger.id,
        }
    }

    fn file(&self, digest: &str) -> Location {
        self.records.state.shard_file(self.run, digest)
    }

    fn receipt(&self, shard: usize) -> Location {
        self.records.state.shard_receipt(self.run, shard)
    }

    async fn store(&self, content: &impl RecordFormat) -> Result<String, Error> {
        let json = record::encode(content)?;
        let digest = digest::sha256(&json);
        self.records
            .stores
            .write(&self.file(&digest), &json)
            .await
            .map(|()| digest)
    }

    async fn load<T: RecordFormat>(&self, digest: &str) -> Result<T, Error> {
        let file = self.file(digest);
        let json = Some(self.records.stores.read(&file).await?)
            .filter(|json| digest::sha256(json) == digest);
        json.and_then(|json| record::decode(&json))
            .ok_or_else(|| record::undecodable_record_error::<T>(&file))
    }
}

/// Loading both tables also fetches any credentials that their catalogs vend.
async fn find_target(context: &ReadContext, settings: &CopyTableSettings) -> Result<Target, Error> {
    let identity = Table::load(&context.table).await?.identity();
    let target = Target::of(
        &context.table,
        &identity,
        &settings.target,
        context.catalog(settings.target.target_catalog_ref.as_ref())?,
    )?;
    if target.handle.identifier().is_some() {
        target.handle.load_iceberg_if_present().await?;
    }
    Ok(target)
}

/// A second attempt skips what the first has copied, and counts it all the same.
pub async fn copy_share(
    context: &WriteContext,
    settings: &CopyTableSettings,
    plan: &str,
    shard: usize,
    copied: &Copied,
) -> Result<(), Error> {
    let (target, nothing, uncounted) = (
        &find_target(context, settings).await?,
        ReferencedFiles::default(),
        Copied::default(),
    );
    let (folder, progress) = (Folder::of(context, target), &context.progress);
    let lists = folder
        .load::<Plan>(plan)
        .await?
        .lists
        .into_iter()
        .nth(shard);
    let lists = lists.ok_or_else(|| {
        Error::new(
            ErrorKind::WorkerFailed,
            format!("The plan has no shard {shard}."),
        )
    })?;
    let [fetcher, mender] = [&uncounted, copied]
        .map(|count| Copier::new(context.access(), target, &nothing, settings.verify, count));
    let holdings = FileSizes::prepare(
        folder.records.stores,
        &target.identity.location,
        0,
        progress,
    )
    .await?;
    let (fetcher, mender, holdings) = (&fetcher, &mender, &holdings);
    let copy = |Assigned { plain, is_lacking }| async move {
        let (source, size) = (
            plain.file.source_location()?,
            plain.size.unwrap_or_default(),
        );
        match if is_lacking { fetcher } else { mender }
            .ensure(plain, holdings)
            .await
        {
            Ok(()) if is_lacking => copied.note(1, size),
            Ok(()) => {}
            // The last Job then plans again, from the source's current version.
            Err(_)
                if matches!(
                    context.table.connection.stores().exists(&source).await,
                    Ok(false)
                ) =>
            {
                return Ok(1);
            }
            Err(failure) => return Err(failure),
        }
        progress.finished_copies.add(1);
        Ok(0)
    };
    let mut vanished = 0;
    for digest in lists {
        check_not_promoted(&folder.records, &target.identity).await?;
        let files = folder.load::<List>(&digest).await?.files;
        progress.total_copies.add(files.len());
        let outcomes: Vec<u64> = stream::iter(files)
            .map(copy)
            .buffer_unordered(CONCURRENT_FILES)
            .try_collect()
            .await?;
        vanished += outcomes.iter().sum::<u64>();
    }
    let receipt = Receipt {
        files: copied.files.get().cast_signed(),
        bytes: copied.bytes.get().cast_signed(),
        vanished,
    };
    folder
        .records
        .stores
        .write_record(&folder.receipt(shard), &receipt)
        .await
}

/// Refuses unless every shard is done. `None` if the source no longer has the planned version whole.
pub async fn gather(
    context: &WriteContext,
    settings: &CopyTableSettings,
    plan: &str,
    copied: &Copied,
) -> Result<Option<Pin>, Error> {
    let target = find_target(context, settings).await?;
    let folder = Folder::of(context, &target);
    let (plan, mut is_whole) = (folder.load::<Plan>(plan).await?, true);
    for shard in 0..plan.lists.len() {
        let receipt: Receipt = folder
            .records
            .stores
            .read_record(&folder.receipt(shard))
            .await?
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::VerificationFailed,
                    format!("Shard {shard} is not done. Nothing was published. Copy again."),
                )
            })?;
        copied.note(receipt.files, receipt.bytes);
        is_whole &= receipt.vanished == 0;
    }
    context.ledger.resume(&plan.attempts);
    if let Err(failure) = tidy(&folder).await {
        tracing::warn!(
            "The shards' lists are left in place. {}",
            target.handle.connection.to_failure(&failure).message
        );
    }
    Ok(is_whole.then_some(plan.pin))
}

async fn tidy(folder: &Folder<'_>) -> Result<(), Error> {
    let (stores, place) = (folder.records.stores, &folder.records.state.shards());
    let abandoned =
        chrono::DateTime::<chrono::Utc>::from(host::now() - ABANDONED).timestamp_micros();
    let mut files = stores.children_with_stats(place).await?;
    files.retain(|file| {
        is_shard_file_of(&file.key, folder.run)
            || file
                .stat
                .is_some_and(|stat| stat.modified_micros < abandoned)
    });
    let discard = |file: Entry| async move { stores.delete_own_file(&place.join(&file.key)).await };
    stream::iter(files)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_FILES, discard)
        .await
}
