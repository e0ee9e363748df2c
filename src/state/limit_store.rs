//! What calls ask of the store that all routers share, and the permits that they hold in it.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use foldhash::HashMap;
use tokio::sync::{Mutex as AsyncMutex, Semaphore, mpsc};

use super::threads::lock;
use crate::{admission::limits::Excess, settings::calls::Limits};

/// After one call has waited this long, none waits until the store is quick again.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);
/// Each holds a thread of the host's.
const MAX_WAITING: usize = 256;

pub(crate) enum Request {
    Admit {
        uid: Box<str>,
        limits: Limits,
        permit: u64,
        reply: crossbeam_channel::Sender<Result<(), Excess>>,
    },
    Release(Box<str>, u64),
    /// A call has given up on its answer.
    ReportSlow,
}

pub(crate) enum Answer {
    Admitted,
    Refused(Excess),
    /// The router's own limits decide.
    Unavailable,
    /// Too many calls wait already.
    Busy,
}

struct Held {
    uid: Box<str>,
    /// The store may have it, and so must hear of its end.
    is_stored: bool,
}

pub(crate) struct LimitStore {
    pub is_up: AtomicBool,
    pub inbox: AsyncMutex<mpsc::UnboundedReceiver<Request>>,
    requests: mpsc::UnboundedSender<Request>,
    waiting: Semaphore,
    last_permit: AtomicU64,
    held: Mutex<HashMap<u64, Held>>,
}

/// Counts against a tenant's concurrent calls in every router, until it is dropped.
pub(crate) struct SharedPermit(Arc<LimitStore>, u64);

impl Drop for SharedPermit {
    fn drop(&mut self) {
        let Self(store, permit) = self;
        if let Some(Held {
            uid,
            is_stored: true,
        }) = lock(&store.held).remove(permit)
        {
            let _ = store.requests.send(Request::Release(uid, *permit));
        }
    }
}

impl LimitStore {
    pub fn new() -> Self {
        let (requests, inbox) = mpsc::unbounded_channel();
        Self {
            is_up: AtomicBool::new(false),
            inbox: AsyncMutex::new(inbox),
            requests,
            waiting: Semaphore::new(MAX_WAITING),
            last_permit: AtomicU64::new(0),
            held: Mutex::default(),
        }
    }

    /// A call that goes on without the store has a permit too, which counts once the store is back.
    pub fn ask(self: &Arc<Self>, uid: &str, limits: Limits) -> (Answer, Option<SharedPermit>) {
        let (permit, is_stored) = (
            self.last_permit.fetch_add(1, Relaxed),
            self.is_up.load(Relaxed),
        );
        let answer = if is_stored {
            self.await_answer(uid, limits, permit)
        } else {
            Answer::Unavailable
        };
        let goes_on = matches!(answer, Answer::Admitted | Answer::Unavailable);
        let permit = (goes_on && limits.concurrent_calls.is_some()).then(|| {
            lock(&self.held).insert(
                permit,
                Held {
                    uid: uid.into(),
                    is_stored,
                },
            );
            SharedPermit(self.clone(), permit)
        });
        (answer, permit)
    }

    fn await_answer(&self, uid: &str, limits: Limits, permit: u64) -> Answer {
        let Ok(_place) = self.waiting.try_acquire() else {
            return Answer::Busy;
        };
        let (reply, answer) = crossbeam_channel::bounded(1);
        let _ = self.requests.send(Request::Admit {
            uid: uid.into(),
            limits,
            permit,
            reply,
        });
        match answer.recv_timeout(PATIENCE) {
            Ok(Ok(())) => Answer::Admitted,
            Ok(Err(excess)) => Answer::Refused(excess),
            Err(error) => {
                if error.is_timeout() && self.is_up.swap(false, Relaxed) {
                    let _ = self.requests.send(Request::ReportSlow);
                }
                Answer::Unavailable
            }
        }
    }

    /// The permits of the calls under way, by their tenants' UIDs.
    pub fn to_renew(&self) -> HashMap<Box<str>, Vec<u64>> {
        let mut by_tenant = HashMap::<_, Vec<_>>::default();
        for (permit, held) in lock(&self.held).iter_mut() {
            held.is_stored = true;
            by_tenant.entry(held.uid.clone()).or_default().push(*permit);
        }
        by_tenant
    }
}
