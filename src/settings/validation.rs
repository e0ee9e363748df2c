//! The API server's rules for the isolation objects, so that a profile which it could never accept
//! is refused when it is loaded, and not in every tenant.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use k8s_openapi::{
    api::{
        core::v1::{LimitRangeItem, LimitRangeSpec, ResourceQuotaSpec},
        networking::v1::{NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec},
    },
    apimachinery::pkg::{
        api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString,
    },
};

use super::quantity::millis;
use crate::base::names::{is_dns_label, is_label_key, is_label_value};

/// An error is the field, and what is wrong with it.
pub(super) type Checked = Result<(), (String, String)>;
type Quantities = Option<BTreeMap<String, Quantity>>;

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const COUNTED: [&str; 9] = [
    "pods",
    "services",
    "services.nodeports",
    "services.loadbalancers",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
];
const SCOPES: [&str; 7] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

pub(super) fn require(holds: bool, field: impl ToString, cause: impl ToString) -> Checked {
    if holds {
        Ok(())
    } else {
        Err((field.to_string(), cause.to_string()))
    }
}

fn one_of(field: &str, value: &str, allowed: &[&str]) -> Checked {
    require(
        allowed.contains(&value),
        field,
        format_args!("{value:?} is not one of {}", allowed.join(", ")),
    )
}

fn each<T>(field: &str, items: &Option<Vec<T>>, check: impl Fn(&str, &T) -> Checked) -> Checked {
    items
        .iter()
        .flatten()
        .enumerate()
        .try_for_each(|(index, item)| check(&format!("{field}[{index}]"), item))
}

fn check_operator(field: &str, operator: &str, values: &Option<Vec<String>>) -> Checked {
    one_of(field, operator, &["In", "NotIn", "Exists", "DoesNotExist"])?;
    let has_values = values.iter().flatten().next().is_some();
    require(
        has_values == operator.ends_with("In"),
        field,
        "In and NotIn need values, and the other operators take none",
    )
}

fn check_selector(field: &str, selector: &Option<LabelSelector>) -> Checked {
    let Some(selector) = selector else {
        return Ok(());
    };
    let label = |key: &str, value: &str| {
        require(
            is_label_key(key) && is_label_value(value),
            field,
            format_args!("{key:?}: {value:?} is not a valid label"),
        )
    };
    selector
        .match_labels
        .iter()
        .flatten()
        .try_for_each(|(key, value)| label(key, value))?;
    each(
        &format!("{field}.matchExpressions"),
        &selector.match_expressions,
        |field, term| {
            check_operator(field, &term.operator, &term.values)?;
            label(&term.key, "")?;
            term.values
                .iter()
                .flatten()
                .try_for_each(|value| label(&term.key, value))
        },
    )
}

pub(super) fn check_network_policy(policy: &NetworkPolicySpec) -> Checked {
    check_selector("networkPolicy.podSelector", &policy.pod_selector)?;
    let (field, types) = (
        "networkPolicy.policyTypes",
        policy.policy_types.as_deref().unwrap_or_default(),
    );
    require(types.len() <= 2, field, "name each type once")?;
    types
        .iter()
        .try_for_each(|kind| one_of(field, kind, &["Ingress", "Egress"]))?;
    each("networkPolicy.ingress", &policy.ingress, |field, rule| {
        each(&format!("{field}.ports"), &rule.ports, check_port)?;
        each(&format!("{field}.from"), &rule.from, check_peer)
    })?;
    each("networkPolicy.egress", &policy.egress, |field, rule| {
        each(&format!("{field}.ports"), &rule.ports, check_port)?;
        each(&format!("{field}.to"), &rule.to, check_peer)
    })
}

fn check_port(field: &str, port: &NetworkPolicyPort) -> Checked {
    port.protocol
        .iter()
        .try_for_each(|name| one_of(&format!("{field}.protocol"), name, &["TCP", "UDP", "SCTP"]))?;
    match (&port.port, port.end_port) {
        (Some(IntOrString::Int(first)), last) => {
            let is_range = [1, *first, last.unwrap_or(*first), 65535].is_sorted();
            require(
                is_range,
                field,
                "ports go from 1 to 65535, and endPort must not be below port",
            )
        }
        (_, Some(_)) => require(false, field, "endPort needs a port that is a number"),
        (Some(IntOrString::String(name)), None) => require(
            is_dns_label(name)
                && name.len() <= 15
                && !name.contains("--")
                && name.contains(char::is_alphabetic),
            format_args!("{field}.port"),
            format_args!(
                "{name:?} cannot name a port: write a number without quotes, or a name such as http"
            ),
        ),
        (None, None) => Ok(()),
    }
}

fn check_peer(field: &str, peer: &NetworkPolicyPeer) -> Checked {
    let has_selector = peer.pod_selector.is_some() || peer.namespace_selector.is_some();
    require(
        has_selector != peer.ip_block.is_some(),
        field,
        "give either selectors or an ipBlock",
    )?;
    check_selector(&format!("{field}.podSelector"), &peer.pod_selector)?;
    check_selector(
        &format!("{field}.namespaceSelector"),
        &peer.namespace_selector,
    )?;
    let Some(block) = &peer.ip_block else {
        return Ok(());
    };
    let field = format!("{field}.ipBlock");
    let parse = |text: &str| {
        text.parse::<IpNet>().map_err(|_| {
            (
                field.clone(),
                format!("{text:?} is not a CIDR, such as 192.0.2.0/24"),
            )
        })
    };
    let whole = parse(&block.cidr)?;
    block.except.iter().flatten().try_for_each(|text| {
        let part = parse(text)?;
        let is_inside = whole.contains(&part) && whole.prefix_len() < part.prefix_len();
        require(
            is_inside,
            &field,
            format_args!("the exception {part} is not a smaller part of {whole}"),
        )
    })
}

/// Resources without a domain must be `known`, or be huge pages if `known` has memory.
fn check_quantities(field: &str, quantities: &Quantities, known: &[&str]) -> Checked {
    quantities
        .iter()
        .flatten()
        .try_for_each(|(name, Quantity(text))| {
            let field = format!("{field}.{name}");
            let is_pages = known.contains(&"memory")
                && name
                    .trim_start_matches("requests.")
                    .starts_with("hugepages-");
            if !(is_label_key(name) && (name.contains('/') || is_pages)) {
                one_of(&field, name, known)?;
            }
            require(
                millis(text).is_some(),
                field,
                format_args!("{text:?} is not a quantity, such as 500m or 2Gi"),
            )
        })
}

fn amount(quantities: &Quantities, resource: &str) -> Option<u128> {
    millis(&quantities.as_ref()?.get(resource)?.0)
}

pub(super) fn check_quota(quota: &ResourceQuotaSpec, range: Option<&LimitRangeSpec>) -> Checked {
    let sided =
        ["requests", "limits"].map(|side| COMPUTE.map(|resource| format!("{side}.{resource}")));
    let sided = sided.as_flattened().iter().map(String::as_str);
    let known: Vec<_> = sided
        .chain(COMPUTE)
        .chain(COUNTED)
        .chain(["storage", "requests.storage"])
        .collect();
    check_quantities("resourceQuota.hard", &quota.hard, &known)?;

    let mut scopes: BTreeSet<_> = quota.scopes.iter().flatten().map(String::as_str).collect();
    for term in quota
        .scope_selector
        .iter()
        .flat_map(|selector| selector.match_expressions.iter().flatten())
    {
        let field = "resourceQuota.scopeSelector";
        check_operator(field, &term.operator, &term.values)?;
        let fits = term.scope_name.ends_with("Class") || term.operator == "Exists";
        require(
            fits,
            field,
            format_args!(
                "the scope {:?} takes only the operator Exists",
                term.scope_name
            ),
        )?;
        scopes.insert(&term.scope_name);
    }
    for scope in &scopes {
        one_of("resourceQuota.scopes", scope, &SCOPES)?;
        let is_alone = !scopes.contains(format!("Not{scope}").as_str());
        require(
            is_alone,
            "resourceQuota.scopes",
            format_args!("{scope} and Not{scope} exclude each other"),
        )?;
    }

    for name in quota.hard.iter().flat_map(BTreeMap::keys) {
        let field = format!("resourceQuota.hard.{name}");
        let is_whole = amount(&quota.hard, name).is_some_and(|millis| millis % 1000 == 0);
        require(
            is_whole || !COUNTED.contains(&name.as_str()),
            &field,
            "it must be a whole number",
        )?;
        for scope in scopes.iter().filter(|_| !name.contains('/')) {
            let applies = match *scope {
                "BestEffort" => name == "pods",
                "VolumeAttributesClass" => {
                    name == "persistentvolumeclaims" || name == "requests.storage"
                }
                _ => name == "pods" || name.ends_with("cpu") || name.ends_with("memory"),
            };
            require(
                applies,
                &field,
                format_args!("the scope {scope} cannot count it"),
            )?;
        }
        let cause = "it would refuse Fission's own pods: give isolation.limitRange a Container default for it";
        require(has_default_for(name, range.into_iter()), field, cause)?;
    }
    Ok(())
}

pub(super) fn check_limit_range(range: &LimitRangeSpec) -> Checked {
    for (index, item) in range.limits.iter().enumerate() {
        let field = format!("limitRange.limits[{index}]");
        one_of(
            &format!("{field}.type"),
            &item.type_,
            &["Container", "Pod", "PersistentVolumeClaim"],
        )?;
        let is_first = range.limits[..index]
            .iter()
            .all(|earlier| earlier.type_ != item.type_);
        require(
            is_first,
            format_args!("{field}.type"),
            "each type may be listed once: merge the entries",
        )?;
        check_limits(&field, item)?;
    }
    Ok(())
}

fn check_limits(field: &str, item: &LimitRangeItem) -> Checked {
    let is_claim = item.type_ == "PersistentVolumeClaim";
    let known: Vec<_> = COMPUTE
        .into_iter()
        .chain(is_claim.then_some("storage"))
        .collect();
    let bounds_storage = amount(&item.min, "storage")
        .or(amount(&item.max, "storage"))
        .is_some();
    require(
        !is_claim || bounds_storage,
        field,
        "a PersistentVolumeClaim needs min.storage or max.storage",
    )?;
    let mut defaults = item.default.iter().chain(&item.default_request).flatten();
    require(
        item.type_ != "Pod" || defaults.next().is_none(),
        field,
        "only a Container can have defaults",
    )?;

    let rising = [
        ("min", &item.min),
        ("defaultRequest", &item.default_request),
        ("default", &item.default),
        ("max", &item.max),
    ];
    for (position, (name, quantities)) in rising.iter().enumerate() {
        check_quantities(&format!("{field}.{name}"), quantities, &known)?;
        for resource in quantities.iter().flat_map(BTreeMap::keys) {
            for (lower, bound) in &rising[..position] {
                let rises = amount(bound, resource) <= amount(quantities, resource);
                require(
                    rises,
                    format_args!("{field}.{name}.{resource}"),
                    format_args!("it is below {lower}"),
                )?;
            }
        }
    }
    let (field, ratios) = (
        format!("{field}.maxLimitRequestRatio"),
        &item.max_limit_request_ratio,
    );
    check_quantities(&field, ratios, &known)?;
    ratios
        .iter()
        .flat_map(BTreeMap::keys)
        .try_for_each(|resource| {
            let range = amount(&item.max, resource).zip(amount(&item.min, resource));
            let widest = range
                .and_then(|(max, min)| max.saturating_mul(1000).checked_div(min))
                .unwrap_or(u128::MAX);
            let fits =
                amount(ratios, resource).is_some_and(|ratio| (1000..=widest).contains(&ratio));
            require(
                fits,
                format_args!("{field}.{resource}"),
                "it must be from 1 to max divided by min",
            )
        })
}

/// Whether a pod that states no resources gets past this entry of a quota.
pub fn has_default_for<'a>(
    quota_entry: &str,
    ranges: impl Iterator<Item = &'a LimitRangeSpec>,
) -> bool {
    let (side, resource) = quota_entry
        .split_once('.')
        .unwrap_or(("requests", quota_entry));
    if !matches!(side, "requests" | "limits") || !matches!(resource, "cpu" | "memory") {
        return true;
    }
    ranges
        .flat_map(|range| &range.limits)
        .filter(|item| item.type_ == "Container")
        .any(|item| {
            let has = |quantities| amount(quantities, resource).is_some();
            has(&item.default)
                || has(&item.max)
                || (side == "requests" && (has(&item.default_request) || has(&item.min)))
        })
}
