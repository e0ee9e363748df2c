//! The account that calls the smoke test's function, where callers must be authenticated.

use std::time::Duration;

use nswatch::internals::RBAC;
use serde_json::{Value, json};

use super::function::{NAME, SEALED};

/// The API server makes no token for less.
const SHORTEST_LIFE: Duration = Duration::from_secs(600);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

/// Each object with its API and resource. They allow calls to the test's functions, and nothing else.
pub fn objects(namespace: &str) -> [(&'static str, &'static str, Value); 3] {
    let (metadata, group) = (json!({"name": NAME}), "rbac.authorization.k8s.io");
    let version = format!("{group}/v1");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let rule = json!({"apiGroups": ["fission.io"], "resources": ["functions"], "resourceNames": [NAME, SEALED], "verbs": ["invoke"]});
    let role =
        json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]});
    let binding = json!({
        "apiVersion": version,
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": group, "kind": "Role", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    });
    [
        ("/api/v1", "serviceaccounts", account),
        (RBAC, "roles", role),
        (RBAC, "rolebindings", binding),
    ]
}

/// The path and body of a request for a token that outlasts `timeout`. It ends with the namespace.
pub fn token_request(namespace: &str, audience: &str, timeout: Duration) -> (String, Value) {
    let life = timeout.min(LONGEST_LIFE) + SHORTEST_LIFE;
    let spec = json!({"audiences": [audience], "expirationSeconds": life.as_secs()});
    (
        format!("/api/v1/namespaces/{namespace}/serviceaccounts/{NAME}/token"),
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec}),
    )
}
