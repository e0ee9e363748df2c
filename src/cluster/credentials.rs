//! Turns a kubeconfig's user into a header and a client certificate.
//!
//! kube's own layer neither trims a token file nor reads it again after a 401, runs a plugin twice
//! and without a deadline, and links a megabyte of regex and JSONPath for a retired provider.

use std::{
    io::{IsTerminal, Read},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

/// How long what was read from files is used before they are read again.
pub(super) const FILE_LIFETIME: Duration = Duration::from_secs(60);
/// Long enough for a person to log in.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(300);
const PLUGIN_POLL: Duration = Duration::from_millis(5);
const MAX_PLUGIN_OUTPUT: u64 = 1 << 20;
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// A client certificate and its key, as PEM.
pub(super) type Identity = (Vec<u8>, Vec<u8>);

#[derive(Clone, Default)]
pub(super) struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    /// When to load them again. `None`: only after a 401.
    pub renew_at: Option<Instant>,
}

/// Blocks. As in client-go, a plugin runs only if the user has no other credential.
pub(super) fn load(user: &AuthInfo) -> Result<Credentials, String> {
    match (load_stored(user)?, &user.exec) {
        (
            Credentials {
                authorization: None,
                identity: None,
                ..
            },
            Some(plugin),
        ) => from_plugin(plugin),
        (stored, _) => Ok(stored),
    }
}

/// What the kubeconfig holds or names, without running anything.
pub(super) fn load_stored(user: &AuthInfo) -> Result<Credentials, String> {
    let key_data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let certificate = read(
        "client-certificate",
        user.client_certificate_data.as_deref(),
        user.client_certificate.as_deref(),
    )?;
    let identity = match (
        certificate,
        read("client-key", key_data, user.client_key.as_deref())?,
    ) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) => None,
        _ => return Err("the user needs both a client-certificate and a client-key".to_owned()),
    };
    Ok(Credentials {
        authorization: authorization(user)?,
        identity,
        renew_at: Some(Instant::now() + FILE_LIFETIME),
    })
}

/// A field that is either inline, as base64 that may be wrapped, or in a file.
pub(super) fn read(
    field: &str,
    data: Option<&str>,
    path: Option<&str>,
) -> Result<Option<Vec<u8>>, String> {
    let bytes = match (data, path) {
        (Some(data), _) => STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|_| format!("{field}-data is not base64")),
        (None, Some(path)) => {
            std::fs::read(path).map_err(|error| format!("cannot read the {field} {path}: {error}"))
        }
        (None, None) => return Ok(None),
    };
    bytes.map(Some)
}

fn authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, String> {
    let literal = user
        .token
        .as_ref()
        .map(|token| header("Bearer", token.expose_secret(), "the user's token"));
    let from_file = user.token_file.as_ref().map(|path| {
        let origin = format!("the token file {path}");
        let token = std::fs::read_to_string(path)
            .map_err(|error| format!("{origin} cannot be read: {error}"))?;
        header("Bearer", &token, &origin)
    });
    let found = match (from_file, literal, &user.username, &user.auth_provider) {
        // The file wins, since it rotates.
        (Some(Ok(token)), ..) => Ok(token),
        (_, Some(token), ..) | (Some(token), None, ..) => token,
        (None, None, Some(name), _) => {
            let password = user
                .password
                .as_ref()
                .map_or("", ExposeSecret::expose_secret);
            header(
                "Basic",
                &STANDARD.encode(format!("{name}:{password}")),
                "the user's password",
            )
        }
        (None, None, None, Some(provider)) => match provider
            .config
            .get("id-token")
            .filter(|_| provider.name == "oidc")
        {
            Some(token) => header("Bearer", token, "the auth-provider's id-token"),
            None => Err(format!(
                "the auth-provider {:?} is not supported: use its exec plugin",
                provider.name
            )),
        },
        (None, None, None, None) => return Ok(None),
    };
    found.map(Some)
}

fn header(scheme: &str, secret: &str, origin: &str) -> Result<HeaderValue, String> {
    let header = HeaderValue::try_from(format!("{scheme} {}", secret.trim()))
        .ok()
        .filter(|_| !secret.trim().is_empty());
    let mut header = header
        .ok_or_else(|| format!("{origin} is empty, or holds a line break or control character"))?;
    header.set_sensitive(true);
    Ok(header)
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Issued {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<Time>,
}

fn from_plugin(plugin: &ExecConfig) -> Result<Credentials, String> {
    let name = format!(
        "the credential plugin {:?}",
        plugin.command.as_deref().unwrap_or_default()
    );
    // Its output is never quoted, since it may hold a credential.
    let issued = serde_json::from_slice::<ExecCredential>(&run(plugin, &name)?)
        .ok()
        .map(|credential| credential.status);
    let issued =
        issued.filter(|issued| !issued.token.is_empty() || !issued.client_key_data.is_empty());
    let Issued {
        token,
        client_certificate_data,
        client_key_data,
        expiration_timestamp,
    } = issued.ok_or_else(|| {
        format!("{name} did not print an ExecCredential with a token or a certificate")
    })?;
    let left = expiration_timestamp.map(|Time(at)| {
        SystemTime::from(at)
            .duration_since(SystemTime::now())
            .unwrap_or_default()
    });
    Ok(Credentials {
        authorization: (!token.is_empty())
            .then(|| header("Bearer", &token, &format!("the token of {name}")))
            .transpose()?,
        identity: (!client_key_data.is_empty())
            .then(|| (client_certificate_data.into(), client_key_data.into())),
        renew_at: left.and_then(|left| {
            Instant::now().checked_add(left.saturating_sub(EXPIRY_MARGIN).max(left / 2))
        }),
    })
}

fn run(plugin: &ExecConfig, name: &str) -> Result<Vec<u8>, String> {
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let mut child = Command::new(plugin.command.as_deref().unwrap_or_default())
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stderr(if interactive {
            Stdio::inherit()
        } else {
            Stdio::piped()
        })
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| {
            format!(
                "cannot run {name}: {error}; {}",
                plugin
                    .install_hint
                    .as_deref()
                    .unwrap_or("install it, or correct its path")
            )
        })?;
    let (output, complaints) = (drain(child.stdout.take()), drain(child.stderr.take()));
    let status = wait(&mut child).map_err(|error| format!("{name} {error}"))?;
    // A daemon that it left behind may hold the pipes open.
    let collect = |chunks: crossbeam_channel::Receiver<Vec<u8>>| {
        std::iter::from_fn(|| chunks.recv_timeout(Duration::from_secs(1)).ok())
            .flatten()
            .collect::<Vec<_>>()
    };
    if !status.success() {
        return Err(format!(
            "{name} failed ({status}): {}",
            String::from_utf8_lossy(&collect(complaints)).trim()
        ));
    }
    Ok(collect(output))
}

fn drain(pipe: Option<impl Read + Send + 'static>) -> crossbeam_channel::Receiver<Vec<u8>> {
    let (sender, chunks) = crossbeam_channel::unbounded();
    if let Some(mut pipe) = pipe.map(|pipe| pipe.take(MAX_PLUGIN_OUTPUT)) {
        let _ = thread::Builder::new()
            .name("nswatch-plugin".to_owned())
            .spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                    let _ = sender.send(buffer[..length].to_vec());
                }
            });
    }
    chunks
}

/// Polls, since waiting with a deadline would take a signal handler, which is the host's business.
fn wait(child: &mut Child) -> Result<ExitStatus, String> {
    let started = Instant::now();
    while started.elapsed() < PLUGIN_DEADLINE {
        if let Some(status) = child
            .try_wait()
            .map_err(|error| format!("cannot be waited for: {error}"))?
        {
            return Ok(status);
        }
        thread::sleep(PLUGIN_POLL);
    }
    let _ = child.kill().and_then(|()| child.wait());
    Err(format!("did not finish within {PLUGIN_DEADLINE:?}"))
}
