//! Requests to the API server, each bounded in time and size.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    config::{
        CREDENTIALS_OVER_HTTP, ClusterSource, {self},
    },
    credentials,
    failure::{ApiStatus, Failure},
    plugin,
    session::Session,
    tls,
    window::Window,
    wire::{
        Encoding,
        message::{MAX_OBJECT_BYTES, too_large},
    },
};
use crate::base::{
    VERSION,
    error::{Error, Result, with_causes},
};

/// Reading one object gets less time than a list or a watch.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// The API server gives a write, with its webhooks, 34 seconds, and then says why it failed.
const WRITE_TIMEOUT: Duration = Duration::from_secs(40);
/// As in client-go.
const TRIES_WHEN_BUSY: usize = 10;

/// A connection to one cluster, made when first needed and again after it breaks.
pub struct Cluster {
    pub(super) session: Session,
    user_agent: HeaderValue,
    window: Window,
    pub(crate) stale_after: Duration,
    /// Repeats a request after a 429. A manager's loops do that themselves, and report it.
    pub(crate) waits_when_busy: bool,
}

/// The body of a successful answer.
pub(super) struct Answer<'a> {
    cluster: &'a Cluster,
    pub encoding: Encoding,
    body: Body,
    patience: Duration,
}

impl Answer<'_> {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            match timeout(self.patience, self.body.frame()).await {
                Ok(None) => return Ok(None),
                Ok(Some(Ok(frame))) => match frame.into_data() {
                    Ok(data) => return Ok(Some(data)),
                    Err(_trailers) => {}
                },
                Ok(Some(Err(error))) => return Err(self.cluster.lost(&error)),
                Err(_) => return Err(self.cluster.silent(self.patience)),
            }
        }
    }

    async fn bytes(mut self) -> Result<Vec<u8>, Failure> {
        let (cluster, patience) = (self.cluster, self.patience);
        let read = async {
            let mut bytes = Vec::new();
            while let Some(chunk) = self.chunk().await? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > MAX_OBJECT_BYTES {
                    return Err(too_large());
                }
            }
            Ok(bytes)
        };
        timeout(patience, read)
            .await
            .unwrap_or_else(|_| Err(cluster.silent(patience)))
    }
}

impl Cluster {
    /// Reads and checks the configuration. It makes no request.
    pub fn new(
        source: &ClusterSource,
        context: Option<&str>,
        component: Option<&str>,
        stale_after: Duration,
    ) -> Result<Self> {
        let target = config::load(source, context)?;
        // Finds at once what would fail on every try, short of running a plugin.
        credentials::load_stored(&target.config.auth_info)
            .and_then(|stored| tls::config(&target, stored.identity.as_ref()))
            .map_err(Error::config)?;
        let user_agent = match component {
            Some(component) => format!("nswatch/{VERSION} ({component})"),
            None => format!("nswatch/{VERSION}"),
        };
        let user_agent = HeaderValue::try_from(user_agent).map_err(|_| {
            Error::invalid(format!(
                "the component {component:?} must be printable text"
            ))
        })?;
        Ok(Self {
            session: Session::new(target),
            user_agent,
            window: Window::default(),
            stale_after,
            waits_when_busy: true,
        })
    }

    /// Sends or fetches one object, as JSON. A `PATCH` is a strategic merge patch.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let (content_type, patience) = match method {
            Method::GET => ("application/json", READ_TIMEOUT.min(self.stale_after)),
            Method::PATCH => ("application/strategic-merge-patch+json", WRITE_TIMEOUT),
            _ => ("application/json", WRITE_TIMEOUT),
        };
        self.exchange(method, path, body, content_type, patience)
            .await
    }

    /// Creates or updates an object by a server-side apply.
    pub(crate) async fn apply(&self, path: &str, object: &Value) -> Result<Value, Failure> {
        let path = format!("{path}?fieldManager=nswatch&force=true");
        self.exchange(
            Method::PATCH,
            &path,
            Some(object),
            "application/apply-patch+yaml",
            WRITE_TIMEOUT,
        )
        .await
    }

    /// Whether this identity has a right, given as the `resourceAttributes` of an access review.
    pub(crate) async fn may(&self, right: Value) -> Result<bool, Failure> {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": right}});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        Ok(self.call(Method::POST, path, Some(&review)).await?["status"]["allowed"] == true)
    }

    /// The `userInfo` of this identity.
    pub(crate) async fn who_am_i(&self) -> Result<Value, Failure> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        Ok(self.call(Method::POST, path, Some(&review)).await?["status"]["userInfo"].clone())
    }

    /// Deletes the object with this UID, and returns the server's answer. `None`: it was gone
    /// already.
    pub(crate) async fn delete(&self, path: &str, uid: &str) -> Result<Option<Value>, Failure> {
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        match self.call(Method::DELETE, path, Some(&options)).await {
            Err(failure) if failure.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        content_type: &str,
        patience: Duration,
    ) -> Result<Value, Failure> {
        let request = || {
            Request::builder()
                .method(&method)
                .uri(path)
                // The signing keys have a type of their own.
                .header(header::ACCEPT, "application/json, */*")
                .header(header::CONTENT_TYPE, content_type)
                .body(body.map_or_else(Body::empty, |body| body.to_string().into_bytes().into()))
        };
        let turn = self.window.enter().await;
        let answer = self.send(&request, patience, self.waits_when_busy).await;
        if answer.as_ref().is_err_and(|why| why.code() == Some(429)) {
            turn.handle_rejected();
        }
        let bytes = answer?.bytes().await?;
        serde_json::from_slice(&bytes).map_err(|error| Failure::Malformed(error.to_string()))
    }

    /// Fetches one object, which may not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, Failure> {
        match self.call(Method::GET, path, None).await {
            Err(failure) if failure.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn stream(
        &self,
        path: &str,
        accept: &'static str,
        is_later_page: bool,
    ) -> Result<Answer<'_>, Failure> {
        let request = || {
            Request::get(path)
                .header(header::ACCEPT, accept)
                .body(Body::empty())
        };
        // To give up on a later page would ask the server for the earlier ones again.
        let waits = self.waits_when_busy || is_later_page;
        self.send(&request, self.stale_after, waits).await
    }

    async fn send(
        &self,
        request: &impl Fn() -> http::Result<Request<Body>>,
        patience: Duration,
        waits_when_busy: bool,
    ) -> Result<Answer<'_>, Failure> {
        for _ in 1..TRIES_WHEN_BUSY {
            match self.send_once(request(), patience).await {
                Err(failure) if waits_when_busy && failure.is_busy() => {
                    sleep(failure.retry_after()).await
                }
                answer => return answer,
            }
        }
        self.send_once(request(), patience).await
    }

    async fn send_once(
        &self,
        request: http::Result<Request<Body>>,
        patience: Duration,
    ) -> Result<Answer<'_>, Failure> {
        let mut request = request.map_err(|error| Failure::Transport(error.to_string()))?;
        request
            .headers_mut()
            .insert(header::USER_AGENT, self.user_agent.clone());
        // A person may be answering a plugin, which has a deadline of its own.
        if plugin::shares_terminal() {
            self.session.client().await.map_err(Failure::Transport)?;
        }
        let exchange = async {
            let client = self.session.client().await.map_err(Failure::Transport)?;
            client
                .send(request)
                .await
                .map_err(|error| self.lost(&error))
        };
        let response = timeout(patience, exchange)
            .await
            .map_err(|_| self.silent(patience))??;
        self.accept(response, patience).await
    }

    async fn accept(
        &self,
        response: Response<Body>,
        patience: Duration,
    ) -> Result<Answer<'_>, Failure> {
        let (head, body) = response.into_parts();
        let text = |name| {
            head.headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let encoding = Encoding::of(text(header::CONTENT_TYPE));
        let answer = Answer {
            cluster: self,
            encoding,
            body,
            patience,
        };
        if head.status.is_success() {
            return Ok(answer);
        }
        let mut status = ApiStatus::decode(encoding, &answer.bytes().await.unwrap_or_default());
        status.code = head.status.as_u16();
        status.retry_after = Duration::from_secs(text(header::RETRY_AFTER).parse().unwrap_or(0));
        if status.code == 401 {
            self.session.expire_credentials();
            if self.session.target.config.auth_info.auth_provider.is_some() {
                status.message += " (the id-token of the kubeconfig's auth-provider oidc has probably expired, and nswatch does \
                    not refresh it: run any kubectl command, which does, or use an exec plugin)";
            }
        }
        if matches!(status.code, 401 | 403) && self.session.target.withholds_credentials {
            status.message += &format!(
                " (like kubectl, nswatch sends no credentials to an http:// server: use https://, \
                 or give the cluster the extension {CREDENTIALS_OVER_HTTP})"
            );
        }
        Err(Failure::Status(status))
    }

    fn lost(&self, error: &kube::Error) -> Failure {
        let cause = match error {
            kube::Error::Service(inner) => with_causes(&**inner),
            other => with_causes(other),
        };
        // A certificate may have been renewed on disk, or by the plugin.
        if cause.to_lowercase().contains("certificate") {
            self.session.reset();
        }
        Failure::Transport(format!("{}: {cause}", self.server()))
    }

    fn silent(&self, patience: Duration) -> Failure {
        self.session.reset();
        Failure::Transport(format!(
            "stale: no answer from {} for {patience:?}",
            self.server()
        ))
    }

    /// The host and port, without any password that the URL holds.
    fn server(&self) -> &str {
        let authority = self
            .session
            .target
            .config
            .cluster_url
            .authority()
            .map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }
}
