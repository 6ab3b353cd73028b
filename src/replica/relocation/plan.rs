//! What the end version reaches, less what the destination holds. Which snapshot added a file plays no part.

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Destination, Moved, Plain};
use crate::api::prefixes::Prefixes;
use crate::common::location::PlaceKey;
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::iceberg::manifest::ManifestFile;
use crate::iceberg::reader::{CONCURRENT_READS, Listed, Reader, whole};
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{LiveFile, live_files};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::totals::Shortfalls;
use crate::removal::Tally;
use crate::storage::spool::Spool;

/// A file that holds paths. One that the destination holds is only measured, for the file above it.
pub struct Rewritten<T> {
    pub file: Moved,
    pub is_held: bool,
    pub about: T,
}

#[derive(Default)]
pub struct Relocation {
    pub(super) lists: Vec<Rewritten<()>>,
    /// Each with its recorded length.
    pub(super) manifests: Vec<Rewritten<Option<i64>>>,
    pub(super) deletes: BTreeMap<String, Rewritten<DeleteFormat>>,
    /// The lengths at the destination of the manifests that it holds, by their old paths.
    pub(super) lengths: HashMap<String, i64>,
    pub plain: Spool<Plain>,
    pub plain_tally: Tally,
    /// By their sizes at the source.
    pub rewritten_tally: Tally,
    /// The source of each target.
    taken: HashMap<PlaceKey, PlaceKey>,
}

/// The distinct manifests of the snapshots that `wants`. It reads every list, since they vouch for one another.
pub async fn manifests_of(
    table: &IcebergTable,
    reader: &Reader<'_>,
    mut wants: impl FnMut(Option<&str>, i64) -> Result<bool, Error> + Send,
) -> Result<BTreeMap<String, ManifestFile>, Error> {
    let (mut manifests, mut shortfalls) = (BTreeMap::new(), Shortfalls::default());
    let mut lists = reader
        .lists(
            table.metadata.snapshots.iter().collect(),
            &table.metadata_location,
        )
        .boxed();
    while let Some(Listed {
        snapshot,
        file,
        found,
    }) = lists.try_next().await?
    {
        let (named, size) = whole(found, &file)?;
        shortfalls.note(snapshot, &named);
        if wants(snapshot.manifest_list.as_deref(), size)? {
            manifests.extend(
                named
                    .into_iter()
                    .map(|manifest| (manifest.path.clone(), manifest)),
            );
        }
    }
    shortfalls.check(&table.metadata, &table.metadata_location)?;
    Ok(manifests)
}

impl Relocation {
    /// Writes nothing, and refuses every path and format that it meets and could not rewrite.
    pub async fn plan(
        end: &IcebergTable,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
        destination: &impl Destination,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (mut plan, holder) = (Self::default(), &end.metadata_location);
        for file in end
            .metadata
            .statistics
            .iter()
            .chain(&end.metadata.partition_statistics)
        {
            let moved = Moved::new(prefixes, &file.statistics_path, holder)?;
            plan.add_plain(moved, file.file_size_in_bytes, destination)?;
        }
        let manifests = manifests_of(end, reader, |list, size| {
            let Some(list) = list else { return Ok(true) };
            let file = Moved::new(prefixes, list, holder)?;
            let is_new = !destination.holds(&file)? && plan.take(&file)?;
            if is_new {
                plan.rewritten_tally.add(size);
                plan.lists.push(Rewritten {
                    file,
                    is_held: false,
                    about: (),
                });
            }
            Ok(is_new)
        });
        let manifests = manifests.await?;

        progress.manifests.add(manifests.len());
        let mut examined = stream::iter(manifests)
            .map(|(path, manifest)| async move {
                let file = Moved::new(prefixes, &path, holder)?;
                let is_held = destination.holds(&file)?;
                if is_held && let Some(length) = destination.held_size(&file).await? {
                    return Ok((
                        Rewritten {
                            file,
                            is_held,
                            about: length,
                        },
                        None,
                    ));
                }
                let (files, about) = read_manifest(reader, &file, manifest, prefixes).await?;
                Ok::<_, Error>((
                    Rewritten {
                        file,
                        is_held,
                        about,
                    },
                    Some(files),
                ))
            })
            .buffered(CONCURRENT_READS);
        while let Some((
            Rewritten {
                file,
                is_held,
                about: length,
            },
            files,
        )) = examined.try_next().await?
        {
            progress.read_manifests.add(1);
            let Some(files) = files else {
                plan.lengths.insert(file.source, length);
                continue;
            };
            let manifest = file.from()?;
            for live in files {
                plan.add_live(
                    Moved::new(prefixes, &live.path, &manifest)?,
                    &live,
                    destination,
                )?;
            }
            // Of two spellings of one manifest, the second is only measured.
            let is_held = is_held || !plan.take(&file)?;
            (!is_held).then(|| plan.rewritten_tally.add(length));
            plan.manifests.push(Rewritten {
                file,
                is_held,
                about: Some(length),
            });
        }
        plan.taken = HashMap::new();
        Ok(plan)
    }

    /// Says whether this is the first sight of the file.
    fn take(&mut self, file: &Moved) -> Result<bool, Error> {
        let source = file.from()?.key();
        match self.taken.insert(file.to()?.key(), source) {
            Some(other) if other != source => Err(Error::new(
                ErrorKind::InvalidPrefix,
                format!(
                    "{} and another file would both become {}. Give their prefixes targets that are apart.",
                    file.source, file.target
                ),
            )),
            known => Ok(known.is_none()),
        }
    }

    fn add_plain(
        &mut self,
        file: Moved,
        size: Option<i64>,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        if self.take(&file)? && !destination.holds(&file)? {
            self.plain_tally.add(size.unwrap_or(0));
            self.plain.push(&Plain { file, size })?;
        }
        Ok(())
    }

    fn add_live(
        &mut self,
        file: Moved,
        live: &LiveFile,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        let Some(format) = live.deletes else {
            return self.add_plain(file, Some(live.size), destination);
        };
        if !self.deletes.contains_key(&file.source) {
            let is_held = !self.take(&file)? || destination.holds(&file)?;
            (!is_held).then(|| self.rewritten_tally.add(live.size));
            self.deletes.insert(
                file.source.clone(),
                Rewritten {
                    file,
                    is_held,
                    about: format,
                },
            );
        }
        Ok(())
    }

    /// The files that [`Relocation::write`] puts.
    pub fn rewritten(&self) -> impl Iterator<Item = &Moved> + Send {
        fn new<T>(file: &Rewritten<T>) -> Option<&Moved> {
            (!file.is_held).then_some(&file.file)
        }
        let deletes = self.deletes.values().filter_map(new);
        deletes
            .chain(self.manifests.iter().filter_map(new))
            .chain(self.lists.iter().filter_map(new))
    }
}

pub async fn read_manifest(
    reader: &Reader<'_>,
    file: &Moved,
    manifest: ManifestFile,
    prefixes: &Prefixes,
) -> Result<(Vec<LiveFile>, i64), Error> {
    let (prefixes, length) = (prefixes.clone(), manifest.length);
    let decode = move |bytes: &bytes::Bytes| {
        let files = live_files(bytes, &prefixes)?;
        manifest.check_whole(bytes, files.len()).map(|()| files)
    };
    reader.decode(&file.from()?, length, decode).await
}
