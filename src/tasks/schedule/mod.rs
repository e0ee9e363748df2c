//! Decides which name's work starts next. Pure: the time and the retry budget are inputs.
//!
//! Work runs in four lanes, each with slots of its own, so that no kind of work starves another.
//! kube-runtime's scheduler has one lane, in the order of time, which is the unfairness to avoid.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::base::backoff::Backoff;

/// Quick at first, since the usual failure is admission or authorization that lags a moment.
pub(crate) const RETRY: Backoff = Backoff {
    first: Duration::from_millis(10),
    longest: Duration::from_secs(10),
};
/// A run that takes longer gives up its slot if another name waits for it.
const SLOW: Duration = Duration::from_secs(3);
/// A live lane that has started nothing for this long takes one more run, up to twice its slots.
/// So a change waits no longer than this, however many names hang.
const STALLED: Duration = Duration::from_millis(500);
/// How long a change counts as live, before it is part of the backlog.
const LIVE: Duration = Duration::from_secs(5);
/// Names that have failed more often than this take turns as equals.
const LAST_RANK: u32 = 12;

/// What a run asks for.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    Done,
    At(Instant),
    /// It failed. The server asked for this much rest, or for none.
    Retry(Duration),
    /// It must be repeated, no sooner than this, and within the retry budget.
    RetryAt(Instant),
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Start(Arc<str>),
    /// Drop this run, then call `handle_finished` with no outcome.
    Cancel(Arc<str>),
    /// Nothing to do until this time, or until something is added or finishes.
    Wait(Option<Instant>),
}

/// Where a name waits.
#[derive(Clone, Copy, PartialEq)]
enum Queue {
    New,
    Failed,
    Slow,
    /// Not due yet. A success elsewhere may end this wait, but not a timer's.
    Backoff,
    Timer,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    /// The oldest new work, so that a backlog always drains.
    Backlog,
    /// The newest, so that a change does not wait for a backlog.
    Live,
    Retry,
    /// Work that was slow before. Here it may take as long as the server allows.
    Slow,
}

/// Each lane's queue and slots. Their requests must fit the 100 streams of one HTTP/2 connection.
const LANES: [(Lane, Queue, usize); 4] = [
    (Lane::Backlog, Queue::New, 4),
    (Lane::Live, Queue::New, 6),
    (Lane::Retry, Queue::Failed, 2),
    (Lane::Slow, Queue::Slow, 4),
];

/// Those that have failed least go first, and of those the one that was due first.
type Position = (u32, Instant, Arc<str>);

struct Entry {
    /// `None` while it runs.
    place: Option<(Queue, Position)>,
    /// Where it goes once it is due.
    then: Queue,
    failures: u32,
    again: bool,
    /// The end of the rest that the server has asked for.
    not_before: Instant,
}

struct Run {
    name: Arc<str>,
    lane: Lane,
    started: Instant,
    cancelled: bool,
}

#[derive(Default)]
pub(super) struct Schedule {
    entries: HashMap<Arc<str>, Entry>,
    queues: [BTreeSet<Position>; 5],
    /// The oldest first.
    runs: Vec<Run>,
    /// The last name's first try was told to rest. A second such answer is about the server.
    was_told_to_rest: bool,
    paused_until: Option<Instant>,
    rng: fastrand::Rng,
}

impl Schedule {
    /// Something has changed for this name, so it is due now, even if it was waiting for a retry.
    /// Only a rest that the server has asked for is kept.
    pub fn handle_added(&mut self, name: &Arc<str>, now: Instant) {
        let Some(entry) = self.entries.get_mut(name) else {
            let entry = Entry {
                place: None,
                then: Queue::New,
                failures: 0,
                again: false,
                not_before: now,
            };
            self.entries.insert(name.clone(), entry);
            return self.place(name, Queue::New, now);
        };
        match entry.place {
            None => entry.again = true,
            Some((Queue::New, _)) => {}
            Some(_) if now < entry.not_before => {
                let due = entry.not_before;
                entry.then = Queue::New;
                self.place(name, Queue::Timer, due);
            }
            Some(_) => self.place(name, Queue::New, now),
        }
    }

    /// Whether the name waits for a retry.
    pub fn is_failing(&self, name: &str) -> bool {
        self.entries
            .get(name)
            .is_some_and(|entry| entry.failures > 0 && entry.place.is_some())
    }

    /// `next` is `None` for a run that was cancelled.
    pub fn handle_finished(&mut self, name: &Arc<str>, next: Option<Next>, now: Instant) {
        let run = self.runs.extract_if(.., |run| run.name == *name).next();
        let (Some(run), Some(entry)) = (run, self.entries.get_mut(name)) else {
            return;
        };
        let again = std::mem::take(&mut entry.again);
        let failures = std::mem::take(&mut entry.failures);
        let rest = match next {
            Some(Next::Retry(rest)) => rest,
            _ => Duration::ZERO,
        };
        entry.not_before = now + rest;
        if failures == 0 && std::mem::replace(&mut self.was_told_to_rest, !rest.is_zero()) {
            self.paused_until = self.paused_until.max(Some(now + rest));
        }
        let (then, due) = match next {
            None | Some(Next::Retry(_)) => {
                entry.failures = failures.saturating_add(1);
                let delay = RETRY.delay(entry.failures, &mut self.rng).max(rest);
                let is_slow = now >= run.started + SLOW;
                // The first retry is outside the budget, as the guard often lags behind a new
                // label.
                let is_free = rest.is_zero() && (failures == 0 || again);
                match (is_slow, is_free) {
                    (true, _) => (Queue::Slow, now + delay),
                    (false, true) => (Queue::New, now + delay.min(RETRY.first)),
                    (false, false) => (Queue::Failed, now + delay),
                }
            }
            _ if again => (Queue::New, now),
            Some(Next::RetryAt(at)) => (Queue::Failed, at),
            Some(Next::At(at)) => (Queue::New, at),
            Some(Next::Done) => {
                self.entries.remove(name);
                return self.spread_recovery(failures, now);
            }
        };
        entry.then = then;
        let has_failed = entry.failures > 0;
        let is_backoff = has_failed && then == Queue::Failed && rest.is_zero();
        self.place(
            name,
            if is_backoff {
                Queue::Backoff
            } else {
                Queue::Timer
            },
            due,
        );
        if !has_failed && then == Queue::New {
            self.spread_recovery(failures, now);
        }
    }

    /// A retry that worked suggests that the cause has gone, so two more go at once. Each success
    /// pays for them, so failures stay within the budget.
    fn spread_recovery(&mut self, failures: u32, now: Instant) {
        let waiting = [Queue::Failed, Queue::Backoff].map(|queue| &self.queues[queue as usize]);
        let woken = waiting
            .into_iter()
            .flatten()
            .take(if failures > 0 { 2 } else { 0 });
        for name in woken.map(|(.., name)| name.clone()).collect::<Vec<_>>() {
            self.place(&name, Queue::New, now);
        }
    }

    /// Queues again what was running, when all runs have been dropped.
    pub fn handle_abandoned(&mut self, now: Instant) {
        for run in std::mem::take(&mut self.runs) {
            self.place(&run.name, Queue::New, now);
        }
    }

    /// `take_retry` takes one retry from the budget, or says when there will be one.
    pub fn poll(&mut self, now: Instant, take_retry: impl Fn() -> Result<(), Instant>) -> Step {
        if self.paused_until.is_some_and(|until| now < until) {
            return Step::Wait(self.paused_until);
        }
        let mut deadlines = Vec::new();
        for queue in [Queue::Backoff, Queue::Timer] {
            while let Some((_, due, name)) = self.queues[queue as usize].first().cloned() {
                if due > now {
                    deadlines.push(due);
                    break;
                }
                self.place(&name, self.entries[&name].then, due);
            }
        }
        for (lane, queue, slots) in LANES {
            let waiting = &self.queues[queue as usize];
            let next = match lane {
                Lane::Live => waiting.last().filter(|(_, due, _)| now < *due + LIVE),
                _ => waiting.first(),
            };
            let Some((.., name)) = next.cloned() else {
                continue;
            };
            let runs = || self.runs.iter().filter(|run| run.lane == lane);
            let stalls_at = runs()
                .next_back()
                .filter(|_| lane == Lane::Live)
                .map(|newest| newest.started + STALLED);
            let is_stalled = stalls_at.is_some_and(|at| at <= now);
            deadlines.extend(stalls_at.filter(|_| !is_stalled));
            if runs().count() < if is_stalled { 2 * slots } else { slots } {
                match if queue == Queue::New {
                    Ok(())
                } else {
                    take_retry()
                } {
                    Ok(()) => return self.start(name, lane, now),
                    Err(at) => deadlines.push(at),
                }
            } else if let Some(oldest) = self.runs.iter_mut().find(|run| run.lane == lane)
                && lane != Lane::Slow
                && !oldest.cancelled
            {
                if now >= oldest.started + SLOW {
                    oldest.cancelled = true;
                    return Step::Cancel(oldest.name.clone());
                }
                deadlines.push(oldest.started + SLOW);
            }
        }
        Step::Wait(deadlines.into_iter().min())
    }

    fn start(&mut self, name: Arc<str>, lane: Lane, started: Instant) -> Step {
        self.take_out(&name);
        self.runs.push(Run {
            name: name.clone(),
            lane,
            started,
            cancelled: false,
        });
        Step::Start(name)
    }

    fn take_out(&mut self, name: &str) {
        if let Some((queue, position)) = self
            .entries
            .get_mut(name)
            .and_then(|entry| entry.place.take())
        {
            self.queues[queue as usize].remove(&position);
        }
    }

    fn place(&mut self, name: &Arc<str>, queue: Queue, due: Instant) {
        self.take_out(name);
        let Some(entry) = self.entries.get_mut(name) else {
            return;
        };
        let is_ranked = matches!(queue, Queue::Failed | Queue::Slow);
        let rank = if is_ranked {
            entry.failures.min(LAST_RANK)
        } else {
            0
        };
        let position = (rank, due, name.clone());
        self.queues[queue as usize].insert(position.clone());
        entry.place = Some((queue, position));
    }
}

#[cfg(test)]
mod tests;
