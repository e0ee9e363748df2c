//! HTTP triggers that take requests meant for someone else.

use std::collections::HashMap;

use nswatch::{
    Result,
    internals::{Object, Query, Rules},
};
use regex::bytes::RegexBuilder;

use super::{context::Doctor, finding::Finding, namespaces::Namespaces};
use crate::fields::FISSION;

const INTERNAL: &str = "fission-function";
const MAX_PATTERN_BYTES: usize = 1 << 16;
const METHODS: [&str; 9] = [
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE",
];

struct Route {
    namespace: String,
    name: String,
    host: String,
    /// Without a trailing slash if it is a prefix.
    path: String,
    is_prefix: bool,
    methods: Vec<&'static str>,
}

impl Route {
    fn of(trigger: Object) -> Option<Self> {
        let text = |key| trigger.spec[key].as_str().filter(|text| !text.is_empty());
        let path = text("prefix")
            .map(|prefix| prefix.trim_end_matches('/'))
            .or(text("relativeurl"))?;
        let listed = trigger.spec["methods"].as_array().into_iter().flatten();
        let listed: Vec<_> = listed
            .filter_map(|method| method.as_str())
            .chain(text("method"))
            .collect();
        let is_listed = |method: &&str| {
            listed.is_empty() || listed.iter().any(|one| one.eq_ignore_ascii_case(method))
        };
        Some(Self {
            host: text("host").unwrap_or_default().to_owned(),
            path: path.to_owned(),
            is_prefix: text("prefix").is_some(),
            methods: METHODS.into_iter().filter(is_listed).collect(),
            namespace: trigger.metadata.namespace,
            name: trigger.metadata.name,
        })
    }

    fn shown_path(&self) -> &str {
        if self.path.is_empty() {
            "/"
        } else {
            &self.path
        }
    }

    /// The router tries triggers before its own routes, which Fission's roles call at the host `router.NAMESPACE`.
    fn captures_internal_routes(&self, fission_namespace: &str) -> bool {
        if !self.host.is_empty() && self.host != format!("router.{fission_namespace}") {
            return false;
        }
        let (pattern, has_more) = first_segment(&self.path);
        let goes_on = has_more || self.is_prefix;
        if !pattern.contains("(?:") {
            return self.path.is_empty() || goes_on && pattern == regex::escape(INTERNAL);
        }
        // A pattern may match slashes too.
        let whole = RegexBuilder::new(&format!("^{pattern}$"))
            .unicode(false)
            .size_limit(MAX_PATTERN_BYTES)
            .build();
        whole.is_ok_and(|whole| {
            goes_on && whole.is_match(INTERNAL.as_bytes())
                || whole.is_match(format!("{INTERNAL}/tenant/function").as_bytes())
        })
    }

    /// The segments of the path, with every `{variable}` as `{}`.
    fn segments(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').map(|segment| match segment {
            _ if segment.starts_with('{') => "{}",
            _ => segment,
        })
    }
}

/// Requests that a route takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim<'a> {
    /// A number from [`Claims::paths`].
    path: usize,
    /// Those below the path, rather than at it.
    below: bool,
    /// `None` gathers the routes of every host.
    host: Option<&'a str>,
    method: &'static str,
}

/// Finds a route's rivals in steps that depend on its own size, not on how many routes there are.
#[derive(Default)]
struct Claims<'a> {
    /// Numbers each path, given its parent's number and its last segment.
    paths: HashMap<(usize, &'a str), usize>,
    /// Routes of two namespaces are enough, since one of them is always another's.
    holders: HashMap<Claim<'a>, Vec<&'a Route>>,
}

impl<'a> Claims<'a> {
    fn of(routes: impl Iterator<Item = &'a Route>) -> Self {
        let mut claims = Self::default();
        routes.for_each(|route| claims.add(route));
        claims
    }

    fn add(&mut self, route: &'a Route) {
        let path = route.segments().fold(0, |parent, segment| {
            let next = self.paths.len() + 1;
            *self.paths.entry((parent, segment)).or_insert(next)
        });
        for below in [false].into_iter().chain(route.is_prefix.then_some(true)) {
            for host in [None, Some(route.host.as_str())] {
                for &method in &route.methods {
                    let claim = Claim {
                        path,
                        below,
                        host,
                        method,
                    };
                    let holders = self.holders.entry(claim).or_default();
                    if holders.len() < 2
                        && holders.iter().all(|one| one.namespace != route.namespace)
                    {
                        holders.push(route);
                    }
                }
            }
        }
    }

    /// Routes that match a request which this one matches, the nearest first.
    fn overlapping(&self, route: &'a Route) -> impl Iterator<Item = &'a Route> {
        let depth = route.segments().count();
        let paths = route.segments().scan(0, |path, segment| {
            *path = *self.paths.get(&(*path, segment))?;
            Some(*path)
        });
        let paths: Vec<_> = paths.zip(1..).collect();
        let hosts: &[_] = match route.host.as_str() {
            "" => &[None],
            host => &[Some(host), Some("")],
        };
        let mut claims = Vec::new();
        for &(path, level) in paths.iter().rev() {
            let below = level < depth;
            for &host in hosts {
                let methods = route.methods.iter();
                let found = methods.filter_map(|&method| {
                    self.holders.get(&Claim {
                        path,
                        below,
                        host,
                        method,
                    })
                });
                claims.extend(found.flatten().copied());
            }
        }
        claims.into_iter()
    }
}

pub async fn check(
    doctor: &Doctor<'_>,
    namespaces: &Namespaces,
    rules: Option<&Rules>,
) -> Result<Vec<Finding>> {
    let mut routes = Vec::new();
    let triggers = Query::new(FISSION, None, "httptriggers");
    let keep = |trigger: Object| {
        let namespace = &trigger.metadata.namespace;
        let is_refused = namespaces.under_rules.contains(namespace)
            && rules.is_some_and(|rules| {
                rules.enforce && !rules.violations("HTTPTrigger", &trigger).is_empty()
            });
        if namespaces.served.contains(namespace) && !is_refused {
            routes.extend(Route::of(trigger));
        }
    };
    doctor.each(triggers, keep).await?;
    let mut findings = conflicts(&routes, doctor.only);
    let home = &doctor.fission_namespace;
    // From v1.23 those routes have a listener and a Service of their own, which no trigger reaches.
    let internal = Query::new("/api/v1", Some(home), "services").named("router-internal");
    let captures: Vec<_> = routes
        .iter()
        .filter(|route| route.captures_internal_routes(home))
        .collect();
    if !captures.is_empty() && !doctor.finds(internal).await? {
        findings.extend(captures.into_iter().map(|route| {
            let message = format!(
                "the HTTPTrigger {} has the path {}, so it takes the calls that timers, watches and queues make to other functions under /{INTERNAL}/",
                route.name,
                route.shown_path()
            );
            let fix = "give it a host, or a path with a first segment of its own; the chart's betweenTenants.routes.mode forbids such paths for good";
            Finding::new("captured-internal-route", &route.namespace, message, fix)
        }));
    }
    Ok(findings)
}

/// The first segment of a path template as a regular expression, and whether more segments follow.
fn first_segment(path: &str) -> (String, bool) {
    let (mut pattern, mut variable, mut depth) = (String::new(), String::new(), 0);
    for c in path.strip_prefix('/').unwrap_or(path).chars() {
        match (c, depth) {
            ('/', 0) => return (pattern, true),
            ('{', 0) => variable.clear(),
            (_, 0) => pattern += &regex::escape(c.encode_utf8(&mut [0; 4])),
            ('}', 1) => {
                pattern += &format!(
                    "(?:{})",
                    variable.split_once(':').map_or("[^/]+", |(_, given)| given)
                )
            }
            _ => variable.push(c),
        }
        depth += i32::from(c == '{') - i32::from(c == '}' && depth > 0);
    }
    (pattern, false)
}

/// One finding for each trigger that loses requests, naming one that takes them.
fn conflicts(routes: &[Route], only: Option<&str>) -> Vec<Finding> {
    let is_asked = |route: &&Route| only.is_none_or(|name| route.namespace == name);
    let all = Claims::of(routes.iter());
    let asked = Claims::of(routes.iter().filter(|route| only == Some(&route.namespace)));
    let findings = routes.iter().filter_map(|route| {
        let mut others = if is_asked(&route) { &all } else { &asked }.overlapping(route);
        let rival = others.find(|other| other.namespace != route.namespace)?;
        let message = format!(
            "the HTTPTrigger {} shares {} with {}/{}, and the router serves only one",
            route.name,
            route.shown_path(),
            rival.namespace,
            rival.name
        );
        let fix = "change one path or host; the chart's betweenTenants.routes.mode keeps tenants apart for good";
        Some(Finding::new("route-conflict", &route.namespace, message, fix))
    });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn route(namespace: &str, spec: &Value) -> Route {
        let trigger = json!({"metadata": {"namespace": namespace}, "spec": spec});
        Route::of(Object::from_json(&trigger).unwrap()).unwrap()
    }

    fn losers(routes: &[Route], only: Option<&str>) -> Vec<String> {
        let findings = conflicts(routes, only).into_iter();
        findings.map(|finding| finding.namespace).collect()
    }

    #[test]
    fn routes_conflict_only_when_one_request_could_match_both() {
        let url = |path| json!({"relativeurl": path, "methods": ["GET"]});
        let at = |host| json!({"relativeurl": "/x", "host": host});
        for (first, second, want) in [
            (url("/x"), url("/x"), &["a", "b"][..]),
            (url("/x/{id}"), url("/x/{name}"), &["a", "b"]),
            (json!({"prefix": "/"}), url("/x"), &["b"]),
            (json!({"prefix": "/x"}), url("/x/y"), &["b"]),
            (json!({"prefix": "/x/"}), url("/x"), &["a", "b"]),
            (json!({"prefix": "/x"}), url("/xy"), &[]),
            (url("/x"), url("/x/y"), &[]),
            (
                url("/x"),
                json!({"relativeurl": "/x", "method": "POST"}),
                &[],
            ),
            (at("a"), at("b"), &[]),
            (at("a"), at("a"), &["a", "b"]),
            (at("a"), url("/x"), &["a", "b"]),
        ] {
            let routes = [route("a", &first), route("b", &second)];
            assert_eq!(losers(&routes, None), want, "{first} {second}");
        }
    }

    #[test]
    fn a_trigger_captures_internal_routes_if_it_can_match_one() {
        let url = |path| json!({"relativeurl": path});
        for (spec, want) in [
            (json!({"prefix": "/"}), true),
            (json!({"prefix": "/fission-function"}), true),
            (json!({"prefix": "/", "host": "router.fission"}), true),
            (url("/fission-function/victim/hello"), true),
            (url("/{a}/{b}/{c}"), true),
            (url("/fission-{a:[^/]{8}}/x"), true),
            (url("/{rest:.*}"), true),
            (json!({"prefix": "/", "host": "shop.example"}), false),
            (json!({"prefix": "/fission"}), false),
            (url("/"), false),
            (url("/{id}"), false),
            (url(r"/{id:\d+}/x"), false),
            (url("/{broken:(}/x"), false),
            (url("/acme/fission-function/x"), false),
        ] {
            assert_eq!(
                route("a", &spec).captures_internal_routes("fission"),
                want,
                "{spec}"
            );
        }
    }

    #[test]
    fn one_tenants_conflicts_are_found_behind_those_of_others() {
        let routes = [
            route("a", &json!({"relativeurl": "/x"})),
            route("b", &json!({"relativeurl": "/x"})),
            route("b", &json!({"relativeurl": "/y"})),
            route("c", &json!({"relativeurl": "/y"})),
            route("asked", &json!({"relativeurl": "/x"})),
        ];
        assert_eq!(losers(&routes, Some("asked")), ["a", "b", "asked"]);
    }

    #[test]
    fn a_route_is_compared_with_few_others_however_many_share_its_path() {
        const ROUTES: usize = 2000;
        type Shape = fn(usize) -> (String, String);
        let shapes: [(Shape, usize); 3] = [
            (|n| (format!("t{n}"), String::new()), ROUTES),
            (|n| (format!("t{n}"), format!("host{n}")), 0),
            (|_| ("one".to_owned(), String::new()), 0),
        ];
        for (shape, want) in shapes {
            let routes = (0..ROUTES).map(shape).map(|(namespace, host)| {
                route(
                    &namespace,
                    &json!({"prefix": "/hello", "host": host, "method": "GET"}),
                )
            });
            let routes: Vec<_> = routes.collect();
            let claims = Claims::of(routes.iter());
            let compared = routes.iter().map(|route| claims.overlapping(route).count());
            assert!(compared.max() <= Some(2));
            assert_eq!(losers(&routes, None).len(), want);
        }
    }

    #[test]
    fn a_deep_path_is_stored_once_for_each_segment() {
        let deep = route("a", &json!({"relativeurl": "/x".repeat(100_000)}));
        let routes = [deep, route("b", &json!({"prefix": "/x"}))];
        assert_eq!(Claims::of(routes.iter()).paths.len(), 100_001);
        assert_eq!(losers(&routes, None), ["a"]);
    }
}
