//! Posts billing events to the operator's URL.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioTimer},
};
use tokio::time::timeout;

use super::{
    connect::{Dialer, dialer},
    failure::{ApiStatus, Failure},
    proxy::Proxy,
    tls,
};
use crate::base::{VERSION, error::with_causes};

pub(crate) const DEADLINE: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(crate) struct ReceiverClient {
    client: Client<HttpsConnector<Dialer>, Full<Bytes>>,
    url: Uri,
}

impl ReceiverClient {
    /// Reads the system's certificate authorities, so it must not run on the I/O thread.
    pub fn new(url: &str) -> Result<Self, Failure> {
        let url: Uri = url.parse().map_err(|error| transport(&error))?;
        let tls = tls::config_for(&url).map_err(Failure::Transport)?;
        let dialer = Proxy::choose(&url, None).and_then(|proxy| dialer(proxy, &tls));
        let dialer = dialer.map_err(Failure::Transport)?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(
                connector
                    .https_or_http()
                    .enable_http1()
                    .wrap_connector(dialer),
            );
        Ok(Self { client, url })
    }

    /// Only a 2xx is a success. A redirect is not followed, since the token would go along.
    pub async fn post(&self, batch: &str, token: Option<&str>) -> Result<(), Failure> {
        let mut request = Request::post(&self.url)
            .header(header::CONTENT_TYPE, "application/cloudevents-batch+json")
            .header(header::USER_AGENT, format!("nswatch/{VERSION}"));
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {token}"));
            let unfit = |_| Failure::Transport("the token must be one line of text".to_owned());
            request = request.header(header::AUTHORIZATION, value.map_err(unfit)?);
        }
        let request = request.body(Full::from(batch.to_owned()));
        let exchange = self.exchange(request.map_err(|error| transport(&error))?);
        let late = |_| Failure::Transport(format!("no answer within {DEADLINE:?}"));
        timeout(DEADLINE, exchange).await.map_err(late)?
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<(), Failure> {
        let response = self.client.request(request).await;
        let (head, body) = response.map_err(|error| transport(&error))?.into_parts();
        // Read even on success, or the connection could not be used again.
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        if head.status.is_success() {
            return Ok(());
        }
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        let wait = head.headers.get(header::RETRY_AFTER);
        let wait = wait.and_then(|value| retry_after(value.to_str().ok()?, SystemTime::now()));
        Err(Failure::Status(ApiStatus {
            code: head.status.as_u16(),
            message: String::from_utf8_lossy(&body).chars().take(200).collect(),
            retry_after: wait.unwrap_or_default(),
        }))
    }
}

fn transport(error: &dyn std::error::Error) -> Failure {
    Failure::Transport(with_causes(error))
}

/// The header holds seconds, or a date.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let date = || {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(now)
            .ok()
    };
    text.parse().map(Duration::from_secs).ok().or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_names_its_wait_in_seconds_or_by_a_date() {
        let now = humantime::parse_rfc3339("2026-01-05T10:00:00Z").unwrap();
        let texts = [
            "90",
            "Mon, 05 Jan 2026 10:01:30 GMT",
            "Mon, 05 Jan 2026 09:00:00 GMT",
            "soon",
        ];
        let seconds = texts.map(|text| retry_after(text, now).map(|wait| wait.as_secs()));
        assert_eq!(seconds, [Some(90), Some(90), None, None]);
    }
}
