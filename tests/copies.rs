//! Holds the Go module's and the chart's copies of the roles, kinds and labels to Rust's tables.

use std::{collections::BTreeSet, fs, path::Path};

use nswatch::{
    DEFAULT_SELECTOR, Role,
    internals::{
        Duty, MANAGED_BY, PAGES, PLAN_LABEL, POD_SECURITY_LABEL, ROLE_LABEL, Rules, SUSPENDED_LABEL,
    },
};
use serde_json::Value;

type Names = BTreeSet<String>;

/// A file, or all the files under a folder.
fn read(path: impl AsRef<Path>) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    match fs::read_dir(&path) {
        Ok(entries) => entries.map(|entry| read(entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path:?}: {error}")),
    }
}

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap()
}

/// The words that follow each `start`, up to the next `end`.
fn words(text: &str, start: &str, end: fn(char) -> bool) -> Names {
    let lists = text
        .split(start)
        .skip(1)
        .filter_map(|rest| rest.split(end).next());
    let words = lists.flat_map(|list| list.split([',', ' ', '"', '\t', '\n']));
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn roles(keep: impl Fn(Role) -> bool) -> Names {
    // The caller is set under the chart's `customer`.
    let kept = Role::ALL
        .iter()
        .filter(|role| **role != Role::Caller && keep(**role));
    kept.map(Role::to_string).collect()
}

fn keys(map: &Value, keep: impl Fn(&Value) -> bool) -> Names {
    let kept = map
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, value)| keep(value));
    kept.map(|(key, _)| key.clone()).collect()
}

#[test]
fn the_roles_agree() {
    let in_go = words(&read("go/options.go"), " Role = \"", |c| c == '"');
    assert_eq!(in_go, roles(|role| !role.has(Duty::RunsInTenant)));

    let (values, rules) = (
        yaml("deploy/chart/values.yaml"),
        yaml("deploy/chart/rules.yaml"),
    );
    let rules = &rules["roles"];
    for listed in [&values["roles"], rules] {
        assert_eq!(keys(listed, |_| true), roles(|_| true));
    }
    for (field, duty) in [
        ("inTenant", Duty::RunsInTenant),
        ("calls", Duty::CallsFunctions),
        ("starts", Duty::SignsForPods),
    ] {
        let marked = keys(rules, |role| !role[field].is_null());
        assert_eq!(marked, roles(|role| role.has(duty)), "{field}");
    }
    for role in roles(|role| role != Role::Storagesvc) {
        let (group, resource) = role.parse::<Role>().unwrap().probe();
        let grants = |rule: &Value| {
            let has =
                |field: &str, name: &str| rule[field].as_array().unwrap().contains(&name.into());
            has("apiGroups", group) && has("resources", resource) && has("verbs", "get")
        };
        let granted = rules[&role]["tenant"].as_array().unwrap();
        assert!(granted.iter().any(grants), "{role} may not get {resource}");
    }
}

#[test]
fn the_kinds_agree() {
    let (kinds, resources): (Names, Names) = (Rules::KINDS.iter())
        .map(|(kind, resource)| (kind.to_string(), resource.to_string()))
        .unzip();
    let go = read("go/informers/served.go");
    assert_eq!(words(&go, "judgedKinds = []string{", |c| c == '}'), kinds);

    let matched = "{apiGroups: [fission.io], apiVersions: [v1], resources: [";
    let templates = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/chart/templates");
    let files = fs::read_dir(templates).unwrap().map(|entry| entry.unwrap());
    // The guard is about accounts, and the limits bind no stored object.
    let rules = files.filter(|file| {
        let name = file.file_name().to_string_lossy().into_owned();
        !name.contains("guard") && name != "limits.yaml"
    });
    let policies: String = rules.map(|file| read(file.path())).collect();
    assert_eq!(words(&policies, matched, |c| c == ']'), resources);
}

#[test]
fn the_labels_agree() {
    let (key, value) = DEFAULT_SELECTOR.split_once('=').unwrap();
    let go = Vec::from_iter(read("go/label.go").split_whitespace()).join(" ");
    for (name, want) in [
        ("ManagedNamespaceLabelKey", key),
        ("ManagedNamespaceLabelValue", value),
        ("PlanLabelKey", PLAN_LABEL),
        ("SuspendedLabelKey", SUSPENDED_LABEL),
    ] {
        assert!(go.contains(&format!("{name} = {want:?}")), "{name}");
    }

    let label = &yaml("deploy/chart/values.yaml")["tenantLabel"];
    assert!(label["key"] == key && label["value"] == value, "{label}");
    let templates = read("deploy/chart/templates");
    for label in [
        PLAN_LABEL,
        SUSPENDED_LABEL,
        ROLE_LABEL,
        MANAGED_BY,
        POD_SECURITY_LABEL,
    ] {
        assert!(templates.contains(label), "the chart lacks {label}");
    }
    let ours = |text: &str| {
        words(text, "nswatch.fission.io/", |c| {
            !c.is_alphanumeric() && c != '-'
        })
    };
    let unknown = &ours(&templates) - &ours(&read("src/base/labels.rs"));
    assert!(unknown.is_empty(), "src/base/labels.rs lacks {unknown:?}");
}

#[test]
fn the_backlogs_pages_and_writers_agree() {
    let template = read("deploy/chart/templates/billing.yaml");
    assert!(template.contains(&format!("range until {PAGES} ")));
    let start = r#""nswatch-backlog" "kind" "Role" "roles" (list"#;
    assert_eq!(
        words(&template, start, |c| c == ')'),
        roles(|role| role.has(Duty::Bills))
    );
}
