//! Tenants' Fission objects that break a rule, or that the rules admit but Fission cannot run.

use nswatch::{
    Result,
    internals::{ChartSettings, Meta, Object, Query, Rules},
};

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
    namespaces::Namespaces,
};
use crate::{
    fields::{FISSION, version_numbers},
    served::Alive,
};

/// From this release, Fission refuses every reference to another namespace.
const REFUSES_REFERENCES: [u64; 2] = [1, 24];

/// `upgraded` has the rules that this release's chart would bring, if an earlier one is installed.
pub async fn check(
    doctor: &Doctor<'_>,
    rules: &Rules,
    upgraded: Option<&Rules>,
    namespaces: &Namespaces,
    alive: Option<&Alive<'_>>,
) -> Result<Vec<Finding>> {
    let processes = alive.into_iter().flat_map(|alive| &alive.processes);
    let mut versions = processes.map(|process| process.announcement.host_version.as_str());
    let refusing = versions.find(|version| version_numbers(version)[..] >= REFUSES_REFERENCES[..]);
    let mut findings = Vec::new();
    for (kind, resource) in Rules::KINDS {
        let examine = |object: Object| {
            let Meta {
                name,
                namespace,
                terminating,
                ..
            } = &object.metadata;
            if *terminating || !namespaces.under_rules.contains(namespace) {
                return;
            }
            let target = || {
                format!(
                    "-n {namespace} {}",
                    shell_word(&format!("{resource}.fission.io/{name}"))
                )
            };
            let granted = &namespaces.hosts_of(namespace);
            let violations = rules.violations(kind, &object, granted);
            if !violations.is_empty() {
                let effect = match rules.enforce {
                    true => "so it is not served",
                    false => {
                        "and is served all the same, since the chart's betweenTenants.enforce is off"
                    }
                };
                let message = format!(
                    "the {kind} {name} breaks a rule, {effect}: {}",
                    violations.join("; ")
                );
                let fix = format!("correct it, or delete it: kubectl delete {}", target());
                findings.push(Finding::new("broken-rule", namespace, message, fix));
            }
            let coming =
                upgraded.map_or(Vec::new(), |rules| rules.violations(kind, &object, granted));
            if !coming.is_empty() && (violations.is_empty() || !rules.enforce) {
                let message = format!(
                    "the {kind} {name} would stop working under this release's chart: {}",
                    coming.join("; ")
                );
                let fix = format!(
                    "allow it in the chart's values, or correct it: kubectl edit {}",
                    target()
                );
                findings.push(Finding::new("stops-at-upgrade", namespace, message, fix));
            }
            let mut shared = rules.shared_references(kind, &object).into_iter();
            findings.extend(shared.find_map(|(field, other)| {
                let cause = why_unusable(field, other, namespaces, refusing)?;
                let message = format!("the {kind} {name} cannot run: spec.{field} names the shared namespace {other}, but {cause}");
                let fix = format!("mend that, or refer to the tenant's own namespace: kubectl edit {}", target());
                Some(Finding::new("unusable-reference", namespace, message, fix))
            }));
        };
        doctor
            .each(Query::new(FISSION, doctor.only, resource), examine)
            .await?;
    }
    Ok(findings)
}

/// Notes the protections that the operator, or `--reuse-values`, has left off.
pub fn note_turned_off(settings: &ChartSettings) -> Option<Finding> {
    let mut off = settings.between_tenants.turned_off();
    for (is_on, value) in [
        (settings.routes.mode != "any", "betweenTenants.routes.mode"),
        (settings.archives.isolate, "archives.isolate"),
        (
            settings.fission_pods.network_policy,
            "isolation.fissionPods.networkPolicy",
        ),
    ] {
        off.extend((!is_on).then_some(value));
    }
    (!off.is_empty()).then(|| {
        Finding::new(
            "isolation-off",
            "",
            format!("tenants are not safe from each other, since these values differ from this release's defaults: {}", off.join(", ")),
            "take them out of your values, and upgrade the chart with --reset-then-reuse-values",
        )
    })
}

/// `refusing` is a running version of Fission that refuses all such references.
fn why_unusable(
    field: &str,
    shared: &str,
    namespaces: &Namespaces,
    refusing: Option<&str>,
) -> Option<String> {
    Some(match refusing {
        Some(version) => format!("Fission {version} refuses every reference to another namespace"),
        None if matches!(field, "secrets" | "configmaps") => {
            "Fission takes Secrets and ConfigMaps only from a function's own namespace".to_owned()
        }
        None if !namespaces.served.contains(shared) => {
            "that is neither a tenant nor one of Fission's static namespaces".to_owned()
        }
        None if namespaces.suspended.contains(shared) => "that is suspended".to_owned(),
        None => return None,
    })
}
