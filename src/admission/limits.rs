//! Holds each tenant to its plan's rate and concurrent calls.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use foldhash::HashMap;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};

use super::refusal::Refusal;
use crate::settings::calls::Limits;

/// Held for as long as a call runs. A tenant's running calls are the clones of its own.
pub(crate) type Permit = Arc<()>;

#[derive(Default)]
struct Limiter {
    uid: Box<str>,
    limits: Limits,
    rate: Option<DefaultDirectRateLimiter>,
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
        let limiter = self.0.entry(tenant.clone()).or_default();
        if *limiter.uid != *uid {
            *limiter = Limiter {
                uid: uid.into(),
                ..Limiter::default()
            };
        }
        if limiter.limits != limits {
            (limiter.limits, limiter.rate) = (limits, quota(limits).map(RateLimiter::direct));
        }
        let running = Arc::strong_count(&limiter.permit) - 1;
        if let Some(most) = limits.concurrent_calls
            && running >= most.get() as usize
        {
            let limit = format!("{most} concurrent calls");
            return Err(Refusal::over_limit(tenant, &limit, Duration::ZERO));
        }
        if let Some((rate, each_second)) = limiter.rate.as_ref().zip(limits.requests_per_second)
            && let Err(not_until) = rate.check()
        {
            let wait = not_until.wait_time_from(rate.clock().now());
            let limit = format!("{each_second} requests a second");
            return Err(Refusal::over_limit(tenant, &limit, wait));
        }
        Ok(limiter.permit.clone())
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }

    pub fn forget(&mut self, tenant: &str) {
        self.0.remove(tenant);
    }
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
