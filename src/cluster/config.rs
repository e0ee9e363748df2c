//! Finds the cluster as kubectl and client-go do. `kube::Config::infer` falls back to another
//! cluster when one is broken, and refuses files that kubectl reads, so we choose ourselves.

use std::{
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use secrecy::{ExposeSecret, SecretString};

use crate::base::error::{Error, Result};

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
    pub proxy: Option<Intercept>,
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
        ClusterSource::KubeconfigPath(path) => (read_file(path)?, path.display().to_string()),
        ClusterSource::KubeconfigData(bytes) => {
            (read_bytes(bytes)?, "the kubeconfig data".to_owned())
        }
        ClusterSource::Default if !listed.is_empty() => {
            (read_listed(&listed)?, "$KUBECONFIG".to_owned())
        }
        ClusterSource::Default if in_pod && context.is_none() => return in_cluster(),
        ClusterSource::Default => {
            let path = env::home_dir().unwrap_or_default().join(".kube/config");
            (read_file(&path)?, path.display().to_string())
        }
    };
    select(kubeconfig, context).map_err(|cause| Error::config(format!("{origin}: {cause}")))
}

fn in_cluster() -> Result<Target> {
    let target = kube::Config::incluster()
        .map_err(|error| error.to_string())
        .and_then(|config| {
            let certificate_authority = config
                .root_cert_file
                .as_ref()
                .map(|path| path.display().to_string());
            finish(
                config,
                Cluster {
                    certificate_authority,
                    ..Cluster::default()
                },
            )
        });
    target.map_err(|cause| {
        Error::config(format!(
            "cannot use the pod's ServiceAccount: {cause}; run in a pod that mounts its token, or name a kubeconfig"
        ))
    })
}

/// The parser quotes the lines around a mistake, which may hold a token, so keep only its first.
fn explain(error: &KubeconfigError) -> String {
    let text = error.to_string();
    text.lines().next().unwrap_or_default().to_owned()
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    // Absolute, so that the files it names are still found after the host changes directory.
    let mut kubeconfig = Kubeconfig::read_from(
        std::path::absolute(path).as_deref().unwrap_or(path),
    )
    .map_err(|error| {
        Error::config(match &error {
            KubeconfigError::ReadConfig(cause, _) if cause.kind() == ErrorKind::NotFound => {
                format!(
                    "the kubeconfig {} does not exist: name one that does, or set KUBECONFIG",
                    path.display()
                )
            }
            KubeconfigError::ReadConfig(cause, _) => {
                format!("cannot read the kubeconfig {}: {cause}", path.display())
            }
            _ => format!(
                "{} is not a valid kubeconfig: {}",
                path.display(),
                explain(&error)
            ),
        })
    })?;
    // kubectl writes `current-context: ""`, and lets a later file fill it in.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    (kubeconfig.kind, kubeconfig.api_version) = (None, None);
    Ok(kubeconfig)
}

fn read_bytes(bytes: &[u8]) -> Result<Kubeconfig> {
    let invalid =
        |cause: String| Error::config(format!("the kubeconfig data is not valid: {cause}"));
    let text = std::str::from_utf8(bytes).map_err(|_| invalid("save it as UTF-8".to_owned()))?;
    Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}'))
        .map_err(|error| invalid(explain(&error)))
}

fn read_listed(paths: &[PathBuf]) -> Result<Kubeconfig> {
    let mut present = paths
        .iter()
        .filter(|path| path.try_exists().unwrap_or(true))
        .peekable();
    if present.peek().is_none() {
        return Err(Error::config(format!(
            "no file that KUBECONFIG names exists ({paths:?}): correct or unset it"
        )));
    }
    present.try_fold(Kubeconfig::default(), |merged, path| {
        merged
            .merge(read_file(path)?)
            .map_err(|error| Error::config(format!("{}: {error}", path.display())))
    })
}

fn select(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Target, String> {
    let Kubeconfig {
        contexts,
        clusters,
        auth_infos,
        current_context,
        ..
    } = kubeconfig;
    let known = contexts
        .iter()
        .map(|named| named.name.as_str())
        .collect::<Vec<_>>();
    let name = context
        .or(current_context.as_deref())
        .filter(|name| !name.is_empty());
    let name = name
        .ok_or_else(|| format!("no current-context is set: name one of the contexts {known:?}"))?;
    let context = contexts
        .iter()
        .find(|named| named.name == name)
        .and_then(|named| named.context.as_ref());
    let context =
        context.ok_or_else(|| format!("there is no context {name:?}: name one of {known:?}"))?;
    let undefined = |kind, whose: &str| {
        format!("the context {name:?} names the {kind} {whose:?}, which is not defined")
    };
    let cluster = clusters
        .into_iter()
        .find(|named| named.name == context.cluster)
        .and_then(|named| named.cluster);
    let mut cluster = cluster.ok_or_else(|| undefined("cluster", &context.cluster))?;
    let mut user = match context.user.as_deref() {
        None | Some("") => AuthInfo::default(),
        Some(user) => {
            let named = auth_infos.into_iter().find(|named| named.name == user);
            named
                .ok_or_else(|| undefined("user", user))?
                .auth_info
                .unwrap_or_default()
        }
    };
    drop_blanks(&mut cluster, &mut user);
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into().map_err(|error| explain(&error))?);
    }
    let mut config = kube::Config::new(server_url(&cluster)?);
    config.auth_info = user;
    finish(config, cluster)
}

/// To kubectl an empty field is an absent one.
fn drop_blanks(cluster: &mut Cluster, user: &mut AuthInfo) {
    for field in [
        &mut cluster.server,
        &mut cluster.certificate_authority,
        &mut cluster.certificate_authority_data,
        &mut cluster.tls_server_name,
        &mut cluster.proxy_url,
        &mut user.token_file,
        &mut user.client_certificate,
        &mut user.client_certificate_data,
        &mut user.client_key,
        &mut user.username,
        &mut user.impersonate,
        &mut user.impersonate_uid,
    ] {
        field.take_if(|text| text.is_empty());
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|secret: &mut SecretString| secret.expose_secret().is_empty());
    }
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

fn finish(config: kube::Config, cluster: Cluster) -> Result<Target, String> {
    Ok(Target {
        proxy: proxy_for(&config.cluster_url, cluster.proxy_url.clone())?,
        config,
        cluster,
    })
}

fn proxy_for(server: &Uri, proxy_url: Option<String>) -> Result<Option<Intercept>, String> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost"
        || host
            .parse::<std::net::IpAddr>()
            .is_ok_and(|ip| ip.is_loopback());
    let variable = |names: [&str; 2]| {
        names
            .iter()
            .find_map(|name| env::var(name).ok().filter(|url| !url.is_empty()))
    };
    let proxy = match proxy_url {
        Some(url) => {
            let proxy = Matcher::builder().all(url).build().intercept(server);
            Some(proxy.ok_or("proxy-url is not a URL such as http://host:3128")?)
        }
        None if is_loopback => None,
        None => Matcher::builder()
            .https(variable(["HTTPS_PROXY", "https_proxy"]).unwrap_or_default())
            .http(variable(["HTTP_PROXY", "http_proxy"]).unwrap_or_default())
            .no(variable(["NO_PROXY", "no_proxy"]).unwrap_or_default())
            .build()
            .intercept(server),
    };
    match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
        None | Some("http" | "socks5" | "socks5h") => Ok(proxy),
        Some(scheme) => Err(format!(
            "a {scheme}:// proxy is not supported: use http:// or socks5://, or set NO_PROXY"
        )),
    }
}
