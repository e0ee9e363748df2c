//! Which namespaces are tenants, and which others were meant to be. Of the rest, nothing is kept.

use std::collections::{HashMap, HashSet};

use nswatch::{
    DEFAULT_SELECTOR, Removal, Result,
    internals::{
        Chart, HOSTS_ANNOTATION, Hosts, Meta, Object, Query, RBAC, Selector, Terms,
        recorded_selector,
    },
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade, shell_word},
    labels,
};
use crate::tenant::Tenant;

const NAMES_SHOWN: usize = 3;

pub struct Namespaces {
    /// The labelled ones that were asked about.
    pub tenants: Vec<Tenant>,
    /// Every labelled or static one, asked about or not.
    pub served: HashSet<String>,
    /// Those of `served` that are suspended.
    pub suspended: HashSet<String>,
    /// Those that the rules between tenants hold in: labelled, or served for having been so.
    pub under_rules: HashSet<String>,
    /// The UID of each that is in `served` or `under_rules`.
    pub uids: HashMap<String, String>,
    granted: HashMap<String, Hosts>,
}

impl Namespaces {
    pub fn hosts_of(&self, name: &str) -> Hosts {
        self.granted.get(name).cloned().unwrap_or_default()
    }

    pub async fn read(
        doctor: &mut Doctor<'_>,
        selector: &Selector,
        chart: Option<&Chart>,
        static_namespaces: &HashSet<String>,
    ) -> Result<Self> {
        let settings = chart.and_then(|chart| chart.settings.as_ref());
        let unconfirmed = settings.filter(|settings| !settings.is_confirmed());
        let keeps_former = settings.is_some_and(|settings| settings.removal == Removal::TrackOnly);
        let recorded = match keeps_former || unconfirmed.is_some() {
            true => recorded_selectors(doctor).await,
            false => Ok(HashMap::new()),
        };
        let recorded = doctor
            .attempt("for a change of label", recorded)
            .unwrap_or_default();
        let is_held_back = |Meta { name, labels, .. }: &Meta| {
            unconfirmed.is_some_and(|settings| {
                let mut earlier = settings.previous_selectors.iter().chain(recorded.get(name));
                !settings.selector.matches(labels) && earlier.any(|earlier| earlier.matches(labels))
            })
        };

        let default = Selector::parse(DEFAULT_SELECTOR)?;
        let mut found = Self {
            tenants: Vec::new(),
            served: HashSet::new(),
            suspended: HashSet::new(),
            under_rules: HashSet::new(),
            uids: HashMap::new(),
            granted: HashMap::new(),
        };
        let (only, mut missing) = (doctor.only, doctor.only);
        let (mut held_back, mut with_default, mut has_tenants) = (Vec::new(), Vec::new(), false);
        let mut note = |namespace: Object| {
            let meta = &namespace.metadata;
            let is_asked = only.is_none_or(|name| name == meta.name);
            let (is_labelled, is_static) = (
                selector.matches(&meta.labels),
                static_namespaces.contains(&meta.name),
            );
            missing = missing.filter(|_| !is_asked);
            has_tenants |= is_labelled;
            if (is_labelled || is_static) && !meta.terminating {
                found.served.insert(meta.name.clone());
            }
            if is_labelled && !meta.terminating && Terms::of(meta).is_suspended {
                found.suspended.insert(meta.name.clone());
            }
            let is_kept = is_held_back(meta) || keeps_former && recorded.contains_key(&meta.name);
            if (is_labelled || is_kept) && !meta.terminating {
                found.under_rules.insert(meta.name.clone());
                found.granted.insert(meta.name.clone(), Hosts::of(meta));
                doctor.findings.extend(Hosts::invalid_in(meta).filter(|_| is_asked).map(|entry| {
                    let message = format!("its annotation {HOSTS_ANNOTATION} has {entry:?}, which grants nothing");
                    let fix = format!("list names such as shop.example.com or *.example.com, with no scheme, port or path: kubectl edit namespace {}", meta.name);
                    Finding::new("invalid-host", &meta.name, message, fix)
                }));
            }
            if (is_labelled || is_static || is_kept) && !meta.terminating {
                found.uids.insert(meta.name.clone(), meta.uid.clone());
            }
            if is_asked && is_labelled {
                found.tenants.push(Tenant::of(namespace));
            } else if !is_asked || is_static {
            } else if is_held_back(meta) {
                held_back.push(meta.name.clone());
            } else if let Some(finding) = labels::check(meta, selector, only.is_some()) {
                doctor.findings.push(finding);
            } else if default.matches(&meta.labels) {
                with_default.push(meta.name.clone());
            }
        };
        let listed = doctor
            .cluster
            .list_each(&Query::namespaces().whole(), &mut note)
            .await;
        listed.map_err(|failure| failure.explain("list namespaces"))?;

        let unmatched = with_default.iter().filter(|_| !has_tenants);
        doctor
            .findings
            .extend(unmatched.map(|name| labels::unmatched(name, selector)));
        if let Some(settings) = unconfirmed.filter(|_| !held_back.is_empty()) {
            doctor
                .findings
                .push(unconfirmed_label(doctor, &held_back, &settings.selector));
        }
        if let Some(name) = missing {
            let fix = format!("kubectl create namespace {name}, then label it {selector}");
            doctor.findings.push(Finding::new(
                "missing-namespace",
                name,
                "the namespace does not exist",
                fix,
            ));
        }
        Ok(found)
    }
}

/// The namespaces that hold our bindings, each with the selector that it was bound under.
async fn recorded_selectors(doctor: &Doctor<'_>) -> Result<HashMap<String, Selector>> {
    let bindings = Query::new(RBAC, doctor.only, "rolebindings").named("nswatch-executor");
    let recorded = |Object { metadata, .. }| {
        let selector = recorded_selector(&metadata)?;
        Some((metadata.namespace, selector))
    };
    Ok(doctor
        .gather(bindings, recorded)
        .await?
        .into_iter()
        .collect())
}

fn unconfirmed_label(doctor: &Doctor<'_>, names: &[String], selector: &Selector) -> Finding {
    let shown = names[..names.len().min(NAMES_SHOWN)].join(", ");
    let message = format!(
        "the chart's tenantLabel has changed to {selector}, and {} namespace(s) with only the earlier label are held back, \
         neither tenants nor cleaned up, such as {shown}",
        names.len()
    );
    let confirm = format!(
        "--set-string {}",
        shell_word(&format!("removal.confirmedLabel={selector}"))
    );
    let fix = format!(
        "if the new label is mistyped, correct the chart's tenantLabel; if it is meant, give it to the tenants that stay, \
         then let the others go, which deletes their workloads: {}",
        helm_upgrade(&doctor.fission_namespace, &confirm)
    );
    Finding::new(
        "unconfirmed-label",
        doctor.only.unwrap_or_default(),
        message,
        fix,
    )
}
