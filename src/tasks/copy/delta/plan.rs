//! Which data files a copy needs, and whether the replica can pass through each version on its way.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::DeltaCopy;
use super::sides::Sides;
use crate::common::location::LocationHash;
use crate::common::{Error, ErrorKind, safeguard};
use crate::delta::Action;
use crate::delta::paths::ResolvedFile;
use crate::delta::references::FileStatus;
use crate::replica::relocation::{RelocatedFile, VerbatimFile};
use crate::storage::StoreError;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;
use crate::table::ReferencedFiles;

/// Each step is a commit of ours, with its intent, and they go one after another.
const MOST_STEPS: u64 = 100;
const CONCURRENT_SIZES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// Each commit in turn.
    Steps,
    /// Straight to the end version, by a checkpoint: those between are too many, or not whole at the source.
    Skip,
}

pub struct Plan {
    pub route: Route,
    pub files: Spool<VerbatimFile>,
    /// The same files at the target, yet to be held to their sizes.
    pub referenced: ReferencedFiles,
}

#[derive(Serialize, Deserialize)]
struct Wanted {
    file: VerbatimFile,
    /// Otherwise the source may have vacuumed it.
    is_live: bool,
}

/// The files that the replica is not known to hold, each once.
struct Wants<'a> {
    sides: &'a Sides,
    files: Spool<Wanted>,
    /// How many of them the source must be asked about.
    unmeasured: usize,
    /// The source of each target.
    taken: HashMap<LocationHash, LocationHash>,
}

impl Wants<'_> {
    /// The live ones must come first.
    fn add(&mut self, named: ResolvedFile, is_live: bool) -> Result<(), Error> {
        let (source, target) = (&named.location, self.sides.mapping.target_of(&named)?);
        match self
            .taken
            .insert(target.location_hash(), source.location_hash())
        {
            Some(other) if other != source.location_hash() => Err(Error::new(
                ErrorKind::InvalidPrefix,
                format!(
                    "The prefixes make both {source} and another file into {target}. Give each source its own target."
                ),
            )),
            None if !self.sides.held.contains(&target) => {
                let file = RelocatedFile {
                    source: source.to_string(),
                    target: target.to_string(),
                };
                let size = named.size.filter(|_| is_live);
                self.unmeasured += usize::from(size.is_none());
                self.files.push(&Wanted {
                    file: VerbatimFile { file, size },
                    is_live,
                })
            }
            _ => Ok(()),
        }
    }
}

impl DeltaCopy<'_> {
    /// The end version's live files, and whatever the commits that are new to the replica name and the source still has.
    pub(super) async fn plan(&self, sides: &Sides) -> Result<Plan, Error> {
        let (stores, end, next) = (
            self.context.table.connection.stores(),
            &sides.end,
            sides.next_version(),
        );
        let can_step = sides.versions().contains(&next)
            && end.snapshot.version < next + MOST_STEPS
            && (next..=end.snapshot.version).all(|version| end.log.commit(version).is_some());
        let route = if can_step || next > end.snapshot.version {
            Route::Steps
        } else {
            Route::Skip
        };
        let mut plan = Plan {
            route,
            files: Spool::default(),
            referenced: ReferencedFiles::default(),
        };
        let is_new = |version: &u64| {
            let is_lacking = sides
                .replica
                .as_ref()
                .is_none_or(|replica| replica.log.commit(*version).is_none());
            // The files of an adopted commit have yet to be compared, and may not all have been seeded.
            sides.versions().contains(version) && (is_lacking || sides.adopted.is_some())
        };
        let new: Vec<u64> = end
            .log
            .commits()
            .map(|file| file.version)
            .filter(is_new)
            .collect();
        if sides.is_whole && new.is_empty() && route == Route::Steps {
            return Ok(plan);
        }

        let mut wants = Wants {
            sides,
            files: Spool::default(),
            unmeasured: 0,
            taken: HashMap::new(),
        };
        let mut live = |file, need| {
            if need == FileStatus::Live {
                wants.add(file, true)
            } else {
                Ok(())
            }
        };
        end.walk_state(stores, 0, &mut live).await?;
        if route == Route::Skip {
            end.walk_state(stores, 0, &mut |file, _| wants.add(file, false))
                .await?;
        }
        let (mut commits, mut on_the_way) = (end.commits::<Action>(stores, new), HashSet::new());
        while let Some((version, actions)) = commits.try_next().await? {
            let is_step = route == Route::Steps && version >= next;
            let actions = actions
                .or((!is_step).then(Vec::new))
                .ok_or_else(|| end.missing_commit_error(version))?;
            for action in &actions {
                for file in action.files() {
                    for named in file.referenced_files(&end.root)? {
                        on_the_way.extend(
                            (is_step && action.add.is_some())
                                .then(|| named.location.location_hash()),
                        );
                        wants.add(named, false)?;
                    }
                }
            }
        }

        let holdings =
            &FileSizes::prepare(stores, &end.root, wants.unmeasured, &self.context.progress)
                .await?;
        for batch in wants.files.batches(4096)? {
            let measure = |mut wanted: Wanted| async move {
                if wanted.file.size.is_none() {
                    wanted.file.size = holdings.size(&wanted.file.file.source_location()?).await?;
                }
                Ok::<_, Error>(wanted)
            };
            let mut measured = stream::iter(batch?).map(measure).buffered(CONCURRENT_SIZES);
            while let Some(Wanted {
                file: plain,
                is_live,
            }) = measured.try_next().await?
            {
                if plain.size.is_some() {
                    plan.referenced.add(
                        &plain.file.target_location()?,
                        &plain.file.target,
                        plain.size,
                        false,
                    )?;
                    plan.files.push(&plain)?;
                } else if is_live {
                    return Err(StoreError::NotFound.to_read_error(&plain.file.source_location()?));
                } else if safeguard!(
                    "a replica skips versions that are not whole",
                    on_the_way.contains(&plain.file.source_location()?.location_hash()),
                    false
                ) {
                    plan.route = Route::Skip;
                }
            }
        }
        Ok(plan)
    }
}
