//! List, then watch, for ever, through any fault.
//!
//! A watch that breaks resumes from its last version. Only an expired version, bad data or a
//! restored backup costs a list, as does a watch that stays broken.

use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use tokio::{sync::Notify, time::sleep};

use crate::{
    base::{backoff::Backoff, object::Object},
    cluster::{
        client::Cluster,
        failure::Failure,
        query::{Freshness, Query, Watch},
        wire::message::WatchEvent,
    },
    state::{health::HealthCheck, shared::Shared},
};

/// Short, so that we are back within two seconds of the server.
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(1),
};
/// A right may take days to be granted. A server that is starting refuses only for a moment.
const AFTER_FORBIDDEN: Backoff = Backoff {
    first: BACKOFF.first,
    longest: Duration::from_secs(5),
};
const AFTER_TOO_LARGE: Backoff = Backoff {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
/// A watch that ends sooner has failed, whatever it said.
const SHORTEST_WATCH: Duration = Duration::from_millis(500);
/// When each watch needs a new list, long lists must not follow each other closely. This goes by a
/// list's length, not its time: a server that is starting takes a second over an empty one.
const REST_PER_OBJECT: Duration = Duration::from_micros(50);

pub(crate) enum Update<T> {
    Listed(Vec<T>),
    Applied(T),
    Deleted(T),
}

struct OpenWatch<'a> {
    events: Watch<'a>,
    since: Instant,
    term: Duration,
    heard: bool,
}

pub(crate) struct Reflector<'a, T> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    /// `None` for a watch without which tenants are served all the same.
    check: Option<HealthCheck>,
    query: Query,
    /// Keeps what is needed of an object, or nothing, as soon as it is decoded.
    extract: Box<dyn Fn(Object) -> Option<T> + 'a>,
    relist: Option<&'a Notify>,
    freshness: Freshness,
    version: Option<String>,
    watch: Option<OpenWatch<'a>>,
    /// When a list or a watch last worked.
    current_at: Instant,
    /// The server was away for long enough to have been restored from a backup.
    may_be_restored: bool,
    failures: u32,
    forbidden: u32,
    /// The length of the list since the last failure, if there was one.
    listed: usize,
    rng: fastrand::Rng,
}

impl<'a, T> Reflector<'a, T> {
    pub fn new(
        shared: &'a Shared,
        cluster: &'a Cluster,
        check: impl Into<Option<HealthCheck>>,
        query: Query,
        extract: impl Fn(Object) -> Option<T> + 'a,
    ) -> Self {
        Self {
            shared,
            cluster,
            check: check.into(),
            query,
            extract: Box::new(extract),
            relist: None,
            freshness: Freshness::Cached,
            version: None,
            watch: None,
            current_at: Instant::now(),
            may_be_restored: false,
            failures: 0,
            forbidden: 0,
            listed: 0,
            rng: fastrand::Rng::new(),
        }
    }

    pub async fn next(&mut self) -> Update<T> {
        loop {
            match self.step().await {
                Ok(Some(update)) => return update,
                Ok(None) => {}
                Err((verb, failure)) => self.fail(verb, &failure).await,
            }
        }
    }

    /// One request, or one event. After an error, which comes with its verb, call [`Self::fail`] or
    /// [`Self::rest`].
    pub async fn step(&mut self) -> Result<Option<Update<T>>, (&'static str, Failure)> {
        let Some(version) = self.version.clone() else {
            return self
                .list()
                .await
                .map(Some)
                .map_err(|failure| ("list", failure));
        };
        let relist = self.relist;
        // Only a watch is cut short, so that frequent requests cannot starve a list.
        tokio::select! {
            step = self.watch(&version) => return step.map_err(|failure| ("watch", failure)),
            Some(()) = OptionFuture::from(relist.map(Notify::notified)) => {}
        }
        self.restart();
        Ok(None)
    }

    /// The resourceVersion up to which every update has been returned.
    pub fn version(&self) -> u64 {
        self.version
            .as_ref()
            .and_then(|version| version.parse().ok())
            .unwrap_or_default()
    }

    /// Makes even the first list a consistent one.
    pub fn never_cached(self) -> Self {
        Self {
            freshness: Freshness::Latest,
            ..self
        }
    }

    /// Lists anew whenever `relist` is notified.
    pub fn relisting_on(self, relist: &'a Notify) -> Self {
        Self {
            relist: Some(relist),
            ..self
        }
    }

    /// Starts again from a list.
    pub fn restart(&mut self) {
        (self.version, self.watch, self.may_be_restored) = (None, None, false);
    }

    /// Reports a failure, and waits.
    pub async fn fail(&mut self, verb: &str, failure: &Failure) {
        let error = failure.explain(format_args!("{verb} {}", self.query.resource));
        match self.check {
            Some(check) => self.shared.report_broken(check, &error),
            None => tracing::debug!("{error}"),
        }

        self.rest(failure).await;
    }

    /// Waits after a failure, without reporting it.
    pub async fn rest(&mut self, failure: &Failure) {
        let lasted = self
            .watch
            .take()
            .map(|watch| watch.since.elapsed())
            .unwrap_or_default();
        if lasted > BACKOFF.longest * 2 {
            (self.failures, self.current_at) = (0, Instant::now());
        }
        self.failures = self.failures.saturating_add(1);
        self.forbidden = if failure.code() == Some(403) {
            self.forbidden.saturating_add(1)
        } else {
            0
        };
        self.may_be_restored |= self.failures > 1 && !failure.is_busy();
        if loses_our_place(failure) || self.current_at.elapsed() > self.cluster.stale_after {
            self.restart();
        }
        let failures = if self.forbidden > 0 {
            self.forbidden
        } else {
            self.failures
        };
        let listed = if self.version.is_none() {
            std::mem::take(&mut self.listed)
        } else {
            0
        };
        sleep(pause(failure, failures, listed, &mut self.rng)).await;
    }

    async fn list(&mut self) -> Result<Update<T>, Failure> {
        let started = Instant::now();
        let mut items = Vec::new();
        let mut keep = |object| items.extend((self.extract)(object));
        self.version = Some(
            self.cluster
                .list_pages(&self.query, self.freshness, &mut keep)
                .await?,
        );
        (self.freshness, self.current_at) = (Freshness::Latest, Instant::now());
        self.listed = items.len();
        tracing::debug!(
            "listed {} {} in {:?}",
            items.len(),
            self.query.resource,
            started.elapsed()
        );
        Ok(Update::Listed(items))
    }

    async fn watch(&mut self, version: &str) -> Result<Option<Update<T>>, Failure> {
        if self.may_be_restored {
            self.check_not_ahead(version).await?;
            self.may_be_restored = false;
            return Ok(None);
        }
        let Some(watch) = &mut self.watch else {
            // The server ends each watch well within `stale_after`, so a longer silence is a fault.
            let longest = self.cluster.stale_after.as_secs() * 2 / 3;
            let seconds = self.rng.u64(longest - longest / 6..=longest);
            let events = self.cluster.watch(&self.query, version, seconds).await?;
            let term = Duration::from_secs(seconds);
            self.watch = Some(OpenWatch {
                events,
                since: Instant::now(),
                term,
                heard: false,
            });
            self.check
                .iter()
                .for_each(|check| self.shared.report_alive(*check));
            return Ok(None);
        };
        let (object, update) = match watch.events.next().await? {
            Some(WatchEvent::Applied(object)) => {
                (object, Some(Update::Applied as fn(T) -> Update<T>))
            }
            Some(WatchEvent::Deleted(object)) => (object, Some(Update::Deleted as _)),
            Some(WatchEvent::Bookmark(object)) => (object, None),
            None if watch.since.elapsed() < SHORTEST_WATCH => {
                return Err(Failure::Transport(
                    "the server ended the watch at once".to_owned(),
                ));
            }
            None => {
                let proven = watch.heard && watch.since.elapsed() + SHORTEST_WATCH >= watch.term;
                (self.watch, self.failures, self.current_at) = (None, 0, Instant::now());
                self.may_be_restored = !proven;
                return Ok(None);
            }
        };
        watch.heard = true;
        if !object.metadata.resource_version.is_empty() {
            self.version = Some(object.metadata.resource_version.clone());
        }
        Ok(update.and_then(|update| (self.extract)(object).map(update)))
    }

    /// A server restored from a backup accepts a watch from its future, and says nothing on it.
    async fn check_not_ahead(&mut self, ours: &str) -> Result<(), Failure> {
        let theirs = self.cluster.current_version(&self.query).await?;
        if let (Ok(ours), Ok(theirs)) = (ours.parse::<u128>(), theirs.parse::<u128>())
            && theirs < ours
        {
            tracing::warn!(
                "the resourceVersion went back from {ours} to {theirs}: listing {} anew",
                self.query.resource
            );
            self.restart();
        }
        Ok(())
    }
}

/// Whether a watch from the same version would fail again, or miss a change.
fn loses_our_place(failure: &Failure) -> bool {
    match failure {
        Failure::Transport(_) => false,
        Failure::Status(status) => {
            matches!(status.code, 400 | 410 | 422)
                || status.message.contains("Too large resource version")
        }
        Failure::Malformed(_) | Failure::TooLarge(_) => true,
    }
}

fn pause(failure: &Failure, failures: u32, listed: usize, rng: &mut fastrand::Rng) -> Duration {
    let backoff = match failure {
        Failure::TooLarge(_) => AFTER_TOO_LARGE,
        _ if failure.code() == Some(403) => AFTER_FORBIDDEN,
        _ => BACKOFF,
    };
    let rest = if failures > 1 {
        REST_PER_OBJECT.mul_f64(listed as f64)
    } else {
        Duration::ZERO
    };
    backoff
        .delay(failures, rng)
        .max(failure.retry_after())
        .max(rest.min(AFTER_TOO_LARGE.longest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_long_an_outage_the_next_try_is_within_a_second_unless_lists_are_huge() {
        let (refused, mut rng) = (
            Failure::Transport("refused".to_owned()),
            fastrand::Rng::with_seed(1),
        );
        for failures in [1, 2, 10, u32::MAX] {
            assert!(pause(&refused, failures, 10_000, &mut rng) <= Duration::from_secs(1));
        }
        assert!(pause(&refused, 1, 200_000, &mut rng) <= BACKOFF.first);
        assert_eq!(
            pause(&refused, 2, 200_000, &mut rng),
            Duration::from_secs(10)
        );
    }
}
