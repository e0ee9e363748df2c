//! What admits calls, as threads share it. It has locks of its own, so that a call waits for no
//! delivery and no request to the API server but its own review.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use arc_swap::{ArcSwap, ArcSwapOption};
use once_cell::sync::OnceCell;
use tokio::sync::{Notify, watch};

use super::{limit_store::LimitStore, threads::lock};
use crate::admission::{
    callers::{Answer, Callers, Check, Credential, Review},
    limits::Limiters,
    routes::{Grants, RouteTable},
    signature::SigningKeys,
    sources::Sources,
};

/// How often a call that waits for its account's budget tries again.
const BUDGET_POLL: Duration = Duration::from_millis(20);

/// The token by which this process proves who it is to the router.
#[derive(Clone)]
pub(crate) struct OwnToken {
    pub token: Arc<str>,
    pub audience: String,
    pub expires: Instant,
}

pub(crate) struct Calls {
    fission_namespace: String,
    /// Made when first needed, since its caches take memory.
    callers: OnceCell<Mutex<Callers>>,
    answered: Condvar,
    /// There are reviews to make.
    pub asked: Notify,
    pub signing_keys: watch::Sender<Arc<SigningKeys>>,
    limiters: Mutex<Limiters>,
    pub store: Arc<LimitStore>,
    /// `None` until the pods have been listed.
    pub sources: ArcSwapOption<Sources>,
    /// Starts the watch of pods, which only a router without signatures needs.
    pub needs_sources: Notify,
    routes: OnceCell<Mutex<RouteTable>>,
    /// A call reads these in place of the routes.
    pub grants: ArcSwap<Grants>,
    own_token: Mutex<Option<OwnToken>>,
    own_token_made: Condvar,
    pub own_token_wanted: Notify,
}

impl Calls {
    pub fn new(fission_namespace: &str) -> Self {
        Self {
            fission_namespace: fission_namespace.to_owned(),
            callers: OnceCell::new(),
            answered: Condvar::new(),
            asked: Notify::new(),
            signing_keys: watch::Sender::default(),
            limiters: Mutex::default(),
            store: Arc::new(LimitStore::new()),
            sources: ArcSwapOption::empty(),
            needs_sources: Notify::new(),
            routes: OnceCell::new(),
            grants: ArcSwap::default(),
            own_token: Mutex::default(),
            own_token_made: Condvar::new(),
            own_token_wanted: Notify::new(),
        }
    }

    pub fn callers(&self) -> MutexGuard<'_, Callers> {
        let new = || Mutex::new(Callers::new(&self.fission_namespace));
        lock(self.callers.get_or_init(new))
    }

    pub fn limiters(&self) -> MutexGuard<'_, Limiters> {
        lock(&self.limiters)
    }

    pub fn routes(&self) -> MutexGuard<'_, RouteTable> {
        lock(self.routes.get_or_init(|| {
            let mut salt = fastrand::u128(..).to_be_bytes();
            // A failure leaves the weaker one.
            let _ = aws_lc_rs::rand::fill(&mut salt);
            Mutex::new(RouteTable::new(u128::from_be_bytes(salt)))
        }))
    }

    /// Gives [`Check::Pending`] only once the timeout has passed.
    pub fn check(&self, call: &Credential<'_>, timeout: Duration) -> Check {
        let (started, mut origin) = (Instant::now(), None);
        loop {
            let mut callers = self.callers();
            let check = callers.check(call, origin.as_ref(), Instant::now());
            if !callers.reviews.is_empty() {
                self.asked.notify_one();
            }
            let left = timeout.saturating_sub(started.elapsed());
            match check {
                Check::NeedsOrigin => {
                    drop(callers);
                    let keys = self.signing_keys.borrow().clone();
                    origin =
                        Some(keys.origin(call.token, &call.settings.audience, SystemTime::now()));
                }
                Check::Pending if !left.is_zero() => {
                    drop(self.answered.wait_timeout(callers, left.min(BUDGET_POLL)));
                }
                check => return check,
            }
        }
    }

    pub fn handle_answer(&self, review: &Review, answer: Answer) {
        self.callers().handle_answer(review, answer, Instant::now());
        self.answered.notify_all();
    }

    pub fn own_token(&self, audience: &str, timeout: Duration) -> Option<Arc<str>> {
        let usable = |own: &Option<OwnToken>| {
            let own = own.as_ref()?;
            (own.audience == audience && Instant::now() < own.expires).then(|| own.token.clone())
        };
        self.own_token_wanted.notify_one();
        let own = lock(&self.own_token);
        let waited = self
            .own_token_made
            .wait_timeout_while(own, timeout, |own| usable(own).is_none());
        usable(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    pub fn set_own_token(&self, token: OwnToken) {
        *lock(&self.own_token) = Some(token);
        self.own_token_made.notify_all();
    }
}
