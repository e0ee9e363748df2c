//! Remembers recent writes in one namespace, so that a repair which is undone again and again
//! backs off, and the tenant's other objects do not.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::{
    base::{
        backoff::Backoff,
        error::{Error, ErrorKind, Result},
    },
    tasks::schedule::Next,
};

const REPEATS: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(20),
};
/// An object that was left alone for this long is no longer fought over.
pub(super) const MEMORY: Duration = Duration::from_secs(60);

struct Writes {
    count: u32,
    next: Instant,
}

/// Objects are known by how a message names them.
#[derive(Default)]
pub(super) struct WriteHistory(HashMap<String, Writes>);

impl WriteHistory {
    /// Refuses a write that comes too soon after the last ones.
    pub fn check(&self, object: &str, now: Instant) -> Result<()> {
        let Some(Writes { next, .. }) = self.0.get(object).filter(|writes| now < writes.next)
        else {
            return Ok(());
        };
        let message = format!(
            "{object} keeps being changed or deleted, so nswatch writes it less and less often: look for another \
             controller, a mutating webhook, or a second provisioner with other settings"
        );
        Err(Error::new(ErrorKind::Conflict, message).retrying_after(*next - now))
    }

    pub fn record(&mut self, object: String, now: Instant) {
        let writes = self.0.entry(object).or_insert(Writes {
            count: 0,
            next: now,
        });
        // The first write and the first repair are not followed by a wait.
        if writes.count >= 2 {
            writes.next = now + REPEATS.delay(writes.count - 1, &mut fastrand::Rng::new());
        }
        writes.count = writes.count.saturating_add(1);
    }

    /// Forgets old writes, and returns whether any are left.
    pub fn prune(&mut self, now: Instant) -> bool {
        self.0.retain(|_, writes| now < writes.next + MEMORY);
        !self.0.is_empty()
    }
}

/// Whether this is a refusal by [`WriteHistory::check`], rather than a failure.
pub(super) fn is_deferral(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && !error.retry_after().is_zero()
}

/// When to run again after an error.
pub(super) fn retry(error: &Error) -> Next {
    match is_deferral(error) {
        true => Next::RetryAt(Instant::now() + error.retry_after()),
        false => Next::Retry(error.retry_after()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_costs_a_few_writes_spares_other_objects_and_is_forgotten() {
        let (mut history, start, mut writes) = (WriteHistory::default(), Instant::now(), 0);
        for now in (0..10_000).map(|millis| start + Duration::from_millis(millis)) {
            match history.check("fought", now) {
                Ok(()) => {
                    history.record("fought".to_owned(), now);
                    writes += 1;
                }
                Err(error) => {
                    assert!(is_deferral(&error) && error.to_string().starts_with("fought "))
                }
            }
            assert_eq!(history.check("other", now), Ok(()));
        }
        assert!((9..=10).contains(&writes), "{writes}");
        assert!(history.prune(start + MEMORY) && !history.prune(start + 2 * MEMORY));
    }
}
