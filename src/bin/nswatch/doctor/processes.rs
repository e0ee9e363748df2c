//! What the live roles say of themselves: their health, settings and versions.

use std::collections::{BTreeMap, HashSet};

use nswatch::internals::{Announcement, Chart, ChartSettings, RoleProcess, Selector};

use super::{
    finding::{Finding, shell_word},
    workloads::PROVISIONER,
};
use crate::{fields::version_numbers, served::Alive};

/// At most one finding of each check for a role, which may have a pod on every node.
pub fn check(alive: &Alive<'_>, chart: Option<&Chart>, home: &str) -> Vec<Finding> {
    let settings = chart.and_then(|chart| chart.settings.as_ref());
    let versions = [
        Version::usual("nswatch", |said| &said.version, alive),
        Version::usual("Fission", |said| &said.host_version, alive),
    ];
    let (mut findings, mut seen) = (Vec::new(), HashSet::new());
    for process in &alive.processes {
        let found = [
            unhealthy(process, home),
            settings.and_then(|settings| mismatch(process, settings)),
            versions.iter().find_map(|version| version.check(process)),
        ];
        findings.extend(
            found
                .into_iter()
                .flatten()
                .filter(|finding| seen.insert((&process.role, finding.check))),
        );
    }
    findings
}

fn unhealthy(
    RoleProcess {
        role,
        pod,
        announcement,
        in_pod,
        ..
    }: &RoleProcess,
    home: &str,
) -> Option<Finding> {
    let error = Some(&announcement.error).filter(|error| !error.is_empty())?;
    let mut fix = "mend what the message names; its log says more".to_owned();
    if *in_pod {
        fix += &format!(": kubectl logs -n {home} {}", shell_word(pod));
    }
    Some(Finding::new(
        "role-unhealthy",
        "",
        format!("the {role} {pod} reports: {error}"),
        fix,
    ))
}

fn mismatch(
    RoleProcess {
        role,
        pod,
        announcement,
        ..
    }: &RoleProcess,
    chart: &ChartSettings,
) -> Option<Finding> {
    let Announcement {
        selector, removal, ..
    } = announcement;
    let (what, own, wanted, flag, variable, value) =
        if Selector::parse(selector).is_ok_and(|own| own != chart.selector) {
            (
                "selector",
                selector,
                chart.selector.to_string(),
                "--selector",
                "NSWATCH_SELECTOR",
                "tenantLabel",
            )
        } else if !removal.is_empty() && *removal != chart.removal.as_str() {
            (
                "strategy",
                removal,
                chart.removal.to_string(),
                "--removal",
                "NSWATCH_REMOVAL_STRATEGY",
                "removal.strategy",
            )
        } else {
            return None;
        };
    let source = if role == PROVISIONER { flag } else { variable };
    Some(Finding::new(
        "settings-mismatch",
        "",
        format!("the {role} {pod} runs with the {what} {own}, but the chart's is {wanted}"),
        format!(
            "remove {source}, or the option in its code, from the {role} so that it follows the chart; or change the chart's {value}"
        ),
    ))
}

struct Version<'a> {
    product: &'static str,
    of: fn(&Announcement) -> &String,
    usual: Option<&'a String>,
}

impl<'a> Version<'a> {
    /// The version that most roles run, and of those the newest.
    fn usual(product: &'static str, of: fn(&Announcement) -> &String, alive: &Alive<'a>) -> Self {
        let mut roles = BTreeMap::<_, HashSet<_>>::new();
        for process in alive
            .processes
            .iter()
            .filter(|process| !of(&process.announcement).is_empty())
        {
            roles
                .entry(of(&process.announcement))
                .or_default()
                .insert(&process.role);
        }
        let usual = roles
            .iter()
            .max_by_key(|(version, roles)| (roles.len(), version_numbers(version)));
        Self {
            product,
            of,
            usual: usual.map(|(version, _)| *version),
        }
    }

    fn check(
        &self,
        RoleProcess {
            role,
            pod,
            announcement,
            ..
        }: &RoleProcess,
    ) -> Option<Finding> {
        let (product, own) = (self.product, (self.of)(announcement));
        let usual = self
            .usual
            .filter(|usual| !own.is_empty() && *usual != own)?;
        let message = format!("the {role} {pod} runs {product} {own}, but other roles run {usual}");
        Some(Finding::new(
            "wrong-version",
            "",
            message,
            "finish the upgrade, so that every role runs the same build",
        ))
    }
}
