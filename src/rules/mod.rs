//! The rules between tenants: what the chart's admission policies say of a new object. Pure.
//!
//! The policies judge only writes to a labelled namespace. These judge an object whenever it was
//! made. `tests/cluster/rules_test.go` holds the two to the same verdicts.

mod images;
mod pods;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::Value;

use crate::base::{
    hosts::Hosts,
    object::{Object, or_default},
    paths::has_dot_segment,
};

/// First segments of a path that the router has routes of its own under.
const ROUTERS_OWN: [&str; 4] = ["fission-function", "router-healthz", "readyz", "auth"];
/// A tenant chooses how long its values are, and a violation goes to a log.
const CHARACTERS_SHOWN: usize = 80;

/// The chart's `betweenTenants`. The default has no limit that a value turns on.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    /// Whether an object with a violation is not served.
    pub enforce: bool,
    references: References,
    routes: Routes,
    ingress: Ingress,
    topics: Topics,
    images: images::Images,
    /// The chart's `isolation.fissionPods.baseline`.
    baseline_pods: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct References {
    enabled: bool,
    #[serde(deserialize_with = "or_default")]
    shared_namespaces: Vec<String>,
}

/// The chart's `betweenTenants.routes`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Routes {
    pub mode: String,
    pub path_prefix: String,
    pub host_suffix: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Ingress {
    restricted: bool,
    #[serde(deserialize_with = "or_default")]
    annotations: AllowList,
    #[serde(deserialize_with = "or_default")]
    tls_secrets: AllowList,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Topics {
    restricted: bool,
    #[serde(deserialize_with = "or_default")]
    allowed: AllowList,
}

/// An entry is literal, but `{namespace}` is the tenant's name and a last `*` matches any rest.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
struct AllowList(Vec<String>);

impl AllowList {
    fn allows(&self, tenant: &str, value: &str) -> bool {
        self.0.iter().any(|entry| {
            let entry = entry.replace("{namespace}", tenant);
            match entry.strip_suffix('*') {
                Some(start) => value.starts_with(start),
                None => value == entry,
            }
        })
    }
}

impl Rules {
    /// The kinds that can break a rule, each with its resource. `tests/copies.rs` holds Go and the
    /// chart to them.
    pub const KINDS: [(&str, &str); 7] = [
        ("Environment", "environments"),
        ("Function", "functions"),
        ("Package", "packages"),
        ("HTTPTrigger", "httptriggers"),
        ("TimeTrigger", "timetriggers"),
        ("KubernetesWatchTrigger", "kuberneteswatchtriggers"),
        ("MessageQueueTrigger", "messagequeuetriggers"),
    ];

    /// The chart's values that are off here, and on by default.
    pub fn turned_off(&self) -> Vec<&'static str> {
        [
            (self.enforce, "betweenTenants.enforce"),
            (self.references.enabled, "betweenTenants.references.enabled"),
            (self.ingress.restricted, "betweenTenants.ingress.restricted"),
            (self.topics.restricted, "betweenTenants.topics.restricted"),
            (self.baseline_pods, "isolation.fissionPods.baseline"),
        ]
        .into_iter()
        .filter_map(|(is_on, value)| (!is_on).then_some(value))
        .collect()
    }

    /// These rules, with the chart's present defaults where those of release 0.2 were off.
    pub fn upgraded(&self) -> Self {
        let mut rules = self.clone();
        for (restricted, list) in [
            (
                &mut rules.ingress.restricted,
                &mut rules.ingress.tls_secrets,
            ),
            (&mut rules.topics.restricted, &mut rules.topics.allowed),
        ] {
            if !std::mem::replace(restricted, true) && list.0.is_empty() {
                list.0.push("{namespace}.*".to_owned());
            }
        }
        (rules.enforce, rules.baseline_pods) = (true, true);
        rules
    }

    /// The prefixes under which a tenant may name only its own images.
    pub fn registries(&self) -> &[String] {
        &self.images.registries
    }

    /// The namespaces that every tenant may refer to.
    pub fn shared_namespaces(&self) -> &[String] {
        &self.references.shared_namespaces
    }

    /// Each field of an object that refers to a shared namespace, with that namespace.
    pub fn shared_references<'a>(
        &self,
        kind: &str,
        object: &'a Object,
    ) -> Vec<(&'static str, &'a str)> {
        let mut named = other_namespaces(kind, &object.metadata.namespace, &object.spec);
        named.retain(|(_, name)| self.references.shares(name));
        named
    }

    /// The rules that a tenant's object breaks, with at most one sentence for each field and rule.
    pub fn violations(&self, kind: &str, object: &Object, granted: &Hosts) -> Vec<String> {
        let mut review = Review {
            tenant: &object.metadata.namespace,
            granted,
            spec: &object.spec,
            violations: Vec::new(),
        };
        review.references(kind, &self.references);
        if self.baseline_pods {
            for fault in pods::faults(kind, object) {
                let rule = format!(
                    "{}, by the nswatch chart's isolation.fissionPods.baseline",
                    fault.rule
                );
                review
                    .violations
                    .push(sentence(&fault.field, &fault.value, &rule));
            }
        }
        if let Some((field, image)) = self.images.foreign(object) {
            let rule = "in the registry of packages a tenant may name only its own images";
            review.report(&field, image, rule);
        }
        match kind {
            "HTTPTrigger" => {
                review.route(&self.routes);
                review.ingress(&self.ingress);
            }
            "TimeTrigger" => {
                review.function_name();
                review.subpath();
            }
            "KubernetesWatchTrigger" => review.function_name(),
            "MessageQueueTrigger" => {
                review.function_name();
                review.topics(&self.topics);
            }
            _ => {}
        }
        review.violations
    }
}

/// One object, and what has been found in it.
struct Review<'a> {
    tenant: &'a str,
    granted: &'a Hosts,
    spec: &'a Value,
    violations: Vec<String>,
}

impl<'a> Review<'a> {
    /// A field of the spec, such as `ingressconfig.tls`.
    fn field(&self, path: &str) -> &'a Value {
        path.split('.').fold(self.spec, |value, key| &value[key])
    }

    fn text(&self, path: &str) -> &'a str {
        self.field(path).as_str().unwrap_or_default()
    }

    fn report(&mut self, field: &str, value: &str, rule: &str) {
        self.violations
            .push(sentence(&format!("spec.{field}"), value, rule));
    }

    fn require(&mut self, field: &str, rule: &str, holds: impl Fn(&str) -> bool) {
        let value = self.text(field);
        if !holds(value) {
            self.report(field, value, rule);
        }
    }

    fn references(&mut self, kind: &str, references: &References) {
        let rule = "a namespace must be the object's own, or one in the nswatch chart's betweenTenants.references.sharedNamespaces";
        let mut named = other_namespaces(kind, self.tenant, self.spec);
        named.retain(|(_, name)| references.enabled && !references.shares(name));
        named.dedup_by_key(|(field, _)| *field);
        for (field, name) in named {
            self.report(field, name, rule);
        }
    }

    fn has_ingress(&self) -> bool {
        self.spec["createingress"] == true || self.text("routeConfig.provider") == "ingress"
    }

    /// From Fission v1.26, `routeConfig` asks for an Ingress or an HTTPRoute. In an HTTPRoute, no
    /// host or no path means all.
    fn has_http_route(&self) -> bool {
        self.text("routeConfig.provider") == "gateway"
    }

    fn route(&mut self, routes: &Routes) {
        match routes.mode.as_str() {
            "host" => self.host(&format!("{}{}", self.tenant, routes.host_suffix)),
            "prefix" => self.paths(&format!("{}{}", routes.path_prefix, self.tenant)),
            _ => {}
        }
    }

    fn hostnames(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let hosts = self
            .field("routeConfig.hostnames")
            .as_array()
            .into_iter()
            .flatten();
        hosts.map(|host| host.as_str().unwrap_or_default())
    }

    fn host(&mut self, own: &str) {
        let (rule, granted) = (
            format!("the host must be {own}, or one that the tenant is granted"),
            self.granted,
        );
        let is_its = |host: &str| host == own || granted.cover(host);
        self.require("host", &rule, is_its);
        if self.has_ingress() {
            self.require("ingressconfig.host", &rule, |host| {
                host.is_empty() || is_its(host)
            });
        }
        let none = (self.hostnames().count() == 0 && self.has_http_route()).then_some("");
        if let Some(other) = self.hostnames().find(|host| !is_its(host)).or(none) {
            self.report("routeConfig.hostnames", other, &rule);
        }
    }

    /// Whether a field's path is only ever used on hosts that the tenant is granted.
    fn is_on_granted_host(&self, field: &str) -> bool {
        let has_own = match field {
            "ingressconfig.path" => self.granted.cover(self.text("ingressconfig.host")),
            "routeConfig.path" => self.hostnames().count() > 0,
            _ => self.granted.cover(self.text("host")),
        };
        // An Ingress for these takes its path from any of the fields.
        has_own && self.hostnames().all(|host| self.granted.cover(host))
    }

    fn paths(&mut self, own: &str) {
        let rule = format!("a path must be {own} or lie under {own}/");
        let mut fields = vec!["relativeurl", "prefix"];
        fields.retain(|field| !self.text(field).is_empty());
        if fields.is_empty() {
            self.report("relativeurl", "", &rule);
        }
        if self.has_ingress() && !self.text("ingressconfig.path").is_empty() {
            fields.push("ingressconfig.path");
        }
        if self.has_http_route() || !self.text("routeConfig.path").is_empty() {
            fields.push("routeConfig.path");
        }
        fields.retain(|field| !self.is_on_granted_host(field));
        for field in fields {
            self.require(field, &rule, |path| {
                path.strip_prefix(own)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            });
            // The router pastes a {variable:pattern} into one regular expression for the whole path.
            self.require(
                field,
                "a path may not hold a parenthesis, a vertical bar or a .. segment",
                |path| {
                    !path.contains(['(', ')', '|'])
                        && !path.split('/').skip(1).any(|segment| segment == "..")
                },
            );
        }
        if ROUTERS_OWN.contains(&own.split('/').nth(1).unwrap_or_default()) {
            self.violations.push(format!(
                "{own} belongs to the router itself: use another namespace, or another betweenTenants.routes.pathPrefix"
            ));
        }
    }

    fn ingress(&mut self, ingress: &Ingress) {
        if !ingress.restricted || !(self.has_ingress() || self.has_http_route()) {
            return;
        }
        let tenant = self.tenant;
        for config in ["ingressconfig", "routeConfig"] {
            let field = format!("{config}.annotations");
            let mut annotations = self.field(&field).as_object().into_iter().flatten();
            if let Some((key, _)) =
                annotations.find(|(key, _)| !ingress.annotations.allows(tenant, key))
            {
                self.report(&field, key, &unlisted("ingress.annotations"));
            }
            self.require(
                &format!("{config}.tls"),
                &unlisted("ingress.tlsSecrets"),
                |name| name.is_empty() || ingress.tls_secrets.allows(tenant, name),
            );
        }
    }

    /// A KEDA connector logs in with the tenant's own credential, so it may also name a topic with
    /// no dot, which bears no tenant's name.
    fn topics(&mut self, topics: &Topics) {
        let (tenant, is_keda) = (self.tenant, self.text("mqtkind") == "keda");
        for field in ["topic", "respTopic", "errorTopic"] {
            self.require(field, &unlisted("topics.allowed"), |topic| {
                !topics.restricted
                    || topic.is_empty()
                    || is_keda && !topic.contains('.')
                    || topics.allowed.allows(tenant, topic)
            });
        }
    }

    /// The trigger roles paste it into the path that they call.
    fn function_name(&mut self) {
        let rule =
            "a function's name has only letters, digits and, after the first, '-', '.' and '_'";
        self.require("functionref.name", rule, |name| {
            let mut characters = name.chars().enumerate();
            characters.all(|(at, c)| c.is_ascii_alphanumeric() || at > 0 && "-._".contains(c))
        });
    }

    /// The timer appends it to the function's path.
    fn subpath(&mut self) {
        let rule = "it must begin with / and have no . or .. segment, which could lead to another function";
        self.require("subpath", rule, |subpath| {
            (subpath.is_empty() || subpath.starts_with(['/', '?'])) && !has_dot_segment(subpath)
        });
        // There a function's path names no namespace, so its name could be taken for one.
        if self.tenant == "default" {
            let rule = "in the namespace default a subpath could lead to another tenant's function";
            self.require("subpath", rule, |subpath| {
                matches!(subpath.split('?').next(), Some("" | "/"))
            });
        }
    }
}

impl References {
    fn shares(&self, namespace: &str) -> bool {
        self.shared_namespaces.iter().any(|name| name == namespace)
    }
}

/// Each field of a spec that names a namespace other than the tenant, with that namespace.
fn other_namespaces<'a>(kind: &str, tenant: &str, spec: &'a Value) -> Vec<(&'static str, &'a str)> {
    let namespace = |reference: &'a Value| reference["namespace"].as_str().unwrap_or_default();
    let mut named = Vec::new();
    match kind {
        "Function" | "Package" => {
            named.push(("environment.namespace", namespace(&spec["environment"])));
            named.push((
                "package.packageref.namespace",
                namespace(&spec["package"]["packageref"]),
            ));
            for field in ["secrets", "configmaps"] {
                let listed = spec[field].as_array().into_iter().flatten();
                named.extend(listed.map(|reference| (field, namespace(reference))));
            }
            named.retain(|(_, name)| !name.is_empty());
        }
        // Here an empty namespace means every namespace.
        "KubernetesWatchTrigger" => named.push(("namespace", namespace(spec))),
        _ => {}
    }
    named.retain(|(_, name)| *name != tenant);
    named
}

fn sentence(field: &str, value: &str, rule: &str) -> String {
    let shown: String = value.chars().take(CHARACTERS_SHOWN).collect();
    let cut = if shown.len() < value.len() { "..." } else { "" };
    format!("{field} has {shown:?}{cut}, but {rule}")
}

fn unlisted(list: &str) -> String {
    format!("the nswatch chart's betweenTenants.{list} does not allow that")
}
