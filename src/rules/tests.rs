use serde_json::json;

use super::*;

fn violations(rules: &Value, tenant: &str, kind: &str, spec: &Value) -> Vec<String> {
    let object = json!({"metadata": {"namespace": tenant}, "spec": spec});
    let rules = Rules::deserialize(rules).unwrap();
    rules.violations(
        kind,
        &Object::deserialize(object).unwrap(),
        &Default::default(),
    )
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

#[test]
fn a_pod_is_held_to_baseline_wherever_its_spec_stands() {
    let rules = json!({"baselinePods": true});
    let root = json!({"securityContext": {"privileged": true}});
    check(
        &rules,
        "Environment",
        &[
            (
                json!({"runtime": {"container": null, "podspec": {"containers": null, "hostPID": false}}}),
                &[],
            ),
            (
                json!({"runtime": {"container": root}}),
                &["runtime.container.securityContext.privileged"],
            ),
            (
                json!({"builder": {"podspec": {"hostIPC": true, "initContainers": [{}, root, root]}}}),
                &[
                    "builder.podspec.hostIPC",
                    "builder.podspec.initContainers.securityContext.privileged",
                ],
            ),
        ],
    );
    assert_eq!(
        violations(
            &json!({}),
            "acme",
            "Function",
            &json!({"podspec": {"hostPID": true}})
        ),
        [""; 0]
    );
}

#[test]
fn an_upgrade_turns_on_what_was_off_and_keeps_the_operators_lists() {
    let old = json!({"references": {"enabled": true}, "topics": {"allowed": ["news"]}});
    let old = Rules::deserialize(old).unwrap();
    let new = json!({
        "enforce": true, "baselinePods": true, "references": {"enabled": true},
        "topics": {"restricted": true, "allowed": ["news"]},
        "ingress": {"restricted": true, "tlsSecrets": ["{namespace}.*"]},
    });
    assert_eq!(old.upgraded(), Rules::deserialize(new).unwrap());
    assert_eq!(
        (old.turned_off().len(), old.upgraded().turned_off().len()),
        (4, 0)
    );
}
