//! A manager's options, from C.

use std::{
    ffi::{CString, OsStr, c_char, c_void},
    mem::offset_of,
    os::unix::ffi::OsStrExt,
};

use super::{boundary::*, codes::*};
use crate::{
    base::model::Removal,
    cluster::config::ClusterSource,
    manager::{
        logging::{LogLevel, LogSink},
        options::Options,
    },
};

/// Gets one log line, on the manager's log thread. `line` is UTF-8 with no control characters, and
/// is borrowed until the callback returns. A slow callback loses lines; it never stalls the watch.
pub type nsw_log_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, level: nsw_log_level, line: *const c_char)>;

/// Configures a manager. Zero it, set `size`, then set what you need: zero, null and an empty text
/// mean the default. Everything that it points to is borrowed until `nsw_open` returns.
#[repr(C)]
pub struct nsw_options {
    /// `sizeof(nsw_options)`.
    pub size: usize,
    /// Where the cluster is.
    pub cluster: nsw_cluster,
    /// Default: track-only.
    pub removal: nsw_removal,
    /// A kubeconfig file.
    pub kubeconfig_path: *const c_char,
    /// A kubeconfig's bytes, in place of a file.
    pub kubeconfig_data: *const u8,
    /// How many there are.
    pub kubeconfig_data_len: usize,
    /// The kubeconfig context. Default: the current one.
    pub context: *const c_char,
    /// Picks the tenants, on the server. Default: fission.io/managed=true.
    pub selector: *const c_char,
    /// The keys of the labels that events and records carry, or "*" for all. Default: none.
    pub keep_labels: *const *const c_char,
    /// How many there are.
    pub keep_labels_len: usize,
    /// More tenants with the source env.
    pub static_namespaces: *const *const c_char,
    /// How many there are.
    pub static_namespaces_len: usize,
    /// Not 0: leave FISSION_DEFAULT_NAMESPACE and FISSION_RESOURCE_NAMESPACES unread. Otherwise
    /// they name static tenants, and as in stock Fission "default" is one when both are empty.
    pub ignore_env: u32,
    /// Not 0: run the provisioner, as the subscriber "provisioner".
    pub provision: u32,
    /// A role of the chart, such as "router". Each labelled tenant is hidden until that role's
    /// RoleBinding is there and its rights hold. Default: no wait.
    pub wait_for_role: *const c_char,
    /// Where the chart's ConfigMap is. Default: $NSWATCH_FISSION_NAMESPACE, else the pod's own
    /// namespace, else "fission".
    pub fission_namespace: *const c_char,
    /// A provisioning profile, as JSON, in place of the ConfigMap's.
    pub profile: *const c_char,
    /// Goes into the User-Agent.
    pub component: *const c_char,
    /// The longest silence of the API server before the manager is unhealthy and connects again.
    /// From 2 seconds to an hour. Default: 45 seconds.
    pub stale_after_ms: u32,
    /// The longest list of tenants that is accepted. Default: 250,000.
    pub max_tenants: u32,
    /// Gets the logs. Default: none are made.
    pub log: nsw_log_fn,
    /// Passed to `log`. It must stay valid until `log_release`.
    pub log_user_data: *mut c_void,
    /// Runs on the log thread after the last line, if `log` is set and `nsw_open` succeeded.
    pub log_release: nsw_release_fn,
    /// The least level to log. Default: `NSW_LOG_INFO`.
    pub log_level: nsw_log_level,
    /// Leave at 0.
    pub reserved: u32,
    /// Says that this process is that role of Fission, such as "router" or "storagesvc". Its selector
    /// then defaults to the chart's. It announces itself, and deletes nothing where it disagrees with
    /// the chart. It also counts as synced once its first list is refused, so that static namespaces
    /// are served without the chart. Since 0.2.
    pub role: *const c_char,
    /// The host's own version, to be announced. Since 0.2.
    pub host_version: *const c_char,
}

const FIRST_SIZE: usize = offset_of!(nsw_options, reserved) + size_of::<u32>();
const LOG_LEVELS: [(nsw_log_level, LogLevel); 4] = [
    (NSW_LOG_DEBUG, LogLevel::Debug),
    (NSW_LOG_INFO, LogLevel::Info),
    (NSW_LOG_WARN, LogLevel::Warn),
    (NSW_LOG_ERROR, LogLevel::Error),
];

/// # Safety
/// `options` is null, or valid as its documentation says.
pub(super) unsafe fn read(options: *const nsw_options) -> Call<(Options, Adoption)> {
    // SAFETY: the caller's promise; every field is valid as zero.
    let given = unsafe { read_sized(options, FIRST_SIZE) }?;
    let text = |pointer, name| {
        // SAFETY: each text is null or a C string, for the length of this call.
        Call::Ok(
            unsafe { optional_str(pointer, name) }?
                .filter(|text| !text.is_empty())
                .map(str::to_owned),
        )
    };
    // SAFETY: each array has the length that comes with it.
    let texts = |pointer, count, name| unsafe { copy_strs(pointer, count, name) };
    if given.reserved != 0 {
        return Err(invalid("options.reserved must be 0"));
    }
    let (user_data, adoption) =
        UserData::new(given.log_user_data, given.log.and(given.log_release));
    let role = |pointer, name| {
        let parsed = text(pointer, name)?.map(|role| role.parse()).transpose();
        parsed.map_err(|error| invalid(format!("{name}: {error}")))
    };
    let (selector, own_role) = (text(given.selector, "selector")?, role(given.role, "role")?);
    let defaults = Options::default();
    let mut options = Options {
        // SAFETY: the caller's promise.
        cluster: unsafe { cluster(&given) }?,
        context: text(given.context, "context")?,
        selector_from_chart: own_role.is_some() && selector.is_none(),
        selector: selector.unwrap_or(defaults.selector),
        removal_from_chart: given.removal == NSW_REMOVAL_CHART,
        keep_labels: texts(given.keep_labels, given.keep_labels_len, "keep_labels")?,
        removal: match given.removal {
            NSW_REMOVAL_TRACK_ONLY => Removal::TrackOnly,
            NSW_REMOVAL_DISPATCH_REMOVE | NSW_REMOVAL_CHART => Removal::DispatchRemove,
            other => {
                return Err(invalid(format!(
                    "removal is {other}, which is no NSW_REMOVAL_ value"
                )));
            }
        },
        ignore_env: given.ignore_env != 0,
        static_namespaces: texts(
            given.static_namespaces,
            given.static_namespaces_len,
            "static_namespaces",
        )?,
        wait_for_role: role(given.wait_for_role, "wait_for_role")?,
        role: own_role,
        announce: false,
        host_version: text(given.host_version, "host_version")?,
        provision: given.provision != 0,
        fission_namespace: text(given.fission_namespace, "fission_namespace")?,
        profile: text(given.profile, "profile")?,
        max_tenants: if given.max_tenants == 0 {
            defaults.max_tenants
        } else {
            given.max_tenants as usize
        },
        component: text(given.component, "component")?,
        log: log_sink(&given, user_data)?,
        stale_after: defaults.stale_after,
    };
    set_duration(&mut options.stale_after, given.stale_after_ms);
    Ok((options, adoption))
}

/// # Safety
/// The kubeconfig fields are valid as their documentation says.
unsafe fn cluster(given: &nsw_options) -> Call<ClusterSource> {
    // SAFETY: the caller's promise.
    let (path, data) = unsafe {
        let data = borrow_slice(
            given.kubeconfig_data,
            given.kubeconfig_data_len,
            "kubeconfig_data",
        )?;
        (
            optional_bytes(given.kubeconfig_path).unwrap_or_default(),
            data,
        )
    };
    match (given.cluster, path, data) {
        (NSW_CLUSTER_DEFAULT, [], []) => Ok(ClusterSource::Default),
        (NSW_CLUSTER_DEFAULT, _, []) => Ok(ClusterSource::KubeconfigPath(
            OsStr::from_bytes(path).into(),
        )),
        (NSW_CLUSTER_DEFAULT, [], _) => Ok(ClusterSource::KubeconfigData(data.to_vec())),
        (NSW_CLUSTER_IN_CLUSTER, [], []) => Ok(ClusterSource::InCluster),
        (NSW_CLUSTER_INJECTED, [], []) => Ok(ClusterSource::Injected),
        (..=NSW_CLUSTER_INJECTED, ..) => Err(invalid(
            "set at most one of cluster, kubeconfig_path and kubeconfig_data",
        )),
        (other, ..) => Err(invalid(format!(
            "cluster is {other}, which is no NSW_CLUSTER_ value"
        ))),
    }
}

fn log_sink(given: &nsw_options, mut user_data: UserData) -> Call<Option<LogSink>> {
    let wanted = if given.log_level == 0 {
        NSW_LOG_INFO
    } else {
        given.log_level
    };
    let least = LOG_LEVELS.iter().find(|(code, _)| *code == wanted);
    let (_, least) = least
        .ok_or_else(|| invalid(format!("log_level is {wanted}, which is no NSW_LOG_ value")))?;
    Ok(given.log.map(|log| {
        LogSink::new(*least, move |level, line| {
            let code = LOG_LEVELS
                .iter()
                .find(|(_, known)| *known == level)
                .map_or(NSW_LOG_ERROR, |(code, _)| *code);
            if let (Some(pointer), Ok(line)) = (user_data.get(), CString::new(line)) {
                // SAFETY: the host gave us this function for this pointer, which is not released yet.
                unsafe { log(pointer, code, line.as_ptr()) }
            }
        })
    }))
}
