//! Decides who may call, from cached reviews, and which reviews the API server is asked for.

use std::{
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use quick_cache::unsync::Cache;
use serde::Deserialize;
use serde_json::Value;

use super::{refusal::Refusal, signature::Origin};
use crate::settings::calls::CallerSettings;

const MAX_TOKENS: usize = 10_000;
const MAX_RIGHTS: usize = 50_000;
const MAX_TOKEN_BYTES: usize = 16 << 10;
/// Short, so that a right which was just granted soon works.
const NO_LASTS: Duration = Duration::from_secs(5);
const FAILURE_LASTS: Duration = Duration::from_secs(1);
const STRANGERS: Quota = quota(10, 20);
const EACH_ACCOUNT: Quota = quota(50, 200);

const fn quota(each_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::new(each_second).unwrap())
        .allow_burst(NonZeroU32::new(burst).unwrap())
}

/// Stands for a token in the caches, so that no token is kept.
type Digest = [u8; 32];

fn digest_of(parts: &[&[u8]]) -> Digest {
    let mut context = digest::Context::new(&digest::SHA256);
    for part in parts {
        context.update(&part.len().to_le_bytes());
        context.update(part);
    }
    let mut digest = Digest::default();
    digest.copy_from_slice(context.finish().as_ref());
    digest
}

/// Whom a TokenReview says that a token belongs to.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    pub username: String,
    pub uid: Value,
    pub groups: Value,
    pub extra: Value,
}

/// A call's token, and what it is for.
pub(crate) struct Credential<'a> {
    pub token: &'a str,
    pub settings: &'a CallerSettings,
    tenant: &'a str,
    tenant_uid: &'a str,
    function: &'a str,
    token_key: Digest,
    right_key: Digest,
}

impl<'a> Credential<'a> {
    /// `None` for what cannot be a token.
    pub fn new(
        header: &'a str,
        (tenant, tenant_uid): (&'a str, &'a str),
        function: &'a str,
        settings: &'a CallerSettings,
    ) -> Option<Self> {
        let token = header.trim().trim_start_matches("Bearer ");
        if token.is_empty() || token.len() > MAX_TOKEN_BYTES {
            return None;
        }
        let token_key = digest_of(&[settings.audience.as_bytes(), token.as_bytes()]);
        let right = [tenant, tenant_uid, function].map(str::as_bytes);
        Some(Self {
            token,
            settings,
            tenant,
            tenant_uid,
            function,
            token_key,
            right_key: digest_of(&[&token_key, right[0], right[1], right[2]]),
        })
    }
}

pub(crate) enum Question {
    Token {
        token: String,
        audience: String,
    },
    Right {
        user: Arc<User>,
        tenant: String,
        function: String,
    },
}

pub(crate) struct Review {
    pub question: Question,
    pub asked_at: Instant,
    /// The token's signature told us nothing, so a yes suggests that the cluster has a new key.
    pub is_of_stranger: bool,
    key: Digest,
    yes_lasts: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Yes(Arc<User>),
    No,
    /// The review failed.
    Unknown,
}

#[derive(Clone, Default)]
struct Entry {
    answer: Option<(Answer, Instant)>,
    /// A yes is asked for again before it ends, so that a steady caller never waits.
    renew_at: Option<Instant>,
    is_asked: bool,
    /// When the review that gave the answer was asked for.
    as_of: Option<Instant>,
    /// From the last yes. It outlasts that, and a failed review.
    user: Option<Arc<User>>,
}

impl Entry {
    fn answer(&self, now: Instant) -> Option<&Answer> {
        let (answer, until) = self.answer.as_ref()?;
        (now < *until).then_some(answer)
    }

    fn needs_review(&self, now: Instant) -> bool {
        !self.is_asked && self.renew_at.is_none_or(|at| now >= at)
    }
}

/// Who pays for a review. Wrong tokens can thus use up only what other wrong tokens would.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Budget {
    Strangers,
    /// An account's tokens that were never accepted, such as revoked ones.
    NewTokens(String),
    /// Its accepted tokens, and their rights.
    Known(String),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Check {
    /// With the caller's name.
    Allowed(String),
    Refused(Refusal),
    /// Ask again once a review has been answered, or in a moment.
    Pending,
    /// Ask again with the token's origin, which is too slow to find under a lock.
    NeedsOrigin,
}

pub(crate) struct Callers {
    tokens: Cache<Digest, Entry>,
    rights: Cache<Digest, Entry>,
    budgets: Cache<Budget, DefaultDirectRateLimiter>,
    /// When each tenant, by its UID, was first called.
    first_called: Cache<String, Instant>,
    /// What the names of Fission's own accounts start with. A timer may fire everywhere at once.
    own_accounts: String,
    resting_until: Option<Instant>,
    /// The reviews to make, until they are drained.
    pub reviews: Vec<Review>,
}

impl Callers {
    pub fn new(fission_namespace: &str) -> Self {
        Self {
            tokens: Cache::new(MAX_TOKENS),
            rights: Cache::new(MAX_RIGHTS),
            budgets: Cache::new(MAX_TOKENS),
            first_called: Cache::new(MAX_RIGHTS),
            own_accounts: format!("system:serviceaccount:{fission_namespace}:"),
            resting_until: None,
            reviews: Vec::new(),
        }
    }

    pub fn check(&mut self, call: &Credential<'_>, origin: Option<&Origin>, now: Instant) -> Check {
        let audience = &call.settings.audience;
        let entry = self.tokens.get(&call.token_key).cloned();
        let mut entry = entry.unwrap_or_default();
        if self.may_be_a_namesakes(call, &entry, now) {
            (entry.answer, entry.renew_at) = (None, None);
        }
        if entry.needs_review(now) {
            let budget = match (&entry.user, origin) {
                (Some(user), _) => Budget::Known(user.username.clone()),
                (None, Some(Origin::Account(name))) => Budget::NewTokens(name.clone()),
                (None, Some(_)) => Budget::Strangers,
                (None, None) => return Check::NeedsOrigin,
            };
            let question = || Question::Token {
                token: call.token.to_owned(),
                audience: audience.clone(),
            };
            if !self.ask(call, &budget, &entry, question, now) && budget == Budget::Strangers {
                return Check::Refused(match origin {
                    Some(Origin::Elsewhere) => Refusal::unauthenticated(audience),
                    _ => Refusal::cannot_tell("too many new tokens wait for a review"),
                });
            }
        }
        match entry.answer(now) {
            None => Check::Pending,
            Some(Answer::No) => Check::Refused(Refusal::unauthenticated(audience)),
            Some(Answer::Unknown) => review_failed(),
            Some(Answer::Yes(user)) => self.check_right(call, user, now),
        }
    }

    /// A new tenant's accounts have the names of its namesake's, so an older verdict on one is void.
    fn may_be_a_namesakes(&mut self, call: &Credential<'_>, entry: &Entry, now: Instant) -> bool {
        let known = self.first_called.get(call.tenant_uid).copied();
        if known.is_none() {
            self.first_called.insert(call.tenant_uid.to_owned(), now);
        }
        let name = entry.user.as_ref().map_or("", |user| &user.username);
        let account = name.strip_prefix("system:serviceaccount:");
        account.is_some_and(|account| account.split(':').next() == Some(call.tenant))
            && entry
                .as_of
                .is_some_and(|as_of| as_of < known.unwrap_or(now))
    }

    fn check_right(&mut self, call: &Credential<'_>, user: &Arc<User>, now: Instant) -> Check {
        let entry = self.rights.get(&call.right_key).cloned();
        let (entry, name) = (entry.unwrap_or_default(), &user.username);
        if entry.needs_review(now) {
            let question = || Question::Right {
                user: user.clone(),
                tenant: call.tenant.to_owned(),
                function: call.function.to_owned(),
            };
            self.ask(call, &Budget::Known(name.clone()), &entry, question, now);
        }
        match entry.answer(now) {
            None => Check::Pending,
            Some(Answer::No) => {
                Check::Refused(Refusal::forbidden(name, call.tenant, call.function))
            }
            Some(Answer::Unknown) => review_failed(),
            Some(Answer::Yes(_)) => Check::Allowed(name.clone()),
        }
    }

    /// Returns whether the budget allowed it.
    fn ask(
        &mut self,
        call: &Credential<'_>,
        budget: &Budget,
        entry: &Entry,
        question: impl FnOnce() -> Question,
        now: Instant,
    ) -> bool {
        if self.resting_until.is_some_and(|until| now < until) || !self.spend(budget) {
            return false;
        }
        let question = question();
        let key = match question {
            Question::Token { .. } => call.token_key,
            Question::Right { .. } => call.right_key,
        };
        let asked = Entry {
            is_asked: true,
            ..entry.clone()
        };
        self.cache_for(&question).insert(key, asked);
        self.reviews.push(Review {
            question,
            asked_at: now,
            is_of_stranger: *budget == Budget::Strangers,
            key,
            yes_lasts: call.settings.cache_time(),
        });
        true
    }

    fn spend(&mut self, budget: &Budget) -> bool {
        let quota = match budget {
            Budget::Known(name) if name.starts_with(&self.own_accounts) => return true,
            Budget::Strangers => STRANGERS,
            Budget::Known(_) | Budget::NewTokens(_) => EACH_ACCOUNT,
        };
        let new = || Ok::<_, ()>(RateLimiter::direct(quota));
        let limiter = self.budgets.get_or_insert_with(budget, new);
        matches!(limiter, Ok(Some(limiter)) if limiter.check().is_ok())
    }

    fn cache_for(&mut self, question: &Question) -> &mut Cache<Digest, Entry> {
        match question {
            Question::Token { .. } => &mut self.tokens,
            Question::Right { .. } => &mut self.rights,
        }
    }

    /// The API server is busy, and has asked for a pause.
    pub fn handle_busy(&mut self, until: Instant) {
        self.resting_until = self.resting_until.max(Some(until));
    }

    pub fn handle_answer(&mut self, review: &Review, answer: Answer, now: Instant) {
        let cache = self.cache_for(&review.question);
        let old = cache.peek(&review.key).cloned().unwrap_or_default();
        let (lasts, renew_after, user) = match &answer {
            Answer::Yes(user) => (
                review.yes_lasts,
                review.yes_lasts * 2 / 3,
                Some(user.clone()),
            ),
            Answer::No => {
                let lasts = NO_LASTS.min(review.yes_lasts);
                (lasts, lasts, None)
            }
            Answer::Unknown => (FAILURE_LASTS, FAILURE_LASTS, old.user.clone()),
        };
        // A failed renewal does not cut a yes short.
        let keeps_old = matches!(
            (&answer, old.answer(now)),
            (Answer::Unknown, Some(Answer::Yes(_)))
        );
        let entry = Entry {
            answer: if keeps_old {
                old.answer
            } else {
                Some((answer, now + lasts))
            },
            renew_at: Some(now + renew_after),
            is_asked: false,
            as_of: if keeps_old {
                old.as_of
            } else {
                Some(review.asked_at)
            },
            user,
        };
        cache.insert(review.key, entry);
    }
}

fn review_failed() -> Check {
    Check::Refused(Refusal::cannot_tell("the API server did not review it"))
}

#[cfg(test)]
mod tests;
