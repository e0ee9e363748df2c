//! Sends fewer requests at once when the server rejects some with 429.
//!
//! A priority level that does not queue rejects all but a few of a burst. Waiting for `Retry-After`
//! and then sending the same burst makes next to no progress.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use tokio::{sync::Notify, time::timeout_at};

/// A request that takes longer waits for a webhook, and must not hold up other tenants'.
const SLOW: Duration = Duration::from_millis(500);
/// Past this there is no limit.
const WIDEST: u32 = 64;
const SHORTEST_CALM: Duration = Duration::from_secs(2);
const LONGEST_CALM: Duration = Duration::from_secs(60);
/// The server keeps a write's seat for a moment after it has answered.
const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_GAP: Duration = Duration::from_millis(32);

/// After a rejection one request goes at a time, and after each `calm` twice as many.
#[derive(Clone, Copy)]
struct Narrowed {
    since: Instant,
    calm: Duration,
    /// Between two requests, while they go one at a time.
    gap: Duration,
}

impl Narrowed {
    fn width(self, now: Instant) -> Option<u32> {
        let doublings = (now - self.since).div_duration_f32(self.calm) as u32;
        2_u32.checked_pow(doublings).filter(|it| *it <= WIDEST)
    }

    /// What follows when a request that started at `sent` is rejected.
    fn after(before: Option<Self>, sent: Instant, now: Instant) -> Self {
        let (calm, gap) = match before.map(|before| (before, before.width(now))) {
            // It was part of the burst that has been answered already.
            Some((before, _)) if sent < before.since => return before,
            Some((before, Some(1))) => (before.calm, before.gap * 2),
            Some((before, Some(_))) => (before.calm * 2, before.gap),
            _ => (SHORTEST_CALM, SHORTEST_GAP),
        };
        Self {
            since: now,
            calm: calm.min(LONGEST_CALM),
            gap: gap.min(LONGEST_GAP),
        }
    }
}

#[derive(Default)]
struct State {
    narrowed: Option<Narrowed>,
    /// When each running request started, the oldest first.
    running: Vec<Arc<Instant>>,
    last_ended: Option<Instant>,
}

impl State {
    /// `None` if a request may start now.
    fn full_until(&self, now: Instant) -> Option<Instant> {
        let narrowed = self.narrowed?;
        let width = narrowed.width(now)?;
        let slow_at = self.running.iter().map(|started| **started + SLOW);
        let mut quick = slow_at.filter(|at| now < *at);
        if quick.clone().count() >= width as usize {
            return quick.next();
        }
        let rested = self.last_ended? + narrowed.gap;
        (width == 1 && now < rested).then_some(rested)
    }
}

#[derive(Default)]
pub(super) struct Window {
    state: Mutex<State>,
    /// Keeps the waiting requests in order.
    line: tokio::sync::Mutex<()>,
    ended: Notify,
}

pub(super) struct Turn<'a> {
    window: &'a Window,
    started: Arc<Instant>,
}

impl Window {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn enter(&self) -> Turn<'_> {
        let _first = self.line.lock().await;
        while let Some(until) = { self.state().full_until(Instant::now()) } {
            let _ = timeout_at(until.into(), self.ended.notified()).await;
        }
        let started = Arc::new(Instant::now());
        self.state().running.push(started.clone());
        Turn {
            window: self,
            started,
        }
    }
}

impl Turn<'_> {
    pub fn handle_rejected(&self) {
        let narrowed = &mut self.window.state().narrowed;
        *narrowed = Some(Narrowed::after(*narrowed, *self.started, Instant::now()));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.window.state();
        state.running.retain(|it| !Arc::ptr_eq(it, &self.started));
        state.last_ended = Some(Instant::now());
        self.window.ended.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejection_narrows_and_each_further_one_slows_the_widening() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let first = Narrowed::after(None, at(0), at(1));
        let widths = [1, 3, 5, 13, 15].map(|seconds| first.width(at(seconds)));
        assert_eq!(widths, [Some(1), Some(2), Some(4), Some(64), None]);
        assert_eq!(Narrowed::after(Some(first), at(0), at(2)).since, at(1));
        let alone = Narrowed::after(Some(first), at(2), at(2));
        assert_eq!((alone.calm, alone.gap), (first.calm, 2 * first.gap));
        let widened = Narrowed::after(Some(first), at(3), at(3));
        assert_eq!(widened.width(at(6)), Some(1));
    }

    #[test]
    fn a_request_that_hangs_gives_up_its_place() {
        let now = Instant::now();
        let state = State {
            narrowed: Some(Narrowed::after(None, now, now)),
            running: vec![Arc::new(now)],
            last_ended: None,
        };
        assert_eq!(state.full_until(now), Some(now + SLOW));
        assert_eq!(state.full_until(now + SLOW), None);
    }
}
