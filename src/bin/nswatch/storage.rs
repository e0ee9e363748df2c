//! An administrator's requests to Fission's storage service, through a port-forward.

use std::time::{Duration, UNIX_EPOCH};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Method, Request};
use nswatch::{
    Role,
    internals::{Cluster, Object, Query, sign_for_storage},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    fields::{items, text},
    forward::Forwarder,
    pod::Pod,
};

const PATIENCE: Duration = Duration::from_secs(60);

/// An archive that a namespace's Package names, and that the namespace could be given.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stranded {
    pub namespace: String,
    pub package: String,
    pub archive: String,
    /// Empty if it had none.
    pub former_owner: String,
}

pub struct Storage {
    forwarder: Forwarder,
    pod: String,
    port: u16,
    /// Empty if it checks no signatures.
    master: Vec<u8>,
}

impl Storage {
    /// `None` if it has no ready pod.
    pub async fn find(cluster: &Cluster, namespace: &str) -> Result<Option<Self>, String> {
        let pods = cluster
            .list(&Query::new("/api/v1", Some(namespace), "pods"))
            .await;
        let pods = pods.map_err(|failure| failure.explain("list pods").to_string())?;
        let is_ready = |pod: &&Object| Pod::of((*pod).clone()).is_some_and(|pod| pod.is_ready());
        let found = pods.iter().filter(is_ready).find_map(|pod| {
            items(&pod.spec["containers"])
                .find_map(|container| Some((pod, container, port_of(container)?)))
        });
        let Some((pod, container, port)) = found else {
            return Ok(None);
        };
        Ok(Some(Self {
            forwarder: Forwarder::new(cluster, namespace).await?,
            pod: pod.metadata.name.clone(),
            port,
            master: master_of(cluster, namespace, container).await?,
        }))
    }

    /// Those that their namespace cannot use now.
    pub async fn stranded(&self, only: Option<&str>) -> Result<Vec<Stranded>, String> {
        self.ask(Method::GET, only.unwrap_or_default()).await
    }

    /// Returns what the namespace was given.
    pub async fn reclaim(&self, namespace: &str) -> Result<Vec<Stranded>, String> {
        self.ask(Method::PATCH, namespace).await
    }

    async fn ask(&self, method: Method, namespace: &str) -> Result<Vec<Stranded>, String> {
        #[derive(Deserialize)]
        struct Answer {
            stranded: Vec<Stranded>,
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        let uri = format!(
            "/v1/archive?{}",
            query.append_pair("stranded", namespace).finish()
        );
        let mut request = Request::builder().method(&method).uri(&uri);
        if !self.master.is_empty() {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            for (name, value) in sign_for_storage(&self.master, method.as_str(), &uri, now) {
                request = request.header(name, value);
            }
        }
        let (status, body) = self
            .forwarder
            .ask((&self.pod, self.port), request, PATIENCE)
            .await?;
        match (status, serde_json::from_slice(&body)) {
            (200, Ok(Answer { stranded })) => Ok(stranded),
            (200 | 405, _) => Err(format!(
                "the pod {} runs stock Fission, or an older nswatch",
                self.pod
            )),
            _ => {
                let body = String::from_utf8_lossy(&body);
                Err(format!(
                    "the pod {} answered {status}: {:.200}",
                    self.pod,
                    body.trim()
                ))
            }
        }
    }
}

/// `None` unless the container is the storage service.
fn port_of(container: &Value) -> Option<u16> {
    let words = items(&container["command"]).chain(items(&container["args"]));
    let mut words = words.flat_map(|word| text(word).split('='));
    words.find(|word| Some(*word) == Role::Storagesvc.argument())?;
    words.next()?.parse().ok()
}

async fn master_of(
    cluster: &Cluster,
    namespace: &str,
    container: &Value,
) -> Result<Vec<u8>, String> {
    let mut variables = items(&container["env"]);
    let variable = variables.find(|variable| variable["name"] == "FISSION_INTERNAL_AUTH_SECRET");
    let variable = variable.unwrap_or(&Value::Null);
    let source = &variable["valueFrom"]["secretKeyRef"];
    let Some(name) = source["name"].as_str() else {
        return Ok(text(&variable["value"]).into());
    };
    let secret = cluster
        .get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"))
        .await;
    let secret = secret.map_err(|failure| {
        failure
            .explain(format_args!("get the Secret {namespace}/{name}"))
            .to_string()
    })?;
    let secret = secret.unwrap_or_default();
    Ok(STANDARD
        .decode(text(&secret["data"][text(&source["key"])]))
        .unwrap_or_default())
}
