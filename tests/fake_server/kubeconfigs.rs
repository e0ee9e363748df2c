//! Kubeconfigs as people save them work as in kubectl, or get a message that names the cause.

use serde_json::json;

use crate::{
    command::{Home, Running},
    server::{OVER_HTTP, Server},
};

const SECRET: &str = "s3cret";

fn server() -> Server {
    let server = Server::start();
    server.with(|state| state.token = Some(SECRET.to_owned()));
    server
}

fn yaml(server: &Server, user: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: main\npreferences: {{}}\n\
         clusters:\n- name: c\n  cluster:\n    server: http://{}\n\
         \x20   extensions: [{{name: {OVER_HTTP}, extension: true}}]\n\
         contexts:\n- name: main\n  context:\n    cluster: c\n    user: u\n\
         users:\n- name: u\n  user:\n    {user}\n",
        server.address
    )
}

/// `wait` gets as far as finding the namespace absent only through an accepted request.
fn look(home: &Home, variables: &[(&str, &str)], flags: &[&str]) -> Running {
    home.start(
        variables,
        &[&["wait", "absent", "--timeout", "0s"], flags].concat(),
    )
}

#[track_caller]
fn connects(home: &Home, variables: &[(&str, &str)], flags: &[&str]) {
    look(home, variables, flags).fails(1, "0s: it does not exist");
}

#[test]
fn every_common_way_of_saving_a_kubeconfig_works() {
    let (server, home) = (server(), Home::new());
    let plain = yaml(&server, &format!("token: {SECRET}"));
    let utf16 = [0xfeff]
        .into_iter()
        .chain(plain.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        plain.replace('\n', "\r\n"),
        format!("\u{feff}{plain}"),
        format!("---\n# comment\n{plain}"),
        plain.replace("http://", ""),
        plain.replace(
            "    server:",
            "    certificate-authority-data: \"\"\n    proxy-url: \"\"\n    tls-server-name: null\n    server:",
        ),
        format!("{plain}    client-key-data: \"\"\n    as: \"\"\n    future-field: 1\n"),
        server.kubeconfig(&json!({"token": format!("{SECRET}\n")})),
    ];
    for contents in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        home.write("config", contents);
        connects(&home, &[], &["--kubeconfig", "config"]);
    }
}

#[test]
fn paths_are_relative_to_the_file_and_a_plugin_can_give_the_token() {
    let (server, home) = (server(), Home::new());
    home.write("nested/token", format!("{SECRET}\n"));
    home.write("nested/config", yaml(&server, "tokenFile: token"));
    connects(&home, &[], &["--kubeconfig", "nested/config"]);

    std::os::unix::fs::symlink("/bin/echo", home.0.path().join("nested/plugin")).unwrap();
    let credential = json!({"kind": "ExecCredential", "status": {"token": SECRET}}).to_string();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "args": [credential], "env": null});
    home.write("nested/config", yaml(&server, &format!("exec: {exec}")));
    connects(&home, &[], &["--kubeconfig", "nested/config"]);
}

#[test]
fn several_files_merge_and_a_missing_or_empty_one_is_skipped() {
    let (server, home) = (server(), Home::new());
    home.write(
        "blank",
        "apiVersion: v1\nkind: Config\nclusters: null\ncontexts: null\nusers: null\ncurrent-context: \"\"\n",
    );
    home.write("empty", "");
    home.write(
        "user",
        format!("users: [{{name: u, user: {{token: {SECRET}}}}}]"),
    );
    home.write("rest", yaml(&server, "token: loses-to-the-earlier-file"));
    connects(
        &home,
        &[("KUBECONFIG", "absent:blank::empty:user:rest:")],
        &[],
    );
}

#[test]
fn a_broken_source_never_falls_back_to_another_cluster() {
    let server = server();
    let home = Home::new();
    home.write(".kube/config", yaml(&server, &format!("token: {SECRET}")));
    home.write("broken", "clusters: [");
    let in_pod = [
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", "none"),
    ];
    look(&home, &[("KUBECONFIG", "absent")], &[]).fails(1, "no file that KUBECONFIG names exists");
    look(&home, &[("KUBECONFIG", "broken")], &[]).fails(1, "broken is not a valid kubeconfig");
    look(&home, &[], &["--kubeconfig", "absent"]).fails(1, "the kubeconfig absent does not exist");
    look(&home, &[], &["--context", "other"])
        .fails(1, r#"no context "other": name one of ["main"]"#);
    look(&home, &in_pod, &[]).fails(1, "cannot use the pod's ServiceAccount");
    assert_eq!(server.with(|state| state.requests.len()), 0);
    connects(&home, &in_pod, &["--context", "main"]);
}

#[test]
fn a_mistake_is_named_and_no_credential_is_quoted() {
    let (server, home) = (server(), Home::new());
    let plain = yaml(&server, &format!("token: {SECRET}"));
    let exec = |script: &str| {
        yaml(
            &server,
            &format!("exec: {}", json!({"command": "sh", "args": ["-c", script]})),
        )
    };
    for (contents, mention) in [
        (
            plain.replace("current-context: main\n", ""),
            "no current-context",
        ),
        (
            plain.replace("    cluster: c", "    cluster: d"),
            r#"the cluster "d", which is not defined"#,
        ),
        (
            plain.replace("    user: u", "    user: v"),
            r#"the user "v", which is not defined"#,
        ),
        (plain.replace("http://", "ftp://"), "is not a URL"),
        (
            plain.replace(
                "    server:",
                "    certificate-authority: ca.pem\n    server:",
            ),
            "ca.pem",
        ),
        (
            plain.replace(
                "    server:",
                "    certificate-authority-data: aGk=\n    server:",
            ),
            "no PEM certificate",
        ),
        (
            plain.replace(
                "    server:",
                "    proxy-url: ftp://127.0.0.1:1\n    server:",
            ),
            "proxy-url is not a URL",
        ),
        (
            plain.replace(OVER_HTTP, "other"),
            "sends no credentials to an http:// server",
        ),
        (format!("{plain}\tbad: indent\n"), "line"),
        (
            yaml(&server, &format!("token: \"{SECRET}\\nmore\"")),
            "line break",
        ),
        (yaml(&server, "tokenFile: absent"), "the token file"),
        (
            yaml(
                &server,
                "exec: {command: no-such-plugin, installHint: ask the admin}",
            ),
            "ask the admin",
        ),
        (
            exec(&format!("echo {SECRET}; echo log in first >&2; exit 3")),
            "log in first",
        ),
        (
            exec(&format!("echo {SECRET}")),
            "did not print an ExecCredential",
        ),
    ] {
        home.write("config", contents);
        let message = look(&home, &[], &["--kubeconfig", "config"]).fails(1, mention);
        assert!(!message.contains(SECRET), "{message}");
    }
}

#[test]
fn a_proxy_is_used_and_a_trailing_comma_in_no_proxy_is_fine() {
    let (server, home) = (server(), Home::new());
    let (plain, address) = (
        yaml(&server, &format!("token: {SECRET}")),
        server.address.to_string(),
    );
    home.write(
        ".kube/config",
        plain.replace(&address, "cluster.invalid:6443"),
    );
    connects(
        &home,
        &[
            ("HTTP_PROXY", &format!("http://me:p%40ss@{address}")),
            ("NO_PROXY", "example.invalid,"),
        ],
        &[],
    );
    let headers = server.with(|state| state.requests[0].headers.clone());
    assert_eq!(
        (&*headers["tunnel"], &*headers["proxy-authorization"]),
        ("cluster.invalid:6443", "Basic bWU6cEBzcw==")
    );
}
