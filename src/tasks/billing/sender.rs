//! Posts billing events to the receiver, from this process and from the backlog.

use std::time::Duration;

use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::backlog::{AFTER_FAILURE, Backlog, CLAIM};
use crate::{
    base::error::{Error, Result},
    cluster::{
        client::Cluster,
        failure::Failure,
        receiver::{DEADLINE, ReceiverClient},
    },
    settings::{calls::UsageSettings, chart::ChartSettings},
    state::{
        billing::{Receiver, now, random_id},
        shared::Shared,
    },
    tasks::secrets::read_secret,
    usage::{
        events::{Event, batch_json},
        outbox::Settled,
        pace::{Outcome, Pace},
        page::{PAGE_EVENTS, Page},
    },
};

pub(super) const TROUBLE: &str = "billing-stuck";
/// A shorter failure is not worth the operator's time.
const STUCK_AFTER: Duration = Duration::from_secs(5);

struct Connection {
    client: ReceiverClient,
    token: Option<String>,
}

pub(super) struct Sender<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    backlog: &'a Backlog<'a>,
    /// What the connection, the pace and the rest are for.
    settings: UsageSettings,
    connection: Option<Connection>,
    pace: Pace,
    rests_until: Instant,
    failing_since: Option<Instant>,
    /// What the backlog has yet to hear of.
    settled: Settled,
}

impl<'a> Sender<'a> {
    pub fn new(shared: &'a Shared, cluster: &'a Cluster, backlog: &'a Backlog<'a>) -> Self {
        Self {
            shared,
            cluster,
            backlog,
            settings: shared.usage_settings(),
            connection: None,
            pace: Pace::default(),
            rests_until: Instant::now(),
            failing_since: None,
            settled: Settled::new(),
        }
    }

    pub async fn run(mut self) {
        let billing = &self.shared.billing;
        let mut changes = billing.changes.subscribe();
        loop {
            self.rest().await;
            changes.mark_unchanged();
            let (receiver, waiting, moving, stored) =
                billing.read(|it| (it.receiver, it.outbox.waiting(), it.moving, it.stored));
            if receiver != Receiver::Url {
                return;
            }
            // Behind a backlog, new records join it, where they are merged.
            if waiting > 0 && (stored + moving == 0 || self.backlog.is_failing.get()) {
                self.send(&billing.batch(self.pace.batch_size)).await;
            } else if let Some(name) = self.backlog.page_to_send() {
                if let Err(error) = self.send_page(&name).await {
                    tracing::debug!("{error}");
                    sleep(AFTER_FAILURE.max(error.retry_after())).await;
                }
            } else if stored > 0 {
                // Another router's claim ends unannounced.
                let _ = timeout(AFTER_FAILURE, changes.changed()).await;
            } else {
                if waiting + moving == 0 {
                    (self.failing_since, self.settled) = Default::default();
                    self.shared.set_trouble(TROUBLE, None);
                }
                let _ = changes.changed().await;
            }
        }
    }

    /// Returns once the page is empty, or another router's.
    async fn send_page(&mut self, name: &str) -> Result<()> {
        let backlog = self.backlog;
        loop {
            let (mut unheard, claimed) = (Settled::new(), Instant::now());
            let update = |page: &mut Page| {
                unheard.clone_from(&self.settled);
                page.events.settle(&mut unheard);
                let is_free = page.summary.is_free_for(&backlog.process, now());
                if is_free {
                    page.events.seal(PAGE_EVENTS, random_id());
                    page.summary.claim = backlog.claim().filter(|_| page.events.waiting() > 0);
                }
                is_free || unheard.len() < self.settled.len()
            };
            let Page {
                summary,
                mut events,
                ..
            } = backlog.modify(name, update).await?;
            self.settled = unheard;
            if summary
                .claim
                .is_none_or(|(holder, _)| holder != backlog.process)
            {
                return Ok(());
            }
            let (mut left, mut has_sent) = (&*events.sealed.make_contiguous(), false);
            while !left.is_empty() {
                self.rest().await;
                if claimed.elapsed() + DEADLINE > CLAIM {
                    break;
                }
                let (batch, rest) = left.split_at(self.pace.batch_size.min(left.len()));
                if self.send(batch).await {
                    (left, has_sent) = (rest, true);
                } else if has_sent && self.rests_until > Instant::now() + AFTER_FAILURE {
                    // Before a long rest, in which another router would repeat them.
                    break;
                }
            }
        }
    }

    /// New settings end a rest, since they may name another receiver.
    async fn rest(&mut self) {
        let news = self
            .shared
            .wait_for_chart(|chart| chart.usage != self.settings);
        let Ok(ChartSettings {
            usage: settings, ..
        }) = timeout_at(self.rests_until, news).await
        else {
            return;
        };
        (self.settings, self.connection) = (settings, None);
        (self.pace, self.rests_until) = (Pace::default(), Instant::now());
    }

    /// Says whether the batch is settled.
    async fn send(&mut self, batch: &[Event]) -> bool {
        let started = Instant::now();
        let result = self.post(&batch_json(batch)).await;
        let error = result.as_ref().err();
        let outcome = self.pace.handle(batch.len(), error);
        if let Outcome::Again(rest) = outcome {
            self.rests_until = Instant::now() + rest;
            if self.rests_until > *self.failing_since.get_or_insert(started) + STUCK_AFTER {
                self.shared.set_trouble(TROUBLE, error);
            }
        } else {
            if let Some(error) = error {
                tracing::error!("setting the billing event {} aside: {error}", batch[0].id);
            }
            let cause = error.map(Error::to_string);
            self.settled
                .extend(batch.iter().map(|event| (event.id.clone(), cause.clone())));
            self.failing_since = None;
            self.shared.set_trouble(TROUBLE, None);
        }
        self.shared
            .billing
            .handle_sent(batch.len(), &result, &mut self.settled);
        !matches!(outcome, Outcome::Again(_))
    }

    async fn post(&mut self, batch: &str) -> Result<()> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let result = connection
            .client
            .post(batch, connection.token.as_deref())
            .await;
        // The token is read again once the receiver refuses it.
        let is_refused = matches!(
            result.as_ref().err().and_then(Failure::code),
            Some(401 | 403)
        );
        self.connection = (!is_refused).then_some(connection);
        result.map_err(|failure| explain(&failure))
    }

    async fn connect(&self) -> Result<Connection> {
        let secret = ("usage.tokenSecret", self.settings.token_secret.as_str());
        let token = read_secret(self.shared, self.cluster, secret, "token").await?;
        let url = self.settings.url.clone();
        let client = spawn_blocking(move || ReceiverClient::new(&url)).await;
        let client = client.unwrap_or_else(|error| Err(Failure::Transport(error.to_string())));
        Ok(Connection {
            client: client.map_err(|failure| explain(&failure))?,
            token,
        })
    }
}

/// The URL is left out, since it may hold a key.
fn explain(failure: &Failure) -> Error {
    failure.explain("send billing events to usage.url")
}
