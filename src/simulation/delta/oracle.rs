//! The promises about a Delta table, its row ids and its replica.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{History, PROMISED_MS, State, files_of, lines, log_entry, log_file};
use crate::simulation::oracle::{OVERDUE, name};
use crate::simulation::world::{Actor, Side, World};

impl History {
    fn head(&self, side: Side) -> Option<usize> {
        if side == Side::Source {
            self.states.len().checked_sub(1)
        } else {
            self.replica
        }
    }

    fn check_ids(&mut self, before: &State, now: &State) -> Result<(), String> {
        if now.mark < before.mark {
            return Err("the high-water mark fell".to_owned());
        }
        for (path, add) in &now.live {
            let Some(first) = add["baseRowId"]
                .as_i64()
                .filter(|_| add["defaultRowCommitVersion"].is_i64())
            else {
                if now.is_enabled() {
                    return Err(format!("row tracking is enabled, and {path} has no ids"));
                }
                continue;
            };
            let last = first
                + lines(add["stats"].as_str().unwrap().as_bytes())[0]["numRecords"]
                    .as_i64()
                    .unwrap()
                - 1;
            let mut overlapping = self
                .given
                .iter()
                .filter(|((from, to), _)| *from <= last && first <= *to);
            let old = before
                .live
                .get(path)
                .and_then(|old| old["baseRowId"].as_i64());
            if Some(last) > now.mark
                || overlapping.any(|(_, other)| other != path)
                || old.is_some_and(|old| old != first)
            {
                return Err(format!(
                    "the ids {first} to {last} of {path} are above the mark, given twice, or changed"
                ));
            }
            self.given.insert((first, last), path.clone());
        }
        Ok(())
    }
}

impl World {
    fn history(&self) -> &History {
        self.delta.as_ref().unwrap()
    }

    pub fn note_delta_put(&mut self, side: Side, file: &str, actor: Actor) {
        let Some((version, is_commit)) = log_entry(file) else {
            return;
        };
        let (content, history, now) = (
            self.content(file).unwrap(),
            self.delta.as_mut().unwrap(),
            self.clock.millis(),
        );
        let is_new = Some(version) > history.head(side);
        let outcome = match side {
            // A late request can create a version that has been cleaned away, and is then no commit.
            Side::Source if !is_new => return,
            Side::Source if version > history.states.len() => {
                Err(format!("{file} leaves a gap in the log"))
            }
            Side::Source => {
                let (before, commit) = (
                    history.states.last().cloned().unwrap_or_default(),
                    lines(&content),
                );
                let state = before.after(&commit, now);
                let rows = |state: &State| Vec::from_iter(state.live.values().flat_map(files_of));
                let outcome = match actor == Actor::Maintainer && rows(&before) != rows(&state) {
                    true => Err(format!("{file} changes the table's rows")),
                    false => history.check_ids(&before, &state),
                };
                history.commits.push(commit);
                history.states.push(state);
                outcome
            }
            Side::Replica => {
                history.replica = history.replica.max(Some(version));
                let moved = Value::from(history.commits[version].clone())
                    .to_string()
                    .replace(Side::Source.bucket(), side.bucket());
                let is_true =
                    !is_commit || lines(moved.as_bytes())[0] == Value::from(lines(&content));
                is_true
                    .then_some(())
                    .ok_or_else(|| format!("{file} is not the source's commit"))
            }
        };
        self.require(outcome);
        if file.ends_with(".parquet") {
            self.count("checkpoints of our own");
        }
        if is_new {
            self.note_version(side, file, actor);
        } else if is_commit {
            // Another copy has filled it in as history, which says nothing of the request that had the same bytes.
            self.commits
                .excuse(side, &crate::common::digest::sha256(&content));
        }
        self.commits.landed(side, file, &content, &Value::Null);
        self.require(self.commits.check());
    }

    /// The files of the current version, and those that it has promised to keep.
    fn needs(&self, side: Side) -> [BTreeSet<String>; 2] {
        let Some(state) = self
            .history()
            .head(side)
            .map(|head| &self.history().states[head])
        else {
            return Default::default();
        };
        let retained = state
            .released
            .iter()
            .filter(|(_, time)| **time + PROMISED_MS > self.clock.millis());
        let placed = |file: &str| format!("{}/{file}", side.root());
        [
            state
                .live
                .values()
                .flat_map(files_of)
                .map(|file| placed(&file))
                .collect(),
            retained.map(|(file, _)| placed(file)).collect(),
        ]
    }

    /// The data files of the current version, each with the file of its deletion vector.
    pub fn live_delta_files(&self, side: Side) -> BTreeMap<String, Option<String>> {
        let state = self
            .history()
            .head(side)
            .map(|head| &self.history().states[head]);
        let placed = |add: &Value| {
            let mut files = files_of(add).map(|file| format!("{}/{file}", side.root()));
            (files.next().unwrap(), files.next())
        };
        state
            .into_iter()
            .flat_map(|state| state.live.values())
            .map(placed)
            .collect()
    }

    fn check_log(&self, side: Side) -> Result<(), String> {
        let Some(head) = self.history().head(side) else {
            return Ok(());
        };
        let entries = self
            .files_under(&format!("{}/_delta_log", side.root()))
            .filter_map(|file| log_entry(file));
        let start = entries
            .filter(|(_, is_commit)| !is_commit)
            .map(|(version, _)| version + 1)
            .max()
            .unwrap_or(0);
        let lacking = (start..=head)
            .find(|version| !self.objects.contains_key(&log_file(side, *version, "json")));
        lacking.map_or(Ok(()), |version| {
            Err(format!(
                "the log of the {side:?} lacks the version {version}"
            ))
        })
    }

    pub fn check_delta_change_of(&self, side: Side, changed: &str) -> Result<(), String> {
        let [live, retained] = self.needs(side);
        // A replica never had what its source had lost before the copy.
        let retained = retained.iter().filter(|file| {
            side == Side::Source || (*file == changed && !self.objects.contains_key(*file))
        });
        for file in live.iter().chain(retained) {
            let is_whole = match self.content(file) {
                Some(content) => content == name(file),
                None => side == Side::Source && file.contains(OVERDUE) && self.is_in_trash(file),
            };
            if !is_whole {
                return Err(format!(
                    "the {side:?} needs {file}, but it is not there or is wrong"
                ));
            }
        }
        self.check_log(side)
    }

    pub fn delta_reach(&self, side: Side) -> BTreeSet<String> {
        let log = self
            .files_under(&format!("{}/_delta_log", side.root()))
            .cloned();
        self.needs(side).into_iter().flatten().chain(log).collect()
    }

    pub fn check_delta_has_caught_up(&self) -> Result<(), String> {
        let history = self.history();
        match history.states.last().unwrap() {
            state if !state.is_enabled() => Err("row tracking was never enabled".to_owned()),
            _ if history.replica != history.head(Side::Source) => {
                Err("the replica differs from its source".to_owned())
            }
            _ => Ok(()),
        }
    }
}
