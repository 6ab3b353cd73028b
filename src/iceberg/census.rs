//! What a table reaches and whether that is all there. Unlike the walk before a deletion, it goes on past damage.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::metadata::TableMetadata;
use super::reader::{CONCURRENT_READS, Found, Reader};
use super::totals::Shortfalls;
use super::{FormatError, absolute};
use crate::api::location::{Location, PlaceKey, text_key};
use crate::api::progress::Progress;
use crate::api::{Failure, Reason, VerifyTableResult};
use crate::storage::Stores;
use crate::storage::holdings::Holdings;
use crate::storage::spool::Spool;

const DESCRIBED_PROBLEMS: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Reached {
    pub path: String,
    pub size: Option<i64>,
    /// Whether the census itself has read it.
    was_read: bool,
}

#[derive(Default)]
pub struct Findings {
    pub counts: VerifyTableResult,
    first_problems: Vec<String>,
}

impl Findings {
    fn note(&mut self, file: &str, problem: Option<String>) {
        *if problem.is_some() { &mut self.counts.wrong_size_files } else { &mut self.counts.missing_files } += 1;
        let problem = format!("{file}: {}", problem.as_deref().unwrap_or("it is missing"));
        tracing::debug!("{problem}");
        if self.first_problems.len() < DESCRIBED_PROBLEMS {
            self.first_problems.push(problem);
        }
    }

    /// Says whether the file is there at its recorded size.
    pub fn compare(&mut self, file: &str, found: Option<i64>, recorded: Option<i64>) -> bool {
        match (found, recorded) {
            (None, _) => self.note(file, None),
            (Some(found), Some(recorded)) if found != recorded => {
                self.note(file, Some(format!("it has {found} bytes where the table records {recorded}")))
            }
            _ => return true,
        }
        false
    }

    fn decoded<T>(&mut self, file: &Location, found: Found<T>) -> Result<Option<(T, i64)>, Failure> {
        match found {
            Some((Ok(decoded), size)) => return Ok(Some((decoded, size))),
            Some((Err(FormatError::Damaged(problem)), _)) => self.note(&file.to_string(), Some(problem)),
            Some((Err(error), _)) => return Err(error.in_file(file)),
            None => self.note(&file.to_string(), None),
        }
        Ok(None)
    }

    pub fn failure(&self, advice: &str) -> Option<Failure> {
        let VerifyTableResult { checked_files, missing_files, wrong_size_files } = self.counts;
        (missing_files + wrong_size_files > 0).then(|| {
            Reason::VerificationFailed.because(format!(
                "Of {checked_files} files, {missing_files} are missing and {wrong_size_files} have the wrong size: {}. \
                 {advice}",
                self.first_problems.join("; ")
            ))
        })
    }
}

/// Metadata files are no part of it: a healthy table may lack those that its log names.
#[derive(Default)]
pub struct Census {
    /// Each file's size, and a hash of how the table spells it.
    places: HashMap<PlaceKey, (Option<i64>, u64)>,
    files: Mutex<Spool<Reached>>,
    pub findings: Findings,
}

impl Census {
    /// Reads each manifest list and manifest once, and asks about no other file.
    pub async fn take(
        stores: &Stores,
        progress: &Progress,
        metadata: &TableMetadata,
        holder: &Location,
    ) -> Result<Self, Failure> {
        let (mut census, mut shortfalls, reader) = (Self::default(), Shortfalls::default(), &Reader::new(stores));
        for file in metadata.statistics.iter().chain(&metadata.partition_statistics) {
            census.add(&file.statistics_path, file.file_size_in_bytes, false, holder)?;
        }
        // Two lists may disagree on a manifest's length.
        let mut manifests: BTreeMap<String, (_, HashSet<i64>)> = BTreeMap::new();
        let mut lists = reader.lists(metadata.snapshots.iter().collect(), holder).boxed();
        while let Some(listed) = lists.try_next().await? {
            let read = census.findings.decoded(&listed.file, listed.found)?;
            if let Some(list) = &listed.snapshot.manifest_list {
                census.add(list, read.as_ref().map(|(_, size)| *size), true, holder)?;
            }
            let Some((named, _)) = read else { continue };
            shortfalls.note(listed.snapshot, &named);
            for manifest in named {
                let length = manifest.length;
                manifests.entry(manifest.path.clone()).or_insert((manifest, HashSet::new())).1.extend(length);
            }
        }
        shortfalls.cut_lists(metadata).into_iter().for_each(|(list, why)| census.findings.note(list, Some(why)));

        progress.manifests.add(manifests.len());
        let mut read = stream::iter(manifests)
            .map(|(path, (manifest, lengths))| async move {
                let file = absolute(&path, holder)?.to_location();
                let found = reader.find(&file, manifest.length, move |bytes| manifest.read_whole(bytes)).await?;
                Ok::<_, Failure>((path, file, lengths, found))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((path, file, lengths, found)) = read.try_next().await? {
            progress.read_manifests.add(1);
            let read = census.findings.decoded(&file, found)?;
            census.add(&path, read.as_ref().map(|(_, size)| *size), true, holder)?;
            let Some((files, size)) = read else { continue };
            census.findings.compare(&path, Some(size), lengths.into_iter().find(|length| *length != size));
            files.iter().try_for_each(|(path, size)| census.add(path, Some(*size), false, &file))?;
        }
        Ok(census)
    }

    /// As [`Census::take`], and then holds every other file to its recorded size.
    pub async fn verified(
        stores: &Stores,
        progress: &Progress,
        metadata: &TableMetadata,
        holder: &Location,
    ) -> Result<Self, Failure> {
        let mut census = Self::take(stores, progress, metadata, holder).await?;
        let root = absolute(&metadata.location, holder)?.to_location();
        let holdings = &Holdings::of(stores, &root, census.places.len(), progress).await?;
        for batch in census.files.get_mut().unwrap_or_else(PoisonError::into_inner).batches(4096)? {
            let mut found = stream::iter(batch?.into_iter().filter(|file| !file.was_read).collect::<Vec<_>>())
                .map(|file| async move {
                    Ok::<_, Failure>((holdings.size(&absolute(&file.path, holder)?.to_location()).await?, file))
                })
                .buffer_unordered(CONCURRENT_READS);
            while let Some((size, file)) = found.try_next().await? {
                census.findings.compare(&file.path, size, file.size);
            }
        }
        Ok(census)
    }

    fn add(&mut self, path: &str, size: Option<i64>, was_read: bool, holder: &Location) -> Result<(), Failure> {
        let known = self.places.insert(absolute(path, holder)?.to_location().key(), (size, text_key(path)));
        self.findings.counts.checked_files += i64::from(known.is_none());
        match known {
            Some((known, _)) if known == size => Ok(()),
            _ => self.files.get_mut().unwrap_or_else(PoisonError::into_inner).push(&Reached {
                path: path.to_owned(),
                size,
                was_read,
            }),
        }
    }

    pub fn each_file(&self, mut visit: impl FnMut(Reached) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files.batches(4096)?.try_for_each(|batch| batch?.into_iter().try_for_each(&mut visit))
    }

    pub fn reaches(&self, file: &Location) -> bool {
        self.places.contains_key(&file.key())
    }

    pub fn size_of(&self, file: &Location) -> Option<i64> {
        self.places.get(&file.key())?.0
    }

    /// Whether the table reaches the file under exactly this text.
    pub fn spells(&self, path: &str) -> bool {
        let known = Location::parse(path).ok().and_then(|file| self.places.get(&file.key()));
        known.is_some_and(|(_, spelling)| *spelling == text_key(path))
    }
}
