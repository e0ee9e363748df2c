//! The Fission roles that are deployed, and their images.

use nswatch::{
    Result, Role,
    internals::{Object, Query},
};
use serde_json::Value;

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
};

/// The flag that makes fission-bundle play each role. storagesvc gets no binding, so it has none.
const ROLE_FLAGS: [(&str, Option<Role>); 10] = [
    ("--executorPort", Some(Role::Executor)),
    ("--routerPort", Some(Role::Router)),
    ("--builderMgr", Some(Role::Buildermgr)),
    ("--timer", Some(Role::Timer)),
    ("--kubewatcher", Some(Role::Kubewatcher)),
    ("--mqt", Some(Role::Kafka)),
    ("--mqt_keda", Some(Role::Keda)),
    ("--canaryConfig", Some(Role::Canaryconfig)),
    ("--logger", Some(Role::Logger)),
    ("--storageServicePort", None),
];

pub struct Workload {
    /// Such as `deployment/router`.
    pub name: String,
    pub role: Option<Role>,
    pub service_account: String,
    pub static_namespaces: Vec<String>,
    container: String,
    image: String,
}

pub async fn find(doctor: &Doctor<'_>) -> Result<Vec<Workload>> {
    let mut found = Vec::new();
    for (kind, resource) in [("deployment", "deployments"), ("daemonset", "daemonsets")] {
        let query = Query::new("/apis/apps/v1", Some(&doctor.fission_namespace), resource);
        found.extend(
            doctor
                .gather(query, |object| workload(kind, &object))
                .await?,
        );
    }
    Ok(found)
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[key].as_array().into_iter().flatten()
}

fn workload(kind: &str, object: &Object) -> Option<Workload> {
    let pod = &object.spec["template"]["spec"];
    let (container, role) = items(pod, "containers").find_map(|container| {
        let mut flags = items(container, "command")
            .chain(items(container, "args"))
            .filter_map(|word| word.as_str()?.split('=').next());
        flags
            .find_map(|flag| ROLE_FLAGS.iter().find(|(known, _)| *known == flag))
            .map(|(_, role)| (container, *role))
    })?;
    let lists_namespaces = |variable: &&Value| {
        matches!(
            variable["name"].as_str(),
            Some("FISSION_DEFAULT_NAMESPACE" | "FISSION_RESOURCE_NAMESPACES")
        )
    };
    let lists = items(container, "env")
        .filter(lists_namespaces)
        .filter_map(|variable| variable["value"].as_str());
    Some(Workload {
        name: format!("{kind}/{}", object.metadata.name),
        role,
        service_account: pod["serviceAccountName"]
            .as_str()
            .unwrap_or("default")
            .to_owned(),
        static_namespaces: lists
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect(),
        container: container["name"].as_str()?.to_owned(),
        image: container["image"].as_str()?.to_owned(),
    })
}

/// Whether this is one of Fission's own releases, from its registry or a mirror.
fn is_stock(image: &str) -> bool {
    let named = image.split('@').next().unwrap_or(image);
    let (repository, tag) = named
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((named, "latest"));
    let is_release = tag == "latest"
        || tag
            .trim_start_matches('v')
            .split('.')
            .all(|part| part.parse::<u32>().is_ok());
    is_release && format!("/{repository}").ends_with("/fission/fission-bundle")
}

impl Workload {
    pub fn check_image(&self, fission_namespace: &str) -> Option<Finding> {
        let Self {
            name,
            image,
            container,
            ..
        } = self;
        let harm = if self.role.is_some() {
            "ignores the label"
        } else {
            "prunes the archives of labelled tenants"
        };
        let (target, container) = (shell_word(name), shell_word(container));
        let fix = format!(
            "build a ported bundle, then: kubectl set image -n {fission_namespace} {target} {container}=YOUR_IMAGE"
        );
        is_stock(image).then(|| {
            Finding::new(
                "no-watcher",
                "",
                format!("{name} runs the stock image {image}, which {harm}"),
                fix,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_stock_image_is_told_from_a_port() {
        for (image, want) in [
            ("ghcr.io/fission/fission-bundle:v1.22.0", true),
            ("mirror.example:5000/fission/fission-bundle", true),
            ("fission/fission-bundle:v1.24.0@sha256:00", true),
            ("ghcr.io/fission/fission-bundle:v1.22.0-mt1", false),
            ("example/fission-bundle:v1.22.0", false),
        ] {
            assert_eq!(super::is_stock(image), want, "{image}");
        }
    }
}
