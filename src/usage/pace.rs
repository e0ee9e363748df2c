//! How many events go into the next batch, when it is sent, and when one is given up on.

use std::time::Duration;

use crate::base::{backoff::Backoff, error::Error};

/// Short at most, so that a router that is shutting down gets several tries.
const RETRY: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(2),
};
const BATCH_EVENTS: usize = 200;
const TRIES_ALONE: u32 = 4;
/// A receiver that refuses this many in a row is more likely at fault than they are. From then
/// on, the rests grow, so that later records wait and are merged.
const REFUSALS_IN_A_ROW: u32 = 20;

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Delivered,
    /// The batch, which has one event, is set aside.
    Refused,
    /// Send its events again, after this rest.
    Again(Duration),
}

pub(crate) struct Pace {
    pub batch_size: usize,
    failures: u32,
    tries_alone: u32,
    refusals: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            batch_size: BATCH_EVENTS,
            failures: 0,
            tries_alone: 0,
            refusals: 0,
        }
    }
}

impl Pace {
    pub fn handle(&mut self, sent: usize, error: Option<&Error>) -> Outcome {
        let Some(error) = error else {
            *self = Self {
                batch_size: (self.batch_size + self.batch_size / 4 + 1).min(BATCH_EVENTS),
                ..Self::default()
            };
            return Outcome::Delivered;
        };
        // Any other status says nothing of the events.
        if matches!(error.code(), Some(400 | 413 | 422)) {
            self.batch_size = sent.div_ceil(2);
            if sent > 1 {
                return Outcome::Again(Duration::ZERO);
            }
            self.tries_alone += 1;
            if self.tries_alone == TRIES_ALONE {
                (self.tries_alone, self.refusals) = (0, self.refusals.saturating_add(1));
                if self.refusals < REFUSALS_IN_A_ROW {
                    self.failures = 0;
                }
                return Outcome::Refused;
            }
        }
        self.failures = self.failures.saturating_add(1);
        let rest = RETRY.delay(self.failures, &mut fastrand::Rng::new());
        Outcome::Again(rest.max(error.retry_after()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the numbers of the events that are set aside, and the number of requests.
    fn deliver(events: usize, mut answer: impl FnMut(&[usize]) -> u16) -> (Vec<usize>, usize) {
        let (mut pace, mut left) = (Pace::default(), Vec::from_iter(0..events));
        let (mut refused, mut requests) = (Vec::new(), 0);
        while !left.is_empty() {
            let size = pace.batch_size.min(left.len());
            let code = Some(answer(&left[..size])).filter(|code| *code != 200);
            let error = code.map(|code| Error::config("no").with_code(Some(code)));
            requests += 1;
            match pace.handle(size, error.as_ref()) {
                Outcome::Delivered => drop(left.drain(..size)),
                Outcome::Refused => refused.extend(left.drain(..size)),
                Outcome::Again(_) => {}
            }
        }
        (refused, requests)
    }

    #[test]
    fn a_large_batch_is_split_and_only_a_bad_event_is_set_aside() {
        let (refused, requests) = deliver(1000, |batch| match () {
            () if batch.len() > 50 => 413,
            () if batch.contains(&321) => 400,
            () => 200,
        });
        assert_eq!(refused, [321]);
        assert!(requests < 100, "{requests}");
    }

    #[test]
    fn neither_an_outage_nor_a_passing_refusal_sets_anything_aside() {
        let mut answers = [400, 503, 401, 404, 429, 500, 413, 422].into_iter();
        assert_eq!(deliver(1, |_| answers.next().unwrap_or(200)), (vec![], 9));
    }
}
