//! The promise about commit status: what a run reports, or stores in an intent, is true and stays true.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::world::{Side, World};
use crate::api::UnsettledCommit;
use crate::api::commit::{CommitNews, CommitState};
use crate::common::digest;
use crate::iceberg::change::COMMIT_MARKER;

/// One request, as its intent describes it.
struct Sent {
    /// What a version that it made is known by.
    sign: String,
    base: String,
    side: Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Which {
    Sequence(u64),
    /// Of those to the source, and to the replica, as far as each is included.
    Last([bool; 2]),
}

fn intent(file: &str, content: &[u8]) -> Option<Value> {
    let is_intent = file.contains("/_lakewarden/commits/") && file.ends_with(".json");
    is_intent
        .then(|| serde_json::from_slice::<Value>(content).unwrap())
        .filter(|intent| !intent["request"].is_null())
}

#[derive(Default)]
pub struct Commits {
    /// By run, and then by sequence.
    runs: BTreeMap<String, BTreeMap<u64, Sent>>,
    /// For each side, since a run numbers its attempts on each from 1.
    landed: [HashSet<String>; 2],
    excused: [HashSet<String>; 2],
    /// The sequence of each run's latest intent, whether or not that reached the store.
    attempted: BTreeMap<String, u64>,
    /// A run, one of its requests, and whether that is said to have landed.
    claims: BTreeSet<(String, Which, bool)>,
}

impl Commits {
    pub fn observe_attempt(&mut self, file: &str, content: &[u8]) {
        if let Some(intent) = intent(file, content) {
            let latest = self
                .attempted
                .entry(intent["id"].as_str().unwrap().to_owned())
                .or_default();
            *latest = intent["sequence"].as_u64().unwrap().max(*latest);
        }
    }

    pub fn observe(&mut self, file: &str, content: &[u8]) {
        let Some(intent) = intent(file, content) else {
            return;
        };
        let (id, request) = (intent["id"].as_str().unwrap(), &intent["request"]);
        let sign = match request["type"].as_str() {
            Some("update") => format!("{id}.{}", intent["attempt"]),
            Some("nextVersion") => request["sha256"].as_str().unwrap().to_owned(),
            Some("deltaVersion") => request["file"]["sha256"].as_str().unwrap().to_owned(),
            _ => request["file"].as_str().unwrap().to_owned(),
        };
        let side = if file.starts_with(Side::Source.bucket()) {
            Side::Source
        } else {
            Side::Replica
        };
        let (sequence, base) = (
            intent["sequence"].as_u64().unwrap(),
            intent["base"].as_str().unwrap().to_owned(),
        );
        self.runs
            .entry(id.to_owned())
            .or_default()
            .insert(sequence, Sent { sign, base, side });
        self.claim(
            id,
            Which::Sequence(sequence),
            serde_json::from_value(intent["state"].clone()).unwrap(),
        );
    }

    pub fn landed(&mut self, side: Side, file: &str, content: &[u8], metadata: &Value) {
        self.landed[side as usize].extend([file.to_owned(), digest::sha256(content)]);
        self.landed[side as usize].extend(
            metadata["properties"][COMMIT_MARKER]
                .as_str()
                .map(str::to_owned),
        );
    }

    /// Returns the base of the REST request with this commit marker. Its intent must be stored.
    pub fn base_of(&self, side: Side, marker: &str) -> &str {
        let mut requests = self.runs.values().flat_map(BTreeMap::values);
        let request = requests.find(|request| request.side == side && request.sign == marker);
        &request.unwrap().base
    }

    /// The run whose request wrote this metadata file of the source. If two wrote the same bytes, it is either.
    pub fn author(&self, file: &str, content: &[u8]) -> Option<&str> {
        let signs = [file.to_owned(), digest::sha256(content)];
        let has_written = |sent: &Sent| sent.side == Side::Source && signs.contains(&sent.sign);
        self.runs
            .iter()
            .find(|(_, requests)| requests.values().any(has_written))
            .map(|(id, _)| id.as_str())
    }

    /// Lets a request land that may have been reported as failed. Says whether it had not landed before.
    pub fn excuse(&mut self, side: Side, sign: &str) -> bool {
        !self.landed[side as usize].contains(sign)
            && self.excused[side as usize].insert(sign.to_owned())
    }

    fn claim(&mut self, id: &str, which: Which, state: CommitState) {
        if matches!(state, CommitState::Succeeded | CommitState::Failed) {
            self.claims
                .insert((id.to_owned(), which, state == CommitState::Succeeded));
        }
    }

    fn sent_by(&self, id: &str) -> impl DoubleEndedIterator<Item = (&u64, &Sent)> {
        self.runs.get(id).into_iter().flatten()
    }

    pub fn check(&self) -> Result<(), String> {
        for (id, which, is_said_to_have_landed) in &self.claims {
            let sent = self.sent_by(id).rfind(|(sequence, sent)| match which {
                Which::Sequence(wanted) => wanted == *sequence,
                Which::Last(sides) => sides[sent.side as usize],
            });
            let has_landed =
                sent.is_some_and(|(_, sent)| self.landed[sent.side as usize].contains(&sent.sign));
            // Two copies of one version write the same bytes, and then nothing tells whose request it was.
            let has_twin = || {
                let all = self.runs.values().flat_map(BTreeMap::values);
                all.filter(|other| {
                    sent.is_some_and(|(_, sent)| sent.sign == other.sign && sent.side == other.side)
                })
                .count()
                    > 1
            };
            let is_excused =
                sent.is_some_and(|(_, sent)| self.excused[sent.side as usize].contains(&sent.sign));
            if has_landed != *is_said_to_have_landed && !(has_landed && (is_excused || has_twin()))
            {
                return Err(format!(
                    "the status of {id} ({which:?}) is false: landed is {has_landed}"
                ));
            }
        }
        Ok(())
    }
}

impl World {
    /// News of a run that was neither `teller` nor `asked` about concerns the intent that was found, and is stored there.
    pub fn check_news(&mut self, news: &CommitNews, teller: &str, asked: Option<&UnsettledCommit>) {
        self.count(&format!("status: {:?}", news.state));
        if news.id == teller {
            self.commits.claim(
                teller,
                Which::Sequence(self.commits.attempted[teller]),
                news.state,
            );
        } else if let Some(asked) = asked {
            self.commits.claim(
                &news.id,
                Which::Last([!asked.only_replicas, !asked.replicas.is_empty()]),
                news.state,
            );
        }
        self.require(self.commits.check());
        let has_lost_history = |(_, sent): (_, &Sent)| {
            let mut since = self
                .table(sent.side)
                .versions
                .iter()
                .skip_while(|file| **file != sent.base);
            sent.base.is_empty() || since.any(|file| !self.objects.contains_key(file))
        };
        if news.state == CommitState::Unprovable
            && !self.commits.sent_by(&news.id).any(has_lost_history)
        {
            self.require(Err(format!(
                "{} is said to be unprovable, but the history is whole",
                news.id
            )));
        }
    }
}
