//! The steps in a tenant's life that a billing system hears of.

use std::sync::Arc;

use super::model::{Reason, Tenant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Joined,
    PlanChanged,
    Suspended,
    Resumed,
    Left(Reason),
}

#[derive(Debug)]
pub(crate) struct LifecycleEvent {
    pub step: Step,
    pub tenant: Arc<Tenant>,
    /// The Namespace's resourceVersion, which every process that watched the change agrees on.
    pub version: u64,
}

/// The steps from one state of a tenant to the next. `reason` is why it went, if it did.
pub(crate) fn steps(old: Option<&Tenant>, new: Option<&Tenant>, reason: Reason) -> Vec<Step> {
    let is_followed = |tenant: &&Tenant| tenant.is_followed();
    match (old.filter(is_followed), new.filter(is_followed)) {
        (None, None) => Vec::new(),
        (None, Some(_)) => vec![Step::Joined],
        (Some(_), None) => vec![Step::Left(reason)],
        (Some(old), Some(new)) => [
            (old.plan() != new.plan(), Step::PlanChanged),
            (!old.is_suspended() && new.is_suspended(), Step::Suspended),
            (old.is_suspended() && !new.is_suspended(), Step::Resumed),
        ]
        .into_iter()
        .filter_map(|(happened, step)| happened.then_some(step))
        .collect(),
    }
}
