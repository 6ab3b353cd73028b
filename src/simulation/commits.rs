//! The invariant for commit status: if the product says that a commit has succeeded or failed,
//! that is true and stays true.
//!
//! The tracker learns which requests a run has made from the intents that the run stores. It
//! learns their statuses from those intents and from the runs' summaries. It compares each status
//! with the commits that have really landed, and does so again after every later commit, because a
//! request that was reported as failed must not land afterwards.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::world::{CheckResult, Side, World};
use crate::api::UnsettledCommit;
use crate::api::commit::{CommitState, CommitUpdate};
use crate::common::digest;
use crate::iceberg::change::COMMIT_MARKER;

/// One commit request, as its intent describes it.
struct CommitRequest {
    /// Identifies the version that the request creates. Depending on the protocol, it is the
    /// location of the new file, the SHA-256 of that file, or the commit id in the properties.
    fingerprint: String,
    /// The file of the version that the request is based on. It is empty for a new table.
    base: String,
    side: Side,
}

/// Selects one of a run's requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RequestSelector {
    /// The request with this sequence number.
    Sequence(u64),
    /// The run's last request to any of the included tables.
    Last {
        includes_source: bool,
        includes_replica: bool,
    },
}

/// The product's statement that a request has succeeded or failed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReportedStatus {
    run_id: String,
    selector: RequestSelector,
    has_succeeded: bool,
}

/// Parses a file if it is an intent with a request. An intent without one only fences a run.
fn parse_intent(file: &str, content: &[u8]) -> Option<Value> {
    if !file.contains("/_lakewarden/commits/") || !file.ends_with(".json") {
        return None;
    }
    let intent: Value = serde_json::from_slice(content).unwrap();
    if intent["request"].is_null() {
        return None;
    }
    Some(intent)
}

#[derive(Default)]
pub struct CommitTracker {
    /// The requests of the stored intents, by run id and then by sequence number.
    requests: BTreeMap<String, BTreeMap<u64, CommitRequest>>,
    /// The fingerprints of all committed versions. They are indexed by [`Side`], because a run
    /// numbers its attempts on each table from 1, and so may use one commit id on both.
    landed: [HashSet<String>; 2],
    /// The fingerprints that may land although their requests were reported as failed.
    exempt: [HashSet<String>; 2],
    /// The highest sequence number of any intent that each run has tried to store.
    latest_sequences: BTreeMap<String, u64>,
    reported_statuses: BTreeSet<ReportedStatus>,
}

impl CommitTracker {
    /// Records that a worker has sent an intent to the store, whether or not it will arrive. Other
    /// files are ignored.
    pub fn record_sent_intent(&mut self, file: &str, content: &[u8]) {
        let Some(intent) = parse_intent(file, content) else {
            return;
        };
        let run_id = intent["id"].as_str().unwrap();
        let sequence = intent["sequence"].as_u64().unwrap();
        let latest = self.latest_sequences.entry(run_id.to_owned()).or_default();
        *latest = sequence.max(*latest);
    }

    /// Records the request and the status of an intent that the store has written. Other files are
    /// ignored.
    pub fn record_stored_intent(&mut self, file: &str, content: &[u8]) {
        let Some(intent) = parse_intent(file, content) else {
            return;
        };
        let run_id = intent["id"].as_str().unwrap();
        let sequence = intent["sequence"].as_u64().unwrap();
        let request = &intent["request"];
        let fingerprint = match request["type"].as_str() {
            Some("update") => format!("{run_id}.{}", intent["attempt"]),
            Some("nextVersion") => request["sha256"].as_str().unwrap().to_owned(),
            Some("deltaVersion") => request["file"]["sha256"].as_str().unwrap().to_owned(),
            _ => request["file"].as_str().unwrap().to_owned(),
        };
        let side = if file.starts_with(Side::Source.bucket()) {
            Side::Source
        } else {
            Side::Replica
        };
        let request = CommitRequest {
            fingerprint,
            base: intent["base"].as_str().unwrap().to_owned(),
            side,
        };
        let requests = self.requests.entry(run_id.to_owned()).or_default();
        requests.insert(sequence, request);
        let state = serde_json::from_value(intent["state"].clone()).unwrap();
        self.record_status(run_id, RequestSelector::Sequence(sequence), state);
    }

    /// Records a committed version under every fingerprint that a request could use for it.
    pub fn record_landed(&mut self, side: Side, file: &str, content: &[u8], metadata: &Value) {
        let landed = &mut self.landed[side as usize];
        landed.insert(file.to_owned());
        landed.insert(digest::sha256(content));
        if let Some(commit_id) = metadata["properties"][COMMIT_MARKER].as_str() {
            landed.insert(commit_id.to_owned());
        }
    }

    pub fn has_landed(&self, side: Side, fingerprint: &str) -> bool {
        self.landed[side as usize].contains(fingerprint)
    }

    /// Returns the base of the REST request with this commit id. Its intent must have been stored.
    pub fn base_of(&self, side: Side, commit_id: &str) -> &str {
        let mut requests = self.requests.values().flat_map(BTreeMap::values);
        let request =
            requests.find(|request| request.side == side && request.fingerprint == commit_id);
        &request.unwrap().base
    }

    /// Returns the id of the run whose request wrote this metadata file of the source. If several
    /// runs wrote identical files, it returns any one of them.
    pub fn run_that_wrote(&self, file: &str, content: &[u8]) -> Option<&str> {
        let fingerprints = [file.to_owned(), digest::sha256(content)];
        let wrote_file = |request: &CommitRequest| {
            request.side == Side::Source && fingerprints.contains(&request.fingerprint)
        };
        self.requests
            .iter()
            .find(|(_, requests)| requests.values().any(wrote_file))
            .map(|(run_id, _)| run_id.as_str())
    }

    /// Allows a version to land even if its request is reported as failed. A version that has
    /// already landed is not exempted.
    pub fn exempt(&mut self, side: Side, fingerprint: &str) {
        if !self.has_landed(side, fingerprint) {
            self.exempt[side as usize].insert(fingerprint.to_owned());
        }
    }

    /// Records a status if it is definite. An unknown status cannot be false.
    fn record_status(&mut self, run_id: &str, selector: RequestSelector, state: CommitState) {
        if matches!(state, CommitState::Succeeded | CommitState::Failed) {
            self.reported_statuses.insert(ReportedStatus {
                run_id: run_id.to_owned(),
                selector,
                has_succeeded: state == CommitState::Succeeded,
            });
        }
    }

    fn requests_of(&self, run_id: &str) -> impl DoubleEndedIterator<Item = &CommitRequest> {
        let requests = self.requests.get(run_id);
        requests.into_iter().flat_map(BTreeMap::values)
    }

    fn find_request(&self, run_id: &str, selector: RequestSelector) -> Option<&CommitRequest> {
        match selector {
            RequestSelector::Sequence(sequence) => self.requests.get(run_id)?.get(&sequence),
            RequestSelector::Last {
                includes_source,
                includes_replica,
            } => self
                .requests_of(run_id)
                .rfind(|request| match request.side {
                    Side::Source => includes_source,
                    Side::Replica => includes_replica,
                }),
        }
    }

    /// Returns whether a request may be reported as failed although its version has landed.
    ///
    /// Apart from the exempt versions, that is so if another request has the same fingerprint. Two
    /// copies of one source version write identical files, so either of them may have landed.
    fn may_be_reported_as_failed(&self, request: &CommitRequest) -> bool {
        if self.exempt[request.side as usize].contains(&request.fingerprint) {
            return true;
        }
        let identical_requests = self
            .requests
            .values()
            .flat_map(BTreeMap::values)
            .filter(|other| other.fingerprint == request.fingerprint && other.side == request.side);
        identical_requests.count() > 1
    }

    /// Checks every status that has been reported so far against the versions that have landed.
    pub fn check_reported_statuses(&self) -> CheckResult {
        for status in &self.reported_statuses {
            let run_id = &status.run_id;
            let selector = status.selector;
            let landed_request = self
                .find_request(run_id, selector)
                .filter(|request| self.has_landed(request.side, &request.fingerprint));
            match landed_request {
                None if status.has_succeeded => {
                    return Err(format!(
                        "The commit of the run {run_id} ({selector:?}) was reported as \
                         succeeded, but it has not landed."
                    ));
                }
                Some(request)
                    if !status.has_succeeded && !self.may_be_reported_as_failed(request) =>
                {
                    return Err(format!(
                        "The commit of the run {run_id} ({selector:?}) was reported as failed, \
                         but it has landed."
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl World {
    /// Records and checks a commit status from the summary of the run `reporting_run_id`.
    ///
    /// The status can be that of the run's own commit, or that of an `unsettled` commit which the
    /// run was given. It can also be that of a commit whose intent the run has found in the store.
    /// The run then writes the status into that intent, so it is recorded from there.
    pub fn check_commit_status(
        &mut self,
        status: &CommitUpdate,
        reporting_run_id: &str,
        unsettled: Option<&UnsettledCommit>,
    ) {
        let run_id = status.id.as_str();
        self.count(&format!("commit status: {:?}", status.state));
        if run_id == reporting_run_id {
            let selector = RequestSelector::Sequence(self.commits.latest_sequences[run_id]);
            self.commits.record_status(run_id, selector, status.state);
        } else if let Some(unsettled) = unsettled {
            let selector = RequestSelector::Last {
                includes_source: !unsettled.only_replicas,
                includes_replica: !unsettled.replicas.is_empty(),
            };
            self.commits.record_status(run_id, selector, status.state);
        }
        self.record_check(self.commits.check_reported_statuses());
        if status.state == CommitState::Unprovable {
            self.record_check(self.check_commit_is_unprovable(run_id));
        }
    }

    /// Checks that the evidence for one of the run's requests is really incomplete: either the
    /// request has no base version, or the file of its base or of a later version is deleted.
    fn check_commit_is_unprovable(&self, run_id: &str) -> CheckResult {
        let has_incomplete_history = |request: &CommitRequest| {
            let mut files_since_base = self
                .table(request.side)
                .version_files
                .iter()
                .skip_while(|file| **file != request.base);
            request.base.is_empty() || files_since_base.any(|file| !self.exists(file))
        };
        if self.commits.requests_of(run_id).any(has_incomplete_history) {
            return Ok(());
        }
        Err(format!(
            "The commit of the run {run_id} was reported as unprovable, but the table's history \
             is complete."
        ))
    }
}
