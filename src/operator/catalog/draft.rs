//! A Catalog's status while a reconcile is deciding on it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Action, FailedSurvey, Step, WithStatus};
use crate::api::condition::{self, ConditionState, OWNERSHIP_CHECKED, READY};
use crate::api::{Catalog, CatalogStatus, Failure, Reason, known_properties};
use crate::operator::events::Warning;
use crate::operator::reconciler::Decision;

const MAX_UNKNOWN_PROPERTIES: usize = 8;

pub struct Draft<'a> {
    /// The Catalog as it is stored.
    pub catalog: &'a Catalog,
    /// The status that has not been written yet.
    pub status: CatalogStatus,
    pub now: &'a Time,
}

impl Draft<'_> {
    pub fn is_new_generation(&self) -> bool {
        self.status.observed_generation != self.catalog.metadata.generation
    }

    pub fn set_condition(&mut self, kind: &str, condition_state: &ConditionState) {
        let generation = self.catalog.metadata.generation;
        let conditions = &mut self.status.conditions;
        condition::set(conditions, kind, condition_state, generation, self.now);
    }

    pub fn set_ready(&mut self, condition_state: &ConditionState) {
        let generation = self.catalog.metadata.generation;
        condition::set_ready(
            &mut self.status.conditions,
            condition_state,
            generation,
            self.now,
        );
    }

    /// Sets `OwnershipChecked` to `Unknown`. Runs that delete then wait, and show this reason.
    pub fn set_claims_pending(&mut self, reason: Reason, message: &str) {
        self.set_condition(OWNERSHIP_CHECKED, &ConditionState::unknown(reason, message));
    }

    pub fn continue_with(self, step: Step) -> Decision<Catalog> {
        Decision::continue_with(WithStatus {
            status: self.status,
            value: step,
        })
    }

    /// Ends the reconcile by writing the status.
    pub fn finish(self, requeue_after: Duration) -> Decision<Catalog> {
        let mut actions = Vec::new();
        if self.is_new_generation() {
            let keys = self.catalog.spec.properties.keys();
            let warnings: Vec<String> = keys
                .filter_map(|key| known_properties::warning(key))
                .take(MAX_UNKNOWN_PROPERTIES)
                .collect();
            if !warnings.is_empty() {
                let warning = Warning::new("UnknownProperty", warnings.join(" "));
                actions.push(Action::Warn(warning));
            }
        }
        actions.push(Action::Throttle);
        Decision::requeue_after(requeue_after)
            .with_status(self.status)
            .followed_by(actions)
    }

    /// Continues with the step that records that the Catalog cannot be surveyed.
    pub fn fail(self, failure: Failure, requeue_after: Duration) -> Decision<Catalog> {
        self.continue_with(Step::RecordFailure(FailedSurvey {
            failure,
            requeue_after,
        }))
    }

    /// Reports why the survey's pod cannot start.
    ///
    /// A mistake in the Catalog's spec makes it unready at once. A busy cluster does not make a
    /// ready Catalog unready, but runs that need its claims wait.
    pub fn report_blocked_survey(
        mut self,
        failure: Failure,
        requeue_after: Duration,
    ) -> Decision<Catalog> {
        if matches!(failure.reason, Reason::SecretNotFound | Reason::PodRejected) {
            return self.fail(failure, requeue_after);
        }
        self.set_claims_pending(failure.reason, &failure.message);
        if condition::holds(&self.status.conditions, READY).is_none() {
            self.set_ready(&ConditionState::unknown(failure.reason, failure.message));
        }
        self.finish(requeue_after)
    }
}
