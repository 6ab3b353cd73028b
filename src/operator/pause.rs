//! Carries the pause to workers, which have no API token: the kubelet shows each its pod's annotation as a file.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::EventType;

use super::context::Context;
use super::diagnosis;
use crate::api::names::{PAUSE_CONFIG_MAP, PAUSED_ANNOTATION};
use crate::api::{MaintenanceRun, Reason};

pub async fn tell(pod: &Pod, run: &MaintenanceRun, context: &Context) -> kube::Result<()> {
    let knows = pod
        .annotations()
        .get(PAUSED_ANNOTATION)
        .is_some_and(|value| !value.is_empty());
    if !context.cache.is_paused() || knows || diagnosis::worker_has_ended(pod) {
        return Ok(());
    }
    let patch =
        Patch::Merge(serde_json::json!({"metadata": {"annotations": {PAUSED_ANNOTATION: "true"}}}));
    match context
        .api::<Pod>(pod)
        .patch_metadata(&pod.name_any(), &PatchParams::default(), &patch)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(()),
        patched => patched?,
    };
    let note = format!(
        "The ConfigMap {PAUSE_CONFIG_MAP} exists, so the worker has been told to delete no more."
    );
    context
        .announce(
            run,
            EventType::Warning,
            &Reason::DeletionPaused.to_string(),
            &note,
        )
        .await;
    Ok(())
}
