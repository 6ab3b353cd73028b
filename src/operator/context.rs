//! What reconcilers share, and the one step that turns an outcome into a status and Events.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DeleteParams, PostParams};
use kube::core::object::HasStatus;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use tokio::sync::Mutex;

use super::cache::{Cache, catch_up, named};
use super::gate::Gate;
use super::job::WorkerDefaults;
use super::metrics::Metrics;
use super::mirror::{Mirror, Watched};
use super::ownership::{ClaimIndexes, ClaimWaits, SurveyRequests};
use super::triggers::Triggers;
use crate::api::condition::{self, COMMITTED, DEGRADED, RECONCILING, ROW_TRACKING, STALLED};
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};
use crate::common::text::shorten;

/// The API server's limit for an Event's note.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_CONFLICTS: u32 = 5;

/// One of our kinds.
pub trait Managed:
    Watched + Serialize + HasStatus<Status: Clone + Default + PartialEq + Send>
{
    fn mirror(cache: &Cache) -> &Mirror<Self>;
    fn conditions(&self) -> &[Condition];
    fn observe(status: &mut Self::Status, generation: Option<i64>);
}

macro_rules! managed {
    ($($kind:ty => $store:ident),*) => {$(
        impl Managed for $kind {
            fn mirror(cache: &Cache) -> &Mirror<Self> {
                &cache.$store
            }

            fn conditions(&self) -> &[Condition] {
                self.status.as_ref().map_or(&[], |status| &status.conditions)
            }

            fn observe(status: &mut Self::Status, generation: Option<i64>) {
                status.observed_generation = generation;
            }
        }
    )*};
}
managed!(Catalog => catalogs, Table => tables, MaintenancePolicy => policies, MaintenanceRun => runs);

pub struct Context {
    client: Client,
    reporter: Reporter,
    recorder: Recorder,
    pub gate: Gate,
    pub metrics: Arc<Metrics>,
    pub cache: Cache,
    pub worker: WorkerDefaults,
    pub triggers: Triggers,
    pub claim_indexes: ClaimIndexes,
    pub survey_requests: SurveyRequests,
    pub claim_waits: ClaimWaits,
    /// Held from deciding that a Table is free until the cache shows it taken.
    pub admission: Mutex<()>,
}

impl Context {
    pub fn new(
        client: Client,
        cache: Cache,
        gate: Gate,
        triggers: Triggers,
        metrics: Arc<Metrics>,
        worker: WorkerDefaults,
        identity: String,
    ) -> Self {
        let reporter = Reporter {
            controller: "lakewarden.io/operator".to_owned(),
            instance: Some(identity),
        };
        let recorder = Recorder::new(client.clone(), reporter.clone());
        Self {
            reporter,
            recorder,
            gate,
            metrics,
            client,
            cache,
            worker,
            triggers,
            claim_indexes: ClaimIndexes::default(),
            survey_requests: SurveyRequests::default(),
            claim_waits: ClaimWaits::default(),
            admission: Mutex::default(),
        }
    }

    /// The API for `K` in the namespace of `near`.
    pub fn api<K: Watched>(&self, near: &impl Resource) -> Api<K> {
        Api::namespaced(
            self.client.clone(),
            near.meta().namespace.as_deref().unwrap_or_default(),
        )
    }

    /// Writes only a change, and only over the version that it was worked out from.
    pub async fn write_status<K: Managed>(
        &self,
        object: &K,
        mut status: K::Status,
    ) -> kube::Result<K> {
        K::observe(&mut status, object.meta().generation);
        if object.status() == Some(&status) {
            return Ok(object.clone());
        }
        let (name, mut changed) = (object.name_any(), object.clone());
        *changed.status_mut() = Some(status);
        let written = self
            .api::<K>(object)
            .replace_status(&name, &PostParams::default(), &changed)
            .await?;
        self.announce_changes(object, &written).await;
        if written.resource_version() != object.resource_version() {
            let cached = || named(K::mirror(&self.cache), object, &name);
            catch_up(|| {
                cached().is_none_or(|cached| cached.resource_version() != object.resource_version())
            })
            .await;
        }
        Ok(written)
    }

    /// For a pass over many objects, which one conflict must not start again. One that is gone, or has been edited
    /// since, is left alone.
    pub async fn change_status<K: Managed>(
        &self,
        object: &K,
        change: impl Fn(&mut K::Status),
    ) -> kube::Result<()> {
        let (mut latest, mut conflicts) = (Some(object.clone()), 0);
        while let Some(current) = latest.take() {
            let mut status = current.status().cloned().unwrap_or_default();
            change(&mut status);
            match self.write_status(&current, status).await {
                Err(kube::Error::Api(status))
                    if status.is_conflict() && conflicts < MAX_CONFLICTS =>
                {
                    conflicts += 1
                }
                Err(kube::Error::Api(status)) if status.is_not_found() => break,
                written => return written.map(drop),
            }
            latest = self.api::<K>(object).get_opt(&object.name_any()).await?;
            latest.take_if(|latest| {
                (latest.uid(), latest.meta().generation) != (object.uid(), object.meta().generation)
            });
        }
        Ok(())
    }

    /// Asks the API server whether `object` is still its latest version. Starting work on a stale one could repeat it.
    pub async fn is_fresh<K: Managed>(&self, object: &K) -> kube::Result<bool> {
        let latest = self
            .api::<K>(object)
            .get_metadata_opt(&object.name_any())
            .await?;
        Ok(latest.is_some_and(|latest| latest.resource_version() == object.resource_version()))
    }

    /// With its dependents. One that is already gone is no error.
    pub async fn delete<K: Watched>(&self, near: &impl Resource, name: &str) -> kube::Result<()> {
        match self
            .api::<K>(near)
            .delete(name, &DeleteParams::background())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    async fn announce_changes<K: Managed>(&self, before: &K, after: &K) {
        for new in after
            .conditions()
            .iter()
            .filter(|new| ![RECONCILING, STALLED].contains(&new.type_.as_str()))
        {
            let old = condition::find(before.conditions(), &new.type_);
            if old.is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
                let is_bad = match new.type_.as_str() {
                    DEGRADED => new.status == "True",
                    COMMITTED => new.status != "True",
                    ROW_TRACKING => false,
                    _ => new.status == "False",
                };
                let kind = if is_bad {
                    EventType::Warning
                } else {
                    EventType::Normal
                };
                // A recorder remembers its Events to fold repeats, and scans them all for each new one.
                let forgetful = Recorder::new(self.client.clone(), self.reporter.clone());
                let note = format!("{}={}: {}", new.type_, new.status, new.message);
                publish(&forgetful, after, kind, &new.reason, &note).await;
            }
        }
    }

    pub async fn announce<K: Managed>(
        &self,
        object: &K,
        kind: EventType,
        reason: &str,
        note: &str,
    ) {
        publish(&self.recorder, object, kind, reason, note).await;
    }
}

async fn publish<K: Managed>(
    recorder: &Recorder,
    object: &K,
    kind: EventType,
    reason: &str,
    note: &str,
) {
    let (namespace, name) = (object.namespace(), object.name_any());
    tracing::info!(kind = %K::kind(&()), namespace, name, reason, "{note}");
    let note = Some(shorten(note, MAX_NOTE_BYTES));
    let event = Event {
        type_: kind,
        reason: reason.to_owned(),
        note,
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    if let Err(error) = recorder.publish(&event, &object.object_ref(&())).await {
        tracing::warn!(namespace, name, %error, "cannot record an Event");
    }
}
