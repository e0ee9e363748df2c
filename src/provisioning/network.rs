//! The NetworkPolicies that confine the pods which Fission makes. Pure.
//!
//! A pod is closed to tenants where it runs, not where they do: on most network plugins, an egress
//! rule that admits the internet admits every pod too.

use serde_json::{Value, json};

use super::overlap::{Claim, Direction, Requirement, unclaimed};
use crate::{base::labels::FUNCTION_PODS, settings::chart::ChartSettings};

/// The link-local ranges, and where AWS, Google, Azure and Alibaba keep credentials outside them.
const CLOSED_V4: [&str; 3] = ["169.254.0.0/16", "168.63.129.16/32", "100.100.100.200/32"];
const CLOSED_V6: [&str; 3] = ["fe80::/10", "fd00:ec2::/32", "fd20:ce::254/128"];
const EVERYWHERE: [(&str, [&str; 3]); 2] = [("0.0.0.0/0", CLOSED_V4), ("::/0", CLOSED_V6)];
const DNS_PORT: u16 = 53;

/// The label `svc` of Fission's pods that no tenant and no outside client has business with.
const PRIVATE_ROLES: [&str; 10] = [
    "buildermgr",
    "canaryconfig",
    "executor",
    "influxdb",
    "kubewatcher",
    "logger",
    "mqtrigger",
    "mqtrigger-keda",
    "tenantcontroller",
    "timer",
];

/// One of our policies. A selector cannot say "or", so functions and builders need their own. Each
/// has one direction, so that it can leave a pod to another's policy in that direction alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NetworkPolicy {
    ToFunctions,
    ToBuilders,
    FromFunctions,
    FromBuilders,
    ToRouter,
    ToStoragesvc,
    ToWebhook,
    ToMcp,
    ToOtherRoles,
}

impl NetworkPolicy {
    pub const ALL: [Self; 9] = [
        Self::ToFunctions,
        Self::ToBuilders,
        Self::FromFunctions,
        Self::FromBuilders,
        Self::ToRouter,
        Self::ToStoragesvc,
        Self::ToWebhook,
        Self::ToMcp,
        Self::ToOtherRoles,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ToFunctions => "nswatch-to-functions",
            Self::ToBuilders => "nswatch-to-builders",
            Self::FromFunctions => "nswatch-from-functions",
            Self::FromBuilders => "nswatch-from-builders",
            Self::ToRouter => "nswatch-to-router",
            Self::ToStoragesvc => "nswatch-to-storagesvc",
            Self::ToWebhook => "nswatch-to-webhook",
            Self::ToMcp => "nswatch-to-mcp",
            Self::ToOtherRoles => "nswatch-to-other-roles",
        }
    }

    pub fn direction(self) -> Direction {
        match self {
            Self::FromFunctions | Self::FromBuilders => Direction::Egress,
            _ => Direction::Ingress,
        }
    }

    /// Whether it is for Fission's own pods.
    pub fn is_for_roles(self) -> bool {
        self as usize >= Self::ToRouter as usize
    }

    fn pods(self) -> Vec<Requirement> {
        // Both labels, since Fission's own policies select by both.
        let role = |svc, application| {
            vec![
                Requirement::one_of("svc", &[svc]),
                Requirement::one_of("application", &[application]),
            ]
        };
        match self {
            // KEDA's connectors get this label from the port.
            Self::ToFunctions | Self::FromFunctions => vec![Requirement::present(FUNCTION_PODS)],
            Self::ToBuilders | Self::FromBuilders => {
                vec![Requirement::one_of("owner", &["buildermgr"])]
            }
            Self::ToRouter => role("router", "fission-router"),
            Self::ToStoragesvc => role("storagesvc", "fission-storage"),
            Self::ToWebhook => role("webhook-service", "fission-webhook"),
            Self::ToMcp => role("mcp", "fission-mcp"),
            Self::ToOtherRoles => vec![Requirement::one_of("svc", &PRIVATE_ROLES)],
        }
    }

    /// What tenants, the API server or outside clients must reach.
    fn public_ports(self) -> Vec<Value> {
        match self {
            // The name holds if Fission's router.internalPort is changed.
            Self::ToRouter => vec![8888.into(), 8889.into(), "internal".into()],
            Self::ToStoragesvc => vec![8000.into()],
            Self::ToWebhook => vec![9443.into()],
            Self::ToMcp => vec![8890.into()],
            _ => Vec::new(),
        }
    }
}

/// What the chart says of the network.
pub(crate) struct Network {
    fission_namespace: String,
    /// A peer: every pod of a namespace that is no tenant.
    outsiders: Value,
    extra_ingress: Vec<Value>,
    extra_egress: Vec<Value>,
    api_server_ports: Vec<u16>,
}

impl Network {
    pub fn new(settings: &ChartSettings, fission_namespace: &str) -> Self {
        // Each of the chart's selectors is one label.
        let selectors = std::iter::once(&settings.selector).chain(&settings.previous_selectors);
        let unlabelled = selectors
            .flat_map(|selector| selector.required_labels())
            .map(|(key, value)| Requirement::one_of(key, &[value]).negated());
        let pods = &settings.fission_pods;
        Self {
            fission_namespace: fission_namespace.to_owned(),
            outsiders: json!({"namespaceSelector": {"matchExpressions": Vec::from_iter(unlabelled)}}),
            extra_ingress: pods.extra_ingress.clone(),
            extra_egress: pods.extra_egress.clone(),
            api_server_ports: pods.api_server_ports.clone(),
        }
    }

    /// The spec of a policy, in a namespace whose other policies make these claims.
    pub fn spec<'a>(
        &self,
        policy: NetworkPolicy,
        in_tenant: bool,
        claims: impl Iterator<Item = &'a Claim>,
    ) -> Value {
        let direction = policy.direction();
        let (pods, mut rules) = match unclaimed(policy.pods(), direction, claims) {
            Some(pods) => (pods, self.usual_rules(policy, in_tenant)),
            // It still selects them, so that they are not open once the other policy goes.
            None => (policy.pods(), Vec::new()),
        };
        rules.extend(self.firm_rules(policy, in_tenant));
        json!({
            "podSelector": {"matchExpressions": pods},
            "policyTypes": [direction.policy_type()],
            direction.field(): rules,
        })
    }

    /// What stays open, unless another policy selects the pods.
    fn usual_rules(&self, policy: NetworkPolicy, in_tenant: bool) -> Vec<Value> {
        let own_namespace = json!({"podSelector": {}});
        if policy.direction() == Direction::Egress {
            return vec![
                json!({"to": all_but_link_local()}),
                json!({"ports": self.ports_open_everywhere()}),
            ];
        }
        if in_tenant {
            return vec![json!({"from": [own_namespace]})];
        }
        let mut rules = vec![json!({"from": [own_namespace, self.outsiders]})];
        let ports = policy.public_ports();
        rules.extend((!ports.is_empty()).then(|| json!({"ports": tcp(ports)})));
        rules
    }

    /// What the label or the chart asks for, whatever other policies say.
    fn firm_rules(&self, policy: NetworkPolicy, in_tenant: bool) -> Vec<Value> {
        let from = |svc, ports: &[u16]| {
            let namespace = json!({"kubernetes.io/metadata.name": self.fission_namespace});
            let role = json!({"namespaceSelector": {"matchLabels": namespace}, "podSelector": {"matchLabels": {"svc": svc}}});
            json!({"from": [role], "ports": tcp(ports.iter().copied())})
        };
        let roles = match policy {
            // The router passes customers' uploads on.
            NetworkPolicy::ToStoragesvc => return vec![from("router", &[8000])],
            _ if policy.is_for_roles() => return Vec::new(),
            _ if policy.direction() == Direction::Egress => return self.extra_egress.clone(),
            _ if !in_tenant => Vec::new(),
            NetworkPolicy::ToBuilders => vec![from("buildermgr", &[8000, 8001])],
            // A container function chooses its port. A pod with an image volume has no fetcher.
            _ => vec![from("router", &[]), from("executor", &[8000, 8888])],
        };
        [roles, self.extra_ingress.clone()].concat()
    }

    /// A node's DNS cache has a link-local address.
    fn ports_open_everywhere(&self) -> Vec<Value> {
        let mut ports = tcp(self.api_server_ports.iter().copied().chain([DNS_PORT]));
        ports.push(json!({"protocol": "UDP", "port": DNS_PORT}));
        ports
    }

    /// Takes the link-local addresses out of a policy's rules for "everywhere", which would
    /// otherwise open them again. A rule that names such an address keeps it.
    pub fn close_link_local(&self, spec: &mut Value) {
        let Some(rules) = spec.get_mut("egress").and_then(Value::as_array_mut) else {
            return;
        };
        let mut kept = Vec::new();
        for rule in rules.iter_mut() {
            match rule["to"].as_array_mut().filter(|peers| !peers.is_empty()) {
                Some(peers) => peers.iter_mut().for_each(except_link_local),
                None => {
                    let open = self.ports_open_everywhere().into_iter();
                    kept.extend(open.filter(|port| has_port(rule, port)));
                    rule["to"] = all_but_link_local();
                }
            }
        }
        rules.extend((!kept.is_empty()).then(|| json!({"ports": kept})));
    }
}

fn tcp(ports: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
    let port = |port: Value| json!({"protocol": "TCP", "port": port});
    ports.into_iter().map(Into::into).map(port).collect()
}

/// On some plugins, no ipBlock covers a pod.
fn all_but_link_local() -> Value {
    let blocks =
        EVERYWHERE.map(|(cidr, closed)| json!({"ipBlock": {"cidr": cidr, "except": closed}}));
    blocks
        .into_iter()
        .chain([json!({"namespaceSelector": {}})])
        .collect()
}

fn except_link_local(peer: &mut Value) {
    for (cidr, closed) in EVERYWHERE {
        if peer["ipBlock"]["cidr"] == cidr {
            let except = &mut peer["ipBlock"]["except"];
            let mut all = except.as_array().cloned().unwrap_or_default();
            all.retain(|range| closed.iter().all(|ours| range != ours));
            *except = all.into_iter().chain(closed.map(Value::from)).collect();
        }
    }
}

fn has_port(rule: &Value, wanted: &Value) -> bool {
    let ports = rule["ports"].as_array().map_or(&[][..], Vec::as_slice);
    let covers = |port: &Value| {
        let (first, number) = (port["port"].as_u64(), wanted["port"].as_u64());
        let last = port["endPort"].as_u64().or(first);
        wanted["protocol"] == port["protocol"].as_str().unwrap_or("TCP")
            && (port["port"].is_null() || (first..=last).contains(&number))
    };
    ports.is_empty() || ports.iter().any(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network() -> Network {
        let settings = r#"{"previousSelectors": ["old=1"], "fissionPods": {"extraEgress": [{"ports": [{"port": 25}]}]}}"#;
        Network::new(&ChartSettings::with(settings), "fission")
    }

    #[test]
    fn a_namespace_with_an_earlier_label_is_no_outsider() {
        let spec = network().spec(NetworkPolicy::ToOtherRoles, false, [].iter());
        let not_in = |key, value| json!({"key": key, "operator": "NotIn", "values": [value]});
        assert_eq!(
            spec["ingress"][0]["from"][1]["namespaceSelector"]["matchExpressions"],
            json!([not_in("a", "b"), not_in("old", "1")])
        );
    }

    #[test]
    fn beside_a_policy_for_all_pods_only_what_was_asked_for_is_opened() {
        let closed = [Claim::of(&json!({"policyTypes": ["Ingress", "Egress"]}))];
        let spec = |policy, in_tenant| network().spec(policy, in_tenant, closed.iter());
        assert_eq!(
            spec(NetworkPolicy::FromBuilders, true)["egress"],
            json!([{"ports": [{"port": 25}]}])
        );
        assert_eq!(spec(NetworkPolicy::ToRouter, false)["ingress"], json!([]));
        assert_eq!(spec(NetworkPolicy::ToBuilders, false)["ingress"], json!([]));
        let to_builders = &spec(NetworkPolicy::ToBuilders, true)["ingress"];
        assert_eq!(to_builders.as_array().unwrap().len(), 1);
        assert_eq!(
            to_builders[0]["from"][0]["podSelector"]["matchLabels"]["svc"],
            "buildermgr"
        );
    }

    #[test]
    fn a_rule_for_everywhere_loses_link_local_addresses_but_for_dns() {
        let block = |cidr, except: &[&str]| json!({"ipBlock": {"cidr": cidr, "except": except}});
        let named = json!({"to": [{"ipBlock": {"cidr": "169.254.77.77/32"}}]});
        let ports = json!([{"port": 80}, {"port": 53, "protocol": "UDP"}]);
        let mut spec = json!({"egress": [named, {"to": [block("0.0.0.0/0", &["10.0.0.0/8"])]}, {"ports": ports}]});
        network().close_link_local(&mut spec);
        let except = [&["10.0.0.0/8"][..], &CLOSED_V4].concat();
        assert_eq!(
            spec["egress"],
            json!([
                named,
                {"to": [block("0.0.0.0/0", &except)]},
                {"to": all_but_link_local(), "ports": ports},
                {"ports": [{"port": 53, "protocol": "UDP"}]},
            ])
        );
    }
}
