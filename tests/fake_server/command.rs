//! The `nswatch` command as a process.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{Fault, Server, Step};

/// A home directory of its own, and no environment, so that no real cluster can be found.
pub struct Home(pub TempDir);

pub struct Running {
    child: Child,
    lines: Option<BufReader<std::process::ChildStdout>>,
}

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(server: &Server) -> Self {
        let home = Self::new();
        home.write(".kube/config", server.kubeconfig(&json!({})));
        home
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn start(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Running {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nswatch"));
        command
            .env_clear()
            .env("HOME", self.0.path())
            .env("PATH", "/usr/bin:/bin")
            .envs(variables.iter().copied());
        command
            .current_dir(self.0.path())
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Running {
            lines: child.stdout.take().map(BufReader::new),
            child,
        }
    }
}

impl Running {
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.lines.as_mut().unwrap().read_line(&mut line).unwrap();
        line
    }

    /// The exit code and standard error.
    pub fn finish(&mut self) -> (Option<i32>, String) {
        let mut errors = String::new();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut errors)
            .unwrap();
        (self.child.wait().unwrap().code(), errors)
    }

    #[track_caller]
    pub fn fails(mut self, code: i32, mention: &str) -> String {
        let (status, errors) = self.finish();
        assert!(
            status == Some(code) && errors.contains(mention),
            "want {mention:?}, got {status:?}: {errors}"
        );
        assert_eq!(self.line(), "");
        errors
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn watch_prints_one_json_line_for_each_event_and_ends_cleanly_on_a_signal() {
    let server = Server::start();
    server.with(|state| {
        state.label("a");
        state.fail_once(Step::List, Fault::Status(500));
    });
    let home = Home::with(&server);
    let mut watch = home.start(&[], &["watch", "--output", "json"]);
    let mut expect = |event: &str, name: &str, uid: &str, reason: &str| {
        let mut line: Value = serde_json::from_str(&watch.line()).unwrap();
        humantime::parse_rfc3339(line["time"].take().as_str().unwrap()).unwrap();
        assert_eq!(
            line,
            json!({"event": event, "name": name, "uid": uid, "reason": reason, "time": null})
        );
    };
    expect("added", "a", "uid-101", "");
    expect("synced", "", "", "");
    server.with(|state| state.unlabel("a"));
    expect("removed", "a", "uid-101", "unlabelled");

    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", watch.child.id())])
            .status()
            .unwrap()
            .success()
    );
    let (status, logs) = watch.finish();
    assert!(
        status == Some(0) && logs.contains("HTTP 500"),
        "{status:?}: {logs}"
    );
    assert_eq!(watch.line(), "");
}

#[test]
fn text_in_a_pipe_has_no_colour_and_a_closed_pipe_ends_it_quietly() {
    let server = Server::start();
    let home = Home::with(&server);
    let mut watch = home.start(&[], &["watch"]);
    assert!(watch.line().ends_with("Z synced\n"));
    watch.lines = None;
    // Another test's new process holds a copy of the pipe until it execs, so one write may succeed.
    let mut tenants = 0;
    crate::eventually(
        || "the command end".into(),
        || {
            tenants += 1;
            server.with(|state| state.label(&format!("tenant-{tenants}")));
            watch.child.try_wait().unwrap().is_some()
        },
    );
    assert_eq!(watch.finish(), (Some(0), String::new()));
}

#[test]
fn bad_arguments_are_refused_before_any_request() {
    let server = Server::start();
    let home = Home::with(&server);
    home.write(
        "profile.json",
        r#"{"version": 1, "fissionNamespace": "fission", "bindings": [{"role": "root"}]}"#,
    );
    home.start(&[], &["watch", "--selector", "a=b&c"])
        .fails(2, "key=value");
    home.start(&[], &["wait", "../secrets"])
        .fails(2, "not a namespace name");
    home.start(&[], &["wait", "a", "--timeout", "soon"])
        .fails(2, "--timeout");
    home.start(&[], &["provision", "--profile", "profile.json"])
        .fails(1, "bindings[0].role");
    home.start(&[], &["provision", "--profile", "absent.json"])
        .fails(1, "absent.json");
    assert_eq!(server.with(|state| state.requests.len()), 0);
}

#[test]
fn smoke_refuses_bad_input_before_any_request() {
    let server = Server::start();
    let home = Home::with(&server);
    home.write("empty", "");
    home.write("huge", vec![b'#'; (256 << 10) + 1]);
    home.write("folder/file", "");
    for (arguments, code, mention) in [
        (&["--code", "absent"][..], 1, "absent: No such file"),
        (&["--code", "empty"], 1, "it is empty"),
        (&["--code", "huge"], 1, "over 256 KiB"),
        (&["--code", "folder"], 1, "Is a directory"),
        (
            &["--code", "huge", "--language", "node"],
            2,
            "cannot be used with",
        ),
        (&["--language", "cobol"], 2, "python, node"),
        (&["--router-url", "router.invalid"], 2, "http://HOST"),
        (
            &["--router-url", "http://router.invalid:port"],
            2,
            "http://HOST",
        ),
        (
            &["--router-url", "http://me:secret@router.invalid"],
            2,
            "no password",
        ),
    ] {
        home.start(&[], &[&["smoke", "--image", "runtime"], arguments].concat())
            .fails(code, mention);
    }
    home.start(&[], &["smoke", "--image", "a b"])
        .fails(2, "an image's name");
    assert_eq!(server.with(|state| state.requests.len()), 0);
}

#[test]
fn wait_says_what_is_in_the_way_and_gives_up_at_once_when_denied() {
    let server = Server::start();
    server.with(|state| state.unlabel("plain"));
    let home = Home::with(&server);
    home.start(&[], &["wait", "absent", "--timeout", "0s"])
        .fails(1, "it does not exist");
    home.start(&[], &["wait", "plain", "--timeout", "0s"])
        .fails(1, "does not match fission.io/managed=true");
    server.with(|state| state.always.insert(Step::Lookup, Fault::Status(403)));
    home.start(&[], &["wait", "plain", "--timeout", "1h"])
        .fails(1, "cannot list namespaces: HTTP 403");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let (home, mut script) = (Home::new(), String::new());
        home.start(&[], &["completions", shell])
            .lines
            .as_mut()
            .unwrap()
            .read_to_string(&mut script)
            .unwrap();
        assert!(
            script.contains("doctor") && script.contains("kubeconfig"),
            "{shell}"
        );
    }
}
