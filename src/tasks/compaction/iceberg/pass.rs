//! Plans one pass: selects the candidates of a snapshot, and has the planner group them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::partitions::written_since;
use super::setup::Setup;
use super::source::{DataGroup, Source};
use crate::common::Error;
use crate::common::location::hash_path_text;
use crate::data::resources::compute;
use crate::data::value::Partition;
use crate::iceberg::snapshot::LiveFile;
use crate::tasks::compaction::planner::{self, Budget};
use crate::tasks::compaction::tally::Tally;
use crate::tasks::context::ReadContext;

const LISTED_TWICE: &str = "the snapshot lists it more than once";

pub struct Pass {
    pub source: Arc<Source>,
    pub groups: Vec<DataGroup>,
    skipped: Vec<(Arc<LiveFile>, &'static str)>,
}

/// What the earlier passes of the run have done.
#[derive(Default)]
struct History {
    /// The text that is in the name of every file that the run has written.
    write_id: Option<String>,
    left_alone: HashSet<u64>,
    rewritten_bytes: u64,
}

impl Pass {
    /// Returns `None` if the table is empty.
    pub async fn first(setup: Setup, context: &ReadContext) -> Result<Option<Self>, Error> {
        let Some(head) = setup.head()? else {
            return Ok(None);
        };
        let source = Source::read(setup, head, None, context).await?;
        let started = context.started;
        let pass = compute(move || Self::plan(source, &History::default(), started));
        pass.await.map(Some)
    }

    pub async fn further(
        source: Arc<Source>,
        write_id: Uuid,
        tally: &Tally,
        context: &ReadContext,
    ) -> Result<Self, Error> {
        let history = History {
            write_id: Some(write_id.to_string()),
            left_alone: tally.left_alone().clone(),
            rewritten_bytes: tally.counts.rewritten_bytes.unsigned_abs(),
        };
        let started = context.started;
        compute(move || Self::plan(source, &history, started)).await
    }

    fn plan(source: Arc<Source>, history: &History, started: SystemTime) -> Result<Self, Error> {
        let setup = &source.setup;
        let settings = &setup.settings;
        let repeated = repeated_paths(&source);
        // The key `None` is the pool of the files of older specs.
        let mut pools: BTreeMap<Option<Arc<Partition>>, DataGroup> = BTreeMap::new();
        let mut skipped = Vec::new();
        for file in selected_files(&source, history, started) {
            let write_id = history.write_id.as_deref();
            let is_own = write_id.is_some_and(|id| file.path.contains(id));
            let assessment = source.assess(file, settings.rewrite_all && !is_own)?;
            if !setup.rules.is_candidate(&assessment.facts) {
                continue;
            }
            if repeated.contains(file.path.as_str()) {
                skipped.push((file.clone(), LISTED_TWICE));
            } else if let Some(reason) = assessment.obstacle {
                skipped.push((file.clone(), reason));
            } else {
                let partition = setup.specs.translate(file.spec_id, &file.partition);
                let pool = pools.entry(partition).or_default();
                pool.push(file.clone(), assessment.facts);
            }
        }
        let budget = settings.max_bytes.map(|bytes| Budget {
            bytes: bytes.saturating_sub(history.rewritten_bytes),
            is_unused: history.rewritten_bytes == 0,
        });
        let groups = planner::plan(pools.into_values().collect(), &setup.rules, budget);
        Ok(Self {
            source,
            groups,
            skipped,
        })
    }

    /// Returns the tally of a run whose first pass this is.
    pub fn new_tally(&self) -> Tally {
        let mut tally = Tally::new(self.source.data_files().count());
        self.count_skipped(&mut tally);
        tally
    }

    pub fn count_skipped(&self, tally: &mut Tally) {
        for (file, reason) in &self.skipped {
            tally.skip(&file.path, reason);
        }
    }
}

/// Returns the data files that `where` and `partitionIdleFor` select. The oldest come first, so
/// that a bin-pack keeps the rows in the order in which they arrived.
fn selected_files<'a>(
    source: &'a Source,
    history: &History,
    started: SystemTime,
) -> Vec<&'a Arc<LiveFile>> {
    let setup = &source.setup;
    let mut files: Vec<&Arc<LiveFile>> = source.data_files().collect();
    files.retain(|file| !history.left_alone.contains(&hash_path_text(&file.path)));
    if let Some(filter) = &setup.filter {
        files.retain(|file| filter.may_match(file.spec_id, &file.partition));
    }
    if let Some(idle_for) = setup.settings.partition_idle_for {
        let cutoff_ms = DateTime::<Utc>::from(started - idle_for).timestamp_millis();
        let metadata = &setup.table.metadata;
        let busy = written_since(cutoff_ms, metadata, &source.files, &setup.specs);
        files.retain(|file| !busy.contains(&setup.specs.key(file)));
    }
    files.sort_by_key(|file| file.data_sequence_number);
    files
}

/// Returns the paths of the data files that are live more than once. Readers return the rows of
/// such a file twice, but a commit cannot say which of its entries it removes.
fn repeated_paths(source: &Source) -> HashSet<&str> {
    let mut seen = HashSet::new();
    let paths = source.data_files().map(|file| file.path.as_str());
    paths.filter(|path| !seen.insert(*path)).collect()
}
