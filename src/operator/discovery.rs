//! Makes and removes the Tables that a Catalog discovers. Removing a Table deletes no data.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};

use super::cache::{is_owned_by, named};
use super::context::Context;
use super::table::{CONCURRENT_WRITES, record_survey};
use crate::api::condition::{self, READY, Verdict};
use crate::api::discovery::Declared;
use crate::api::protocol::DiscoveredTable;
use crate::api::{Catalog, Failure, Reason, Table};
use crate::common::digest;

const FIELD_MANAGER: &str = "lakewarden";
/// Tells when a label has been taken out of `spec.discovery.labels`.
const LABELS_ANNOTATION: &str = "lakewarden.io/discovery-labels";

pub struct Discoverer<'a> {
    pub catalog: &'a Catalog,
    pub context: &'a Context,
}

impl Discoverer<'_> {
    /// What the declared Tables stand for, and the discovered ones.
    fn tables(&self) -> (Declared, Vec<Arc<Table>>) {
        let (mut declared, mut discovered) = (Declared::default(), Vec::new());
        for table in self.context.cache.tables_of(self.catalog) {
            match is_owned_by(table.as_ref(), self.catalog) {
                true => discovered.push(table),
                false => declared.add(
                    &table.spec,
                    table.status.as_ref().map(|status| &status.facts),
                ),
            }
        }
        (declared, discovered)
    }

    pub async fn remove_twins(&self) -> kube::Result<()> {
        let (declared, discovered) = self.tables();
        for table in discovered {
            let facts = table.status.as_ref().map(|status| &status.facts);
            if declared.has_twin(table.spec.identifier.as_deref().unwrap_or_default(), facts) {
                self.remove(&table).await?;
            }
        }
        Ok(())
    }

    /// A Table stays for as long as it has a run or a commit to answer for.
    async fn remove(&self, table: &Table) -> kube::Result<()> {
        let name = table.name_any();
        let is_running = self
            .context
            .cache
            .runs_on(table, &name)
            .iter()
            .any(|run| run.is_started());
        if is_running
            || table.open_commits().next().is_some()
            || table.metadata.deletion_timestamp.is_some()
        {
            return Ok(());
        }
        self.context.delete::<Table>(table, &name).await
    }

    /// Returns why a Table could not be made, if one could not. The others are made all the same.
    pub async fn take_in(&self, found: &[DiscoveredTable]) -> kube::Result<Option<Failure>> {
        let (declared, _) = self.tables();
        let wanted = found
            .iter()
            .filter(|line| !declared.has_twin(&line.table.identifier, line.found.as_ref().ok()));
        let writes: Vec<_> = wanted.collect();
        let outcomes = stream::iter(0..writes.len()).map(|index| self.keep(writes[index]));
        outcomes
            .buffered(CONCURRENT_WRITES)
            .try_fold(None, async |first, refusal| Ok(first.or(refusal)))
            .await
    }

    async fn keep(&self, line: &DiscoveredTable) -> kube::Result<Option<Failure>> {
        let mut wanted = line.table.table(self.catalog);
        let labels = digest::sha256_of_parts(
            &wanted
                .labels()
                .keys()
                .map(String::as_str)
                .collect::<Vec<_>>(),
        );
        wanted
            .annotations_mut()
            .insert(LABELS_ANNOTATION.to_owned(), labels[..16].to_owned());
        let name = wanted.name_any();
        let refused = |why: &str| {
            let identifier = &line.table.identifier;
            Ok(Some(Failure::new(
                Reason::TableRejected,
                format!("The Table {name} for {identifier} was not made: {why}."),
            )))
        };
        let table = match named(&self.context.cache.tables, self.catalog, &name) {
            Some(other) if !is_owned_by(other.as_ref(), self.catalog) => {
                return refused(
                    "a Table that this Catalog does not own has that name. Rename or delete it",
                );
            }
            Some(known) if is_up_to_date(&known, &wanted) => known,
            _ => {
                let (api, ours) = (
                    self.context.api::<Table>(self.catalog),
                    PatchParams::apply(FIELD_MANAGER).force(),
                );
                match api.patch(&name, &ours, &Patch::Apply(&wanted)).await {
                    Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                        return refused(&status.message);
                    }
                    applied => Arc::new(applied?),
                }
            }
        };
        record_survey(self.context, &table, &line.found).await?;
        Ok(None)
    }

    /// `found` must be a whole listing. `survey` names it, so that reading one twice does not count as two.
    pub async fn let_go(&self, found: &[DiscoveredTable], survey: &str) -> kube::Result<()> {
        let listed: HashSet<&str> = found
            .iter()
            .map(|line| line.table.identifier.as_str())
            .collect();
        let (_, mut missing) = self.tables();
        missing
            .retain(|table| !listed.contains(table.spec.identifier.as_deref().unwrap_or_default()));
        let outcomes =
            stream::iter(0..missing.len()).map(|index| self.miss(&missing[index], survey));
        outcomes
            .buffer_unordered(CONCURRENT_WRITES)
            .try_collect()
            .await
    }

    async fn miss(&self, table: &Table, survey: &str) -> kube::Result<()> {
        match table
            .status
            .as_ref()
            .and_then(|status| status.missed_by_survey.as_deref())
        {
            Some(first) if first == survey => Ok(()),
            Some(_) => self.remove(table).await,
            None => {
                self.context
                    .change_status(table, |status| {
                        status.missed_by_survey = Some(survey.to_owned());
                        condition::set_summary(
                            &mut status.conditions,
                            READY,
                            &missing(),
                            table.metadata.generation,
                        );
                    })
                    .await
            }
        }
    }
}

/// Labels that others have added are theirs to keep.
fn is_up_to_date(known: &Table, wanted: &Table) -> bool {
    known.spec == wanted.spec
        && known.annotations().get(LABELS_ANNOTATION) == wanted.annotations().get(LABELS_ANNOTATION)
        && wanted
            .labels()
            .iter()
            .all(|(key, value)| known.labels().get(key) == Some(value))
}

pub fn missing() -> Verdict {
    let message = "The Catalog no longer discovers this table. It gets no runs, and this Table goes if the next survey agrees.";
    Verdict::no(Reason::TableNotFound, message)
}
