//! The surveys that waiting runs have requested.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::runtime::reflector::ObjectRef;

use crate::api::Catalog;
use crate::operator::triggers::Triggers;

/// For each Catalog, the earliest time at which a survey may have ended to satisfy all waiting
/// runs. A run repeats its request in every reconcile, so a new leader loses nothing.
#[derive(Default)]
pub struct SurveyRequests(Mutex<HashMap<ObjectRef<Catalog>, Time>>);

impl SurveyRequests {
    /// Records a request, and triggers the Catalog unless an earlier request already covers it.
    pub fn add(&self, catalog: ObjectRef<Catalog>, not_before: Time, triggers: &Triggers) {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = requests.get(&catalog);
        if earlier.is_none_or(|earlier| *earlier < not_before) {
            requests.insert(catalog.clone(), not_before);
            triggers.enqueue_catalog(catalog);
        }
    }

    /// Returns true if a run needs a later survey than the one that ended at `last_survey`. A
    /// request that this survey has satisfied is removed.
    pub fn is_outstanding(&self, catalog: &Catalog, last_survey: &Time) -> bool {
        let mut requests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let reference = ObjectRef::from_obj(catalog);
        let request = requests.get(&reference);
        let is_outstanding = request.is_some_and(|not_before| last_survey < not_before);
        if !is_outstanding {
            requests.remove(&reference);
        }
        is_outstanding
    }
}
