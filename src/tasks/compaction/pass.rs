//! Plans one pass: selects the candidates of a version, and has the planner group them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use uuid::Uuid;

use super::planner::{self, Budget};
use super::source::{DataGroup, Source};
use super::tally::Tally;
use crate::common::Error;
use crate::common::location::hash_path_text;
use crate::data::resources::compute;
use crate::tasks::context::ReadContext;

const LISTED_TWICE: &str = "the snapshot lists it more than once";

pub struct Pass<S: Source> {
    pub source: Arc<S>,
    pub groups: Vec<DataGroup<S>>,
    skipped: Vec<(Arc<S::File>, &'static str)>,
}

/// What the earlier passes of the run have done.
#[derive(Default)]
struct History {
    /// The text that is in the name of every file that the run has written.
    write_id: Option<String>,
    left_alone: HashSet<u64>,
    rewritten_bytes: u64,
}

impl<S: Source> Pass<S> {
    pub async fn first(source: Arc<S>, context: &ReadContext) -> Result<Self, Error> {
        let started = context.started;
        compute(move || Self::plan(source, &History::default(), started)).await
    }

    pub async fn further(
        source: Arc<S>,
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

    fn plan(source: Arc<S>, history: &History, started: SystemTime) -> Result<Self, Error> {
        let settings = source.settings();
        let repeated = repeated_paths(&*source);
        let mut pools: BTreeMap<S::Pool, DataGroup<S>> = BTreeMap::new();
        let mut skipped = Vec::new();
        for file in source.selected_files(started) {
            let path = S::path(file);
            if history.left_alone.contains(&hash_path_text(path)) {
                continue;
            }
            let is_own = history
                .write_id
                .as_deref()
                .is_some_and(|id| path.contains(id));
            let assessment = source.assess(file, settings.rewrite_all && !is_own)?;
            if !source.rules().is_candidate(&assessment.facts) {
                continue;
            }
            if repeated.contains(path) {
                skipped.push((file.clone(), LISTED_TWICE));
            } else if let Some(reason) = assessment.obstacle {
                skipped.push((file.clone(), reason));
            } else {
                let pool = pools.entry(source.pool(file)).or_default();
                pool.push(file.clone(), assessment.facts);
            }
        }
        let budget = settings.max_bytes.map(|bytes| Budget {
            bytes: bytes.saturating_sub(history.rewritten_bytes),
            is_unused: history.rewritten_bytes == 0,
        });
        let groups = planner::plan(pools.into_values().collect(), source.rules(), budget);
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
            tally.skip(S::path(file), reason);
        }
    }
}

/// Returns the paths of the data files that are live more than once. Readers return the rows of
/// such a file twice, but a commit cannot say which of its entries it removes.
fn repeated_paths<S: Source>(source: &S) -> HashSet<&str> {
    let mut seen = HashSet::new();
    let paths = source.data_files().map(|file| S::path(file));
    paths.filter(|path| !seen.insert(*path)).collect()
}
