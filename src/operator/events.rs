//! Publishes Kubernetes Events, and writes each of them to the log.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Client, ResourceExt};

use super::managed::Managed;
use crate::api::condition::{
    self, COMMITTED, DEGRADED, HEALTHY, RECONCILING, ROW_TRACKING, STALLED,
};
use crate::common::text::shorten;

/// The API server's limit for an Event's note.
const MAX_NOTE_BYTES: usize = 1024;

/// The content of an Event of type Warning.
#[derive(Clone, Debug)]
pub struct Warning {
    pub reason: String,
    pub note: String,
}

impl Warning {
    pub fn new(reason: impl ToString, note: impl Into<String>) -> Self {
        Self {
            reason: reason.to_string(),
            note: note.into(),
        }
    }
}

pub struct EventPublisher {
    client: Client,
    reporter: Reporter,
    /// Combines repeated warnings into one series.
    warnings: Recorder,
}

impl EventPublisher {
    pub fn new(client: Client, identity: String) -> Self {
        let reporter = Reporter {
            controller: "lakewarden.io/operator".to_owned(),
            instance: Some(identity),
        };
        Self {
            warnings: Recorder::new(client.clone(), reporter.clone()),
            client,
            reporter,
        }
    }

    pub async fn warn<K: Managed>(&self, resource: &K, warning: &Warning) {
        let Warning { reason, note } = warning;
        publish(&self.warnings, resource, EventType::Warning, reason, note).await;
    }

    /// Publishes an Event for each condition whose status or reason has changed.
    pub async fn report_changes<K: Managed>(&self, before: &K, after: &K) {
        for new in after.conditions() {
            let repeats_summary = [RECONCILING, STALLED].contains(&new.type_.as_str());
            let is_unchanged = condition::find(before.conditions(), &new.type_)
                .is_some_and(|old| old.status == new.status && old.reason == new.reason);
            // A streaming table turns unhealthy and healthy again in every round.
            if repeats_summary || is_unchanged || new.type_ == HEALTHY {
                continue;
            }
            // A recorder remembers its Events, and scans all of them whenever it publishes one.
            // That is too slow for a large fleet, so each of these Events gets a new recorder.
            let recorder = Recorder::new(self.client.clone(), self.reporter.clone());
            let note = format!("{}={}: {}", new.type_, new.status, new.message);
            publish(&recorder, after, event_type(new), &new.reason, &note).await;
        }
    }
}

fn event_type(condition: &Condition) -> EventType {
    let is_problem = match condition.type_.as_str() {
        DEGRADED => condition.status == "True",
        COMMITTED => condition.status != "True",
        ROW_TRACKING => false,
        _ => condition.status == "False",
    };
    if is_problem {
        EventType::Warning
    } else {
        EventType::Normal
    }
}

async fn publish<K: Managed>(
    recorder: &Recorder,
    resource: &K,
    event_type: EventType,
    reason: &str,
    note: &str,
) {
    // The Event may be about another resource than the one that the current span names.
    let namespace = resource.namespace();
    let name = resource.name_any();
    tracing::info!(kind = %K::kind(&()), namespace, name, reason, "{note}");
    let event = Event {
        type_: event_type,
        reason: reason.to_owned(),
        note: Some(shorten(note, MAX_NOTE_BYTES)),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    if let Err(error) = recorder.publish(&event, &resource.object_ref(&())).await {
        tracing::warn!(namespace, name, %error, "An Event could not be published.");
    }
}
