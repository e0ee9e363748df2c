//! What an object may ask of its pods: Kubernetes' Pod Security level `baseline`, and a little more.

use serde_json::Value;

use crate::base::object::Object;

/// Where Fission's kinds hold a pod's spec, and a container that is merged into it.
const PODS: [&str; 3] = ["podspec", "runtime.podspec", "builder.podspec"];
const CONTAINERS: [&str; 2] = ["runtime.container", "builder.container"];

const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const SELINUX_TYPES: [&str; 5] = [
    "",
    "container_t",
    "container_init_t",
    "container_kvm_t",
    "container_engine_t",
];
const SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];
/// The node itself runs or dials what the other types name, as with gitRepo and nfs.
const VOLUME_FIELDS: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];
/// Fission copies annotations to pods. These lift AppArmor, or get round NetworkPolicies.
const APPARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const NETWORK_ANNOTATIONS: [&str; 3] = [
    "cni.projectcalico.org/",
    "k8s.v1.cni.cncf.io/",
    "v1.multus-cni.io/",
];
const HANDLERS: [&str; 4] = [
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle.preStop",
];

pub(super) struct Fault {
    pub field: String,
    pub value: String,
    pub rule: &'static str,
}

/// A value in an object's spec, and the way to it.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub path: String,
    pub value: &'a Value,
}

impl<'a> Place<'a> {
    pub fn of(object: &'a Object) -> Self {
        Self {
            path: String::new(),
            value: &object.spec,
        }
    }

    /// What is set at a path. Each item of a list counts.
    pub fn at(&self, path: &str) -> Vec<Self> {
        let mut values = vec![self.value];
        for key in path.split('.') {
            let found = values.iter().map(|value| &value[key]);
            values = found
                .flat_map(|value| {
                    value
                        .as_array()
                        .map_or(std::slice::from_ref(value), Vec::as_slice)
                })
                .filter(|value| !value.is_null())
                .collect();
        }
        let path = [&self.path, path]
            .join(".")
            .trim_start_matches('.')
            .to_owned();
        values
            .into_iter()
            .map(|value| Self {
                path: path.clone(),
                value,
            })
            .collect()
    }

    pub fn pods(&self) -> Vec<Self> {
        within(std::slice::from_ref(self), &PODS)
    }

    pub fn containers(&self) -> Vec<Self> {
        let mut all = within(
            &self.pods(),
            &["containers", "initContainers", "ephemeralContainers"],
        );
        all.extend(within(std::slice::from_ref(self), &CONTAINERS));
        all
    }
}

pub(super) fn within<'a>(places: &[Place<'a>], paths: &[&str]) -> Vec<Place<'a>> {
    let each = |place: &Place<'a>| Vec::from_iter(paths.iter().flat_map(|path| place.at(path)));
    places.iter().flat_map(each).collect()
}

fn is_among(value: &Value, allowed: &[&str]) -> bool {
    value.as_str().is_some_and(|text| allowed.contains(&text))
}

/// The first fault against each rule.
pub(super) fn faults(kind: &str, object: &Object) -> Vec<Fault> {
    if !matches!(kind, "Environment" | "Function" | "MessageQueueTrigger") {
        return Vec::new();
    }
    let (pods, containers) = (Place::of(object).pods(), Place::of(object).containers());
    let contexts = within(&[&pods[..], &containers].concat(), &["securityContext"]);
    let handlers = within(&containers, &HANDLERS);
    let is_off = |value: &Value| value == false;
    let is_empty = |value: &Value| value == "";

    let mut faults = Vec::new();
    let mut require = |places: &[Place], paths: &[&str], holds: fn(&Value) -> bool, rule| {
        let broken = within(places, paths)
            .into_iter()
            .find(|place| !holds(place.value));
        faults.extend(broken.map(|Place { path, value }| {
            Fault {
                field: format!("spec.{path}"),
                value: value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
                rule,
            }
        }));
    };
    require(
        &pods,
        &["hostNetwork", "hostPID", "hostIPC"],
        is_off,
        "a pod may not share the node's namespaces",
    );
    require(
        &contexts,
        &["privileged", "windowsOptions.hostProcess"],
        is_off,
        "a container may not be privileged",
    );
    require(
        &contexts,
        &["capabilities.add"],
        |name| is_among(name, &CAPABILITIES),
        "a container may not add that capability",
    );
    require(
        &pods,
        &["volumes"],
        |volume| {
            let mut fields = volume.as_object().into_iter().flatten();
            fields.all(|(key, _)| VOLUME_FIELDS.contains(&key.as_str()))
        },
        "a pod may not have that type of volume",
    );
    require(
        &containers,
        &["ports.hostPort"],
        |port| port == 0,
        "a container may not take a port of the node",
    );
    require(
        &handlers,
        &["httpGet.host", "tcpSocket.host"],
        is_empty,
        "a probe or hook may not name a host",
    );
    require(
        &containers,
        &["lifecycle.postStart"],
        |_| false,
        "a container may not have a postStart hook, during which it cannot be stopped",
    );
    require(
        &contexts,
        &["seccompProfile.type", "appArmorProfile.type"],
        |profile| profile != "Unconfined",
        "a container may not be unconfined",
    );
    require(
        &contexts,
        &["seLinuxOptions.type"],
        |name| is_among(name, &SELINUX_TYPES),
        "a container may not have that SELinux type",
    );
    require(
        &contexts,
        &["seLinuxOptions.user", "seLinuxOptions.role"],
        is_empty,
        "a container may not choose an SELinux user or role",
    );
    require(
        &contexts,
        &["procMount"],
        |mount| mount == "Default",
        "a container may not unmask /proc",
    );
    require(
        &contexts,
        &["sysctls.name"],
        |name| is_among(name, &SYSCTLS),
        "a pod may not set that sysctl",
    );

    let is_unsafe = |(key, value): &(&String, &String)| {
        let is_confined =
            ["", "runtime/default"].contains(&value.as_str()) || value.starts_with("localhost/");
        key.starts_with(APPARMOR) && !is_confined
            || NETWORK_ANNOTATIONS
                .iter()
                .any(|start| key.starts_with(start))
    };
    faults.extend(
        object
            .metadata
            .annotations
            .iter()
            .find(is_unsafe)
            .map(|(key, _)| Fault {
                field: "metadata.annotations".to_owned(),
                value: key.clone(),
                rule: "an annotation may not lift AppArmor or choose a pod's network",
            }),
    );
    faults
}
