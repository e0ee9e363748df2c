//! Holds each tenant to its plan's rate and concurrent calls.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};

use super::refusal::Refusal;
use crate::settings::calls::Limits;

/// Held for as long as a call runs. A tenant's running calls are the clones of its own.
pub(crate) type Permit = Arc<()>;

/// The limit that a call would pass.
pub(crate) enum Excess {
    Concurrency,
    /// The next call is allowed after this long.
    Rate(Duration),
}

impl Excess {
    fn refusal(self, tenant: &str, limits: Limits) -> Refusal {
        let (most, rate) = (
            limits.concurrent_calls.map_or(0, u32::from),
            limits.requests_per_second,
        );
        match self {
            Self::Concurrency => {
                Refusal::over_limit(tenant, &format!("{most} concurrent calls"), Duration::ZERO)
            }
            Self::Rate(wait) => Refusal::over_limit(
                tenant,
                &format!("{} requests a second", rate.unwrap_or_default()),
                wait,
            ),
        }
    }
}

#[derive(Default)]
struct Limiter {
    uid: Box<str>,
    limits: Limits,
    rate: Option<DefaultDirectRateLimiter>,
    /// The shared store allows no call before then, so a flood need not reach it.
    resumes: Option<Instant>,
    permit: Permit,
}

#[derive(Default)]
pub(crate) struct Limiters(HashMap<Arc<str>, Limiter>);

impl Limiters {
    /// A call that is refused uses up nothing.
    pub fn admit(
        &mut self,
        tenant: &Arc<str>,
        uid: &str,
        limits: Limits,
    ) -> Result<Permit, Refusal> {
        let permit = self.enter(tenant, uid, limits)?;
        self.use_rate(tenant, limits).map(|()| permit)
    }

    /// Refuses only what a shared store would refuse too.
    pub fn enter(
        &mut self,
        tenant: &Arc<str>,
        uid: &str,
        limits: Limits,
    ) -> Result<Permit, Refusal> {
        let limiter = self.0.entry(tenant.clone()).or_default();
        if *limiter.uid != *uid {
            *limiter = Limiter {
                uid: uid.into(),
                ..Limiter::default()
            };
        }
        if limiter.limits != limits {
            (limiter.limits, limiter.resumes) = (limits, None);
            limiter.rate = quota(limits).map(RateLimiter::direct);
        }
        let running = Arc::strong_count(&limiter.permit) - 1;
        if limits
            .concurrent_calls
            .is_some_and(|most| running >= most.get() as usize)
        {
            return Err(Excess::Concurrency.refusal(tenant, limits));
        }
        match limiter
            .resumes
            .and_then(|then| then.checked_duration_since(Instant::now()))
        {
            Some(wait) => Err(Excess::Rate(wait).refusal(tenant, limits)),
            None => Ok(limiter.permit.clone()),
        }
    }

    /// Counts a call against this router's own rate.
    pub fn use_rate(&self, tenant: &str, limits: Limits) -> Result<(), Refusal> {
        let Some(rate) = self.0.get(tenant).and_then(|limiter| limiter.rate.as_ref()) else {
            return Ok(());
        };
        let wait = rate
            .check()
            .map_err(|not_until| not_until.wait_time_from(rate.clock().now()));
        wait.map_err(|wait| Excess::Rate(wait).refusal(tenant, limits))
    }

    /// Takes the shared store's refusal of a call that asked it then.
    pub fn handle_excess(
        &mut self,
        tenant: &str,
        limits: Limits,
        excess: Excess,
        asked: Instant,
    ) -> Refusal {
        if let (Some(limiter), Excess::Rate(wait)) = (self.0.get_mut(tenant), &excess)
            && limiter.limits == limits
        {
            limiter.resumes = asked.checked_add(*wait);
        }
        excess.refusal(tenant, limits)
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }

    pub fn forget(&mut self, tenant: &str) {
        self.0.remove(tenant);
    }
}

/// The time between two calls, and how many may come at once.
pub(crate) fn rate_of(limits: Limits) -> Option<(Duration, u32)> {
    quota(limits).map(|quota| (quota.replenish_interval(), quota.burst_size().get()))
}

/// Without a burst, a tenant may send one second's requests at once.
fn quota(limits: Limits) -> Option<Quota> {
    let rate = limits.requests_per_second?;
    let burst = limits.burst.or(NonZeroU32::new(rate.ceil() as u32))?;
    // The limiter counts nanoseconds in 64 bits, which a whole burst must fit with room to spare.
    let longest = (100.0 * 365.0 * 86_400.0 * rate).min(u32::MAX.into());
    let burst = burst.min(NonZeroU32::new(longest as u32)?);
    Some(Quota::with_period(Duration::from_secs_f64(rate.recip()))?.allow_burst(burst))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn limits(plan: Value) -> Limits {
        serde_json::from_value(plan).unwrap()
    }

    #[test]
    fn a_burst_is_admitted_and_the_next_call_is_told_when_to_return() {
        let (mut all, slow) = (
            Limiters::default(),
            limits(json!({"requestsPerSecond": 0.001, "burst": 3})),
        );
        let mut admit = |tenant: &str| all.admit(&tenant.into(), "1", slow);
        assert!((0..3).all(|_| admit("a").is_ok()));
        let refusal = admit("a").unwrap_err();
        assert_eq!(refusal.status, 429);
        assert!((900..=1000).contains(&refusal.retry_after_seconds));
        assert!(admit("b").is_ok());
    }

    #[test]
    fn a_call_over_the_concurrent_limit_uses_none_of_the_rate() {
        let (mut all, tenant) = (Limiters::default(), "a".into());
        let plan = limits(json!({"requestsPerSecond": 0.001, "burst": 2, "concurrentCalls": 1}));
        let running = all.admit(&tenant, "1", plan).unwrap();
        assert!((0..5).all(|_| all.admit(&tenant, "1", plan).is_err()));
        drop(running);
        assert!(all.admit(&tenant, "1", plan).is_ok());
    }

    #[test]
    fn running_calls_count_under_the_next_plan() {
        let (mut all, tenant) = (Limiters::default(), "a".into());
        let _running = all.admit(&tenant, "1", Limits::default()).unwrap();
        let plan = limits(json!({"concurrentCalls": 1}));
        assert_eq!(
            all.admit(&tenant, "1", plan)
                .unwrap_err()
                .retry_after_seconds,
            1
        );
    }

    #[test]
    fn a_namesake_starts_with_nothing_used() {
        let (mut all, tenant) = (Limiters::default(), "a".into());
        let plan = limits(json!({"requestsPerSecond": 0.001, "burst": 1, "concurrentCalls": 1}));
        let _running = all.admit(&tenant, "1", plan).unwrap();
        assert!(all.admit(&tenant, "2", plan).is_ok());
    }

    #[test]
    fn the_extremes_of_a_plan_admit_a_first_call() {
        for (rate, burst) in [(1e-6, 1), (1e-6, u32::MAX), (1e9, 1), (1e9, u32::MAX)] {
            let plan = limits(json!({"requestsPerSecond": rate, "burst": burst}));
            assert!(quota(plan).is_some(), "{rate} would be unlimited");
            assert!(Limiters::default().admit(&"a".into(), "1", plan).is_ok());
        }
        assert!(serde_json::from_value::<Limits>(json!({"requestsPerSecond": 0})).is_err());
    }
}
