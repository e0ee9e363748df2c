//! Finds the cluster as kubectl and client-go do. `kube::Config::infer` falls back to another
//! cluster when one is broken, and refuses files that kubectl reads, so we choose ourselves.

use std::{
    env,
    path::{Path, PathBuf},
};

use http::Uri;
use kube::config::{AuthInfo, Cluster};

use super::{kubeconfig::Kubeconfig, proxy::Proxy};
use crate::base::error::{Error, Result};

/// A cluster's extension that lets credentials go to an `http://` server. Our Go binding sets it,
/// since client-go does send those of a `rest.Config`.
pub(super) const CREDENTIALS_OVER_HTTP: &str = "nswatch.fission.io/credentials-over-http";

/// Where a manager finds its cluster.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterSource {
    /// `$KUBECONFIG` if it is set, else the pod's ServiceAccount if in a pod and no context is
    /// named, else `~/.kube/config`. One that does not work is an error, never a reason to try the
    /// next.
    #[default]
    Default,
    /// The pod's ServiceAccount.
    InCluster,
    /// A kubeconfig file.
    KubeconfigPath(PathBuf),
    /// A kubeconfig's bytes. Paths in it are relative to the working directory.
    KubeconfigData(Vec<u8>),
    /// No cluster: observations come from [`Manager::inject`](crate::Manager::inject).
    Injected,
}

/// A cluster and an identity.
#[derive(Clone)]
pub(super) struct Target {
    /// Holds the server's URL and the user.
    pub config: kube::Config,
    /// Holds the TLS settings.
    pub cluster: Cluster,
    pub proxy: Option<Proxy>,
    /// The user's credentials are not sent, since the server has no TLS.
    pub withholds_credentials: bool,
}

pub(super) fn load(source: &ClusterSource, context: Option<&str>) -> Result<Target> {
    let listed: Vec<_> = env::var_os("KUBECONFIG")
        .map(|paths| {
            env::split_paths(&paths)
                .filter(|path| !path.as_os_str().is_empty())
                .collect()
        })
        .unwrap_or_default();
    let in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty());
    let (kubeconfig, origin) = match source {
        ClusterSource::Injected => {
            return Err(Error::invalid(
                "there is no cluster behind injected observations",
            ));
        }
        ClusterSource::InCluster if context.is_some() => {
            return Err(Error::invalid(
                "a context belongs to a kubeconfig: name one, or leave the context out",
            ));
        }
        ClusterSource::InCluster => return in_cluster(),
        ClusterSource::KubeconfigPath(path) => (Kubeconfig::read(path), path.display().to_string()),
        ClusterSource::KubeconfigData(bytes) => {
            let parsed = Kubeconfig::parse(bytes, Path::new(""))
                .map_err(|cause| format!("the kubeconfig data is not valid: {cause}"));
            (parsed, "the kubeconfig data".to_owned())
        }
        ClusterSource::Default if !listed.is_empty() => {
            (Kubeconfig::read_listed(&listed), "$KUBECONFIG".to_owned())
        }
        ClusterSource::Default if in_pod && context.is_none() => return in_cluster(),
        ClusterSource::Default => {
            let path = env::home_dir().unwrap_or_default().join(".kube/config");
            (Kubeconfig::read(&path), path.display().to_string())
        }
    };
    kubeconfig
        .map_err(Error::config)?
        .select(context)
        .and_then(|(cluster, user)| target(cluster, user))
        .map_err(|cause| Error::config(format!("{origin}: {cause}")))
}

fn in_cluster() -> Result<Target> {
    let target = kube::Config::incluster()
        .map_err(|error| error.to_string())
        .and_then(|config| {
            let cluster = Cluster {
                server: Some(config.cluster_url.to_string()),
                certificate_authority: config.root_cert_file.map(|it| it.display().to_string()),
                ..Cluster::default()
            };
            target(cluster, config.auth_info)
        });
    target.map_err(|cause| {
        Error::config(format!(
            "cannot use the pod's ServiceAccount: {cause}; run in a pod that mounts its token, or name a kubeconfig"
        ))
    })
}

fn target(cluster: Cluster, mut user: AuthInfo) -> Result<Target, String> {
    let url = server_url(&cluster)?;
    let mut extensions = cluster.extensions.iter().flatten();
    let withholds_credentials = url.scheme_str() == Some("http")
        && !extensions.any(|it| it.name == CREDENTIALS_OVER_HTTP && it.extension != false);
    if withholds_credentials {
        user = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        };
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into().map_err(|error| format!("{error}"))?);
    }
    let proxy = Proxy::choose(&url, cluster.proxy_url.as_deref())?;
    let mut config = kube::Config::new(url);
    config.auth_info = user;
    Ok(Target {
        config,
        cluster,
        proxy,
        withholds_credentials,
    })
}

fn server_url(cluster: &Cluster) -> Result<Uri, String> {
    let server = cluster
        .server
        .as_deref()
        .ok_or("the cluster has no server: add its URL")?
        .trim();
    let uses_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);
    let url = match (server.contains("://"), uses_tls) {
        (true, _) => server.to_owned(),
        (false, true) => format!("https://{server}"),
        (false, false) => format!("http://{server}"),
    };
    let url = url
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or_else(|| format!("the server {server:?} is not a URL such as https://host:6443"))
}
