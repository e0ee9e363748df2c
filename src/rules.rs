//! The rules between tenants: what the chart's admission policies say of a new object. Pure.
//!
//! The policies judge only writes to a labelled namespace. These judge an object whenever it was
//! made. `tests/cluster/rules_test.go` holds the two to the same verdicts.

use serde::Deserialize;
use serde_json::Value;

use crate::base::{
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
    pub const KINDS: [(&str, &str); 6] = [
        ("Function", "functions"),
        ("Package", "packages"),
        ("HTTPTrigger", "httptriggers"),
        ("TimeTrigger", "timetriggers"),
        ("KubernetesWatchTrigger", "kuberneteswatchtriggers"),
        ("MessageQueueTrigger", "messagequeuetriggers"),
    ];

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
    pub fn violations(&self, kind: &str, object: &Object) -> Vec<String> {
        let mut review = Review {
            tenant: &object.metadata.namespace,
            spec: &object.spec,
            violations: Vec::new(),
        };
        review.references(kind, &self.references);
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
        let shown: String = value.chars().take(CHARACTERS_SHOWN).collect();
        let cut = if shown.len() < value.len() { "..." } else { "" };
        self.violations
            .push(format!("spec.{field} has {shown:?}{cut}, but {rule}"));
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

    fn host(&mut self, own: &str) {
        let rule = format!("the host must be {own}");
        self.require("host", &rule, |host| host == own);
        if self.has_ingress() {
            self.require("ingressconfig.host", &rule, |host| {
                host.is_empty() || host == own
            });
        }
        let field = "routeConfig.hostnames";
        let hosts = self.field(field).as_array().map_or(&[][..], Vec::as_slice);
        if let Some(other) = hosts.iter().find(|host| *host != own) {
            self.report(field, other.as_str().unwrap_or_default(), &rule);
        } else if hosts.is_empty() && self.has_http_route() {
            self.report(field, "", &rule);
        }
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

    /// Fission's Kafka role subscribes for every trigger, whatever type of queue it names.
    fn topics(&mut self, topics: &Topics) {
        let tenant = self.tenant;
        for field in ["topic", "respTopic", "errorTopic"] {
            self.require(field, &unlisted("topics.allowed"), |topic| {
                !topics.restricted || topic.is_empty() || topics.allowed.allows(tenant, topic)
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

fn unlisted(list: &str) -> String {
    format!("the nswatch chart's betweenTenants.{list} does not allow that")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn violations(rules: &Value, tenant: &str, kind: &str, spec: &Value) -> Vec<String> {
        let object = json!({"metadata": {"namespace": tenant}, "spec": spec});
        let rules = Rules::deserialize(rules).unwrap();
        rules.violations(kind, &Object::deserialize(object).unwrap())
    }

    /// Each case has a spec of the tenant acme, and the fields that are at fault.
    fn check(rules: &Value, kind: &str, cases: &[(Value, &[&str])]) {
        for (spec, want) in cases {
            let found = violations(rules, "acme", kind, spec);
            let fields: Vec<_> = found
                .iter()
                .map(|text| &text[5..text.find(' ').unwrap()])
                .collect();
            assert_eq!(fields, *want, "{spec}: {found:?}");
        }
    }

    #[test]
    fn references_stay_in_the_tenant_or_a_shared_namespace() {
        let rules = json!({"references": {"enabled": true, "sharedNamespaces": ["runtimes"]}});
        let to = |name| json!({"namespace": name});
        check(
            &rules,
            "Function",
            &[
                (
                    json!({"environment": to("runtimes"), "package": {"packageref": to("acme")}, "secrets": [to("")], "configmaps": null}),
                    &[],
                ),
                (
                    json!({"environment": to("other"), "package": {"packageref": to("acme2")}}),
                    &["environment.namespace", "package.packageref.namespace"],
                ),
                (
                    json!({"secrets": [to("acme"), to("a"), to("b")], "configmaps": [to("a")]}),
                    &["secrets", "configmaps"],
                ),
            ],
        );
        check(
            &rules,
            "KubernetesWatchTrigger",
            &[
                (to("acme"), &[]),
                (to("other"), &["namespace"]),
                (to(""), &["namespace"]),
            ],
        );
    }

    #[test]
    fn routes_stay_under_the_tenants_prefix_or_host() {
        let rules = json!({"routes": {"mode": "prefix", "pathPrefix": "/t/"}});
        check(
            &rules,
            "HTTPTrigger",
            &[
                (
                    json!({"prefix": "/t/acme", "relativeurl": "/t/acme/{id:[0-9]+}/a..b", "ingressconfig": {"path": "/"}}),
                    &[],
                ),
                (json!({}), &["relativeurl"]),
                (json!({"relativeurl": "/t/acme2"}), &["relativeurl"]),
                (
                    json!({"relativeurl": "/t/acme", "prefix": "/"}),
                    &["prefix"],
                ),
                (json!({"relativeurl": "/t/acme/../b"}), &["relativeurl"]),
                (
                    json!({"relativeurl": "/t/acme/{x:a)|(?:.*}"}),
                    &["relativeurl"],
                ),
                (
                    json!({"prefix": "/t/acme", "createingress": true, "ingressconfig": {"path": "/"}}),
                    &["ingressconfig.path"],
                ),
            ],
        );
        let rules = json!({"routes": {"mode": "prefix", "pathPrefix": "/"}});
        let found = violations(&rules, "auth", "HTTPTrigger", &json!({"prefix": "/auth"}));
        assert!(found[0].contains("belongs to the router"));

        let rules = json!({"routes": {"mode": "host", "hostSuffix": ".example"}});
        let with = |host| json!({"host": "acme.example", "createingress": true, "ingressconfig": {"host": host}});
        check(
            &rules,
            "HTTPTrigger",
            &[
                (with(""), &[]),
                (with("*"), &["ingressconfig.host"]),
                (json!({}), &["host"]),
            ],
        );
    }

    #[test]
    fn an_allow_list_knows_only_the_tenants_name_and_a_last_star() {
        let rules = json!({
            "topics": {"restricted": true, "allowed": ["{namespace}.*", "a*c", "news"]},
            "ingress": {"restricted": true, "annotations": ["example.com/*"], "tlsSecrets": ["tls-{namespace}"]},
        });
        check(
            &rules,
            "MessageQueueTrigger",
            &[
                (
                    json!({"topic": "acme.in", "respTopic": "news", "errorTopic": "a*c"}),
                    &[],
                ),
                (
                    json!({"topic": "acme-in", "respTopic": "news2", "errorTopic": "abc"}),
                    &["topic", "respTopic", "errorTopic"],
                ),
                (
                    json!({"topic": "{namespace}.in", "messageQueueType": "rabbitmq"}),
                    &["topic"],
                ),
            ],
        );
        let with = |creates, key: &str, tls| json!({"createingress": creates, "ingressconfig": {"annotations": {key: "x"}, "tls": tls}});
        check(
            &rules,
            "HTTPTrigger",
            &[
                (with(true, "example.com/a", "tls-acme"), &[]),
                (
                    with(true, "example.org/a", "tls-other"),
                    &["ingressconfig.annotations", "ingressconfig.tls"],
                ),
                (with(false, "example.org/a", "tls-other"), &[]),
            ],
        );
    }

    #[test]
    fn a_trigger_stays_in_its_functions_path_whatever_the_values() {
        let is_fine = |tenant, subpath| {
            violations(
                &json!({}),
                tenant,
                "TimeTrigger",
                &json!({"subpath": subpath}),
            )
            .is_empty()
        };
        for subpath in [
            "",
            "/",
            "/a/b.c",
            "/...",
            "/..a",
            "?to=/../",
            "/a#/..",
            "/%252e%252e",
        ] {
            assert!(is_fine("acme", subpath), "{subpath}");
        }
        for subpath in [
            "2",
            "..",
            "/..",
            "/../b",
            "/./",
            "/%2E./b",
            "/a%2F..%2fb",
            "/..?a",
            "/..#",
        ] {
            assert!(!is_fine("acme", subpath), "{subpath}");
        }
        assert!(is_fine("default", "/?a=/b") && !is_fine("default", "/b"));
        let named = |name| json!({"functionref": {"name": name}});
        for kind in [
            "TimeTrigger",
            "KubernetesWatchTrigger",
            "MessageQueueTrigger",
        ] {
            let fault: &[_] = &["functionref.name"];
            check(
                &json!({}),
                kind,
                &[
                    (named("a-1.b"), &[]),
                    (named(".."), fault),
                    (named("a/b"), fault),
                    (named("a%2fb"), fault),
                ],
            );
        }
    }

    #[test]
    fn rules_that_are_off_and_specs_of_any_shape_give_nothing() {
        let loose = json!({"environment": {"namespace": "b"}, "topic": "b", "createingress": true, "ingressconfig": {"tls": "b"}});
        for (kind, _) in Rules::KINDS {
            for spec in [
                &loose,
                &json!(null),
                &json!([1]),
                &json!({"secrets": [1], "package": "x"}),
            ] {
                assert_eq!(violations(&json!({}), "acme", kind, spec), [""; 0]);
            }
        }
    }

    #[test]
    fn a_violation_is_one_short_line() {
        let name = "é\n".repeat(100_000);
        let found = violations(
            &json!({}),
            "acme",
            "TimeTrigger",
            &json!({"functionref": {"name": name}}),
        );
        assert!(
            found[0].len() < 400 && !found[0].contains('\n'),
            "{found:?}"
        );
    }
}
