//! What a tenant's plan and suspension mean for it.

use nswatch::internals::{DesiredState, PLAN_LABEL, SUSPENDED_LABEL, Terms};

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
};
use crate::tenant::{Tenant, has_unknown_plan};

/// Returns the tenants that are meant to run pods. No other check should blame the rest for having none.
pub fn check<'a>(
    doctor: &mut Doctor<'_>,
    desired: Option<&DesiredState>,
    tenants: &'a [Tenant],
) -> Vec<&'a Tenant> {
    let mut active = Vec::new();
    for tenant in tenants.iter().filter(|tenant| !tenant.meta.terminating) {
        let (name, terms) = (&tenant.meta.name, Terms::of(&tenant.meta));
        let lacking = desired.filter(|desired| has_unknown_plan(&terms, desired));
        if let Some((desired, wanted)) = lacking.zip(terms.plan.as_deref()) {
            doctor.findings.push(unknown_plan(name, wanted, desired));
        }
        if terms.is_suspended {
            let message = "it is suspended, so its calls get 403, its triggers do not fire, and it gets no pods";
            let fix = format!(
                "kubectl label namespace {} {SUSPENDED_LABEL}-",
                shell_word(name)
            );
            doctor
                .notes
                .push(Finding::new("suspended", name, message, fix));
        } else if lacking.is_none() {
            active.push(tenant);
        }
    }
    active
}

fn unknown_plan(tenant: &str, wanted: &str, desired: &DesiredState) -> Finding {
    let mut known: Vec<_> = desired.plan_names().collect();
    known.sort_unstable();
    let nearest = known
        .iter()
        .min_by_key(|name| strsim::damerau_levenshtein(name, wanted));
    let (known, change) = match nearest {
        Some(name) => (
            known.join(", "),
            shell_word(&format!("{PLAN_LABEL}={name}")),
        ),
        None => ("none".to_owned(), format!("{PLAN_LABEL}-")),
    };
    let message = format!(
        "its label {PLAN_LABEL} names the plan {wanted}, which the chart lacks (it has {known}), so its calls get 503"
    );
    let fix = format!(
        "add plans.{wanted} to the chart, or change the label, as with: kubectl label --overwrite namespace {} {change}",
        shell_word(tenant)
    );
    Finding::new("unknown-plan", tenant, message, fix)
}
