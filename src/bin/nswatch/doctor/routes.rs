//! HTTP triggers of different tenants that claim the same requests.

use std::collections::{HashMap, HashSet};

use nswatch::{
    Result,
    internals::{Meta, Object},
};

use super::{context::Doctor, finding::Finding};

struct Route<'a> {
    trigger: &'a Meta,
    host: &'a str,
    /// Without a trailing slash if it is a prefix, and with every `{variable}` as `{}`.
    path: String,
    is_prefix: bool,
    methods: Vec<&'a str>,
}

impl<'a> Route<'a> {
    fn of(trigger: &'a Object) -> Option<Self> {
        let text = |key| trigger.spec[key].as_str().filter(|text| !text.is_empty());
        let is_prefix = text("prefix").is_some();
        let path = text("prefix")
            .map(|prefix| prefix.trim_end_matches('/'))
            .or(text("relativeurl"))?;
        let segments: Vec<_> = path
            .split('/')
            .map(|segment| {
                if segment.starts_with('{') {
                    "{}"
                } else {
                    segment
                }
            })
            .collect();
        let methods = trigger.spec["methods"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|method| method.as_str());
        Some(Self {
            trigger: &trigger.metadata,
            host: text("host").unwrap_or_default(),
            path: segments.join("/"),
            is_prefix,
            methods: methods.chain(text("method")).collect(),
        })
    }

    fn competes_with(&self, other: &Self) -> bool {
        let any_method = self.methods.is_empty() || other.methods.is_empty();
        self.trigger.namespace != other.trigger.namespace
            && (self.host.is_empty() || other.host.is_empty() || self.host == other.host)
            && (any_method
                || self
                    .methods
                    .iter()
                    .any(|method| other.methods.contains(method)))
    }
}

pub async fn check(doctor: &Doctor<'_>, served: &[&Meta]) -> Result<Vec<Finding>> {
    let served: HashSet<_> = served.iter().map(|namespace| &namespace.name).collect();
    let mut triggers = doctor
        .list("/apis/fission.io/v1", None, "httptriggers")
        .await?;
    triggers.retain(|trigger| served.contains(&trigger.metadata.namespace));
    Ok(conflicts(&triggers, doctor.only))
}

/// One finding for each trigger that loses requests, naming one that takes them.
fn conflicts(triggers: &[Object], only: Option<&str>) -> Vec<Finding> {
    let routes: Vec<_> = triggers.iter().filter_map(Route::of).collect();
    let mut by_path = HashMap::<_, Vec<_>>::new();
    routes
        .iter()
        .for_each(|route| by_path.entry(route.path.as_str()).or_default().push(route));
    let at = |path| by_path.get(path).into_iter().flatten();
    let findings = routes.iter().filter_map(|route| {
        let above =
            route.path.match_indices('/').flat_map(|(end, _)| at(&route.path[..end])).filter(|other| other.is_prefix);
        let concerns =
            |other: &Route<'_>| only.is_none_or(|name| [route, other].iter().any(|one| one.trigger.namespace == name));
        let rival = at(&route.path).chain(above).find(|other| route.competes_with(other) && concerns(other))?.trigger;
        let (name, path) = (&route.trigger.name, if route.path.is_empty() { "/" } else { &route.path });
        Some(Finding::new(
            "route-conflict",
            &route.trigger.namespace,
            format!(
                "the HTTPTrigger {name} shares {path} with {}/{}, and the router serves only one",
                rival.namespace, rival.name
            ),
            "change one path or host; the chart's betweenTenants.routes.mode keeps tenants apart for good",
        ))
    });
    findings.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn routes_conflict_only_when_one_request_could_match_both() {
        let url = |path| json!({"relativeurl": path, "methods": ["GET"]});
        for (first, second, losers) in [
            (url("/x"), url("/x"), &["a", "b"][..]),
            (url("/x/{id}"), url("/x/{name}"), &["a", "b"]),
            (json!({"prefix": "/"}), url("/x"), &["b"]),
            (json!({"prefix": "/x"}), url("/x/y"), &["b"]),
            (json!({"prefix": "/x"}), url("/xy"), &[]),
            (url("/x"), url("/x/y"), &[]),
            (
                url("/x"),
                json!({"relativeurl": "/x", "method": "POST"}),
                &[],
            ),
            (
                json!({"relativeurl": "/x", "host": "a"}),
                json!({"relativeurl": "/x", "host": "b"}),
                &[],
            ),
        ] {
            let trigger = |namespace, spec| {
                Object::from_json(&json!({"metadata": {"namespace": namespace}, "spec": spec}))
                    .unwrap()
            };
            let found = conflicts(&[trigger("a", &first), trigger("b", &second)], None);
            assert_eq!(
                found
                    .iter()
                    .map(|finding| &finding.namespace)
                    .collect::<Vec<_>>(),
                losers,
                "{first} {second}"
            );
        }
    }
}
