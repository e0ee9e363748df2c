//! Runs a kubeconfig's credential plugin. kube's own runner has no deadline, and hands the plugin
//! the terminal of whatever program it runs in.

use std::{
    io::{IsTerminal, Read},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

/// Long enough for a person to log in.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(300);
const PLUGIN_POLL: Duration = Duration::from_millis(5);
const MAX_PLUGIN_OUTPUT: u64 = 1 << 20;

static SHARES_TERMINAL: AtomicBool = AtomicBool::new(false);

/// Lets plugins use this process' standard input and error. Only the `nswatch` command calls it,
/// since in any other program they belong to the host.
pub fn share_terminal_with_plugins() {
    SHARES_TERMINAL.store(true, Ordering::Relaxed);
}

pub(super) fn shares_terminal() -> bool {
    SHARES_TERMINAL.load(Ordering::Relaxed)
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

/// It has a token, or a certificate with its key, or both.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Time>,
}

/// Blocks. An error never quotes the plugin's output, which may hold a credential.
pub(super) fn issue(plugin: &ExecConfig) -> Result<Issued, String> {
    let command = plugin.command.as_deref().unwrap_or_default();
    let name = format!("the credential plugin {command:?}");
    let unfit = || format!("{name} did not print an ExecCredential with a token or a certificate");
    // JSON is YAML too.
    let ExecCredential { status: mut issued } =
        serde_saphyr::from_slice(&run(plugin, &name)?).map_err(|_| unfit())?;
    issued.token.take_if(|it| it.is_empty());
    issued.client_certificate_data.take_if(|it| it.is_empty());
    issued.client_key_data.take_if(|it| it.is_empty());
    match (&issued.client_certificate_data, &issued.client_key_data) {
        (None, None) if issued.token.is_none() => Err(unfit()),
        (None, None) | (Some(_), Some(_)) => Ok(issued),
        _ => Err(format!(
            "{name} must print both a certificate and its key, or neither"
        )),
    }
}

fn is_interactive(plugin: &ExecConfig, name: &str) -> Result<bool, String> {
    let is_available = shares_terminal() && std::io::stdin().is_terminal();
    match plugin.interactive_mode {
        Some(ExecInteractiveMode::Never) => Ok(false),
        Some(ExecInteractiveMode::Always) if !is_available => Err(format!(
            "{name} has interactiveMode: Always, and there is no terminal for it: \
             log in beforehand and set interactiveMode: IfAvailable"
        )),
        _ => Ok(is_available),
    }
}

fn run(plugin: &ExecConfig, name: &str) -> Result<Vec<u8>, String> {
    let interactive = is_interactive(plugin, name)?;
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|entry| {
        Some((
            entry.get("name")?,
            entry.get("value").map_or("", String::as_str),
        ))
    });
    let mut command = Command::new(plugin.command.as_deref().unwrap_or_default());
    command
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdout(Stdio::piped());
    if !interactive {
        command.stdin(Stdio::null());
    }
    if !shares_terminal() {
        command.stderr(Stdio::piped());
    }
    let mut child = command.spawn().map_err(|error| {
        let hint = plugin.install_hint.as_deref();
        let hint = hint.unwrap_or("install it, or correct its path");
        format!("cannot run {name}: {error}; {hint}")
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
        let complaints = collect(complaints);
        let complaints = String::from_utf8_lossy(&complaints);
        let message = format!("{name} failed ({status}) {}", complaints.trim());
        return Err(message.trim_end().to_owned());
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
