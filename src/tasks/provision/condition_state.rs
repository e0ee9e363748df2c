//! Decides when one namespace's condition is written, and to what. Pure: the time is an input.

use std::time::{Duration, Instant};

use crate::{
    base::{error::printable, object::Meta, selector::Selector, terms::Terms},
    provisioning::served::{
        SUSPENDED, ServedCondition, TERMINATING, UNKNOWN_PLAN, UNLABELLED, Verdict,
    },
};

/// How long a tenant may be held back before that is reported.
const HELD_BACK: Duration = Duration::from_secs(5);
/// How long a true condition outlasts a cause, so that a restart or a repair writes nothing.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    Keep,
    LookAgain(Instant),
    Write {
        /// Without a time of transition if its status is new.
        condition: ServedCondition,
        /// The tenant has newly been found held back, which deserves a log line and an Event.
        is_news: bool,
    },
}

/// A namespace that has the label or our condition.
#[derive(Default)]
pub(super) struct ConditionState {
    /// With the resourceVersion at which its labels last changed, which the roles must have
    /// reached.
    pub meta: Meta,
    pub latest_version: String,
    stored: Option<ServedCondition>,
    /// It lost its label or was suspended for a moment, so a true condition is from before.
    has_rejoined: bool,
    /// Why it is not served, and since when.
    cause: Option<(String, Instant)>,
    is_reported: bool,
    /// So that two replicas which word a cause differently do not write in turn.
    written_message: String,
}

impl ConditionState {
    /// Returns whether its labels have changed, or it is another namespace.
    pub fn handle_seen(
        &mut self,
        meta: Meta,
        stored: Option<ServedCondition>,
        selector: &Selector,
    ) -> bool {
        let (old, latest_version) = (&self.meta, meta.resource_version.clone());
        let is_new =
            (&old.uid, &old.labels, old.terminating) != (&meta.uid, &meta.labels, meta.terminating);
        if is_new {
            let was_stopped = !selector.matches(&old.labels) || Terms::of(old).is_suspended;
            let has_rejoined = self.has_rejoined || (old.uid == meta.uid && was_stopped);
            *self = Self {
                meta,
                has_rejoined,
                ..Self::default()
            };
        }
        (self.latest_version, self.stored) = (latest_version, stored);
        self.has_rejoined &= self.is_true();
        is_new
    }

    /// `version` is the one that was written over. A later one from the watch has the last word.
    pub fn handle_written(&mut self, condition: ServedCondition, version: &str) {
        self.written_message.clone_from(&condition.message);
        if self.latest_version == version {
            self.stored = Some(condition);
        }
    }

    pub fn decide(&mut self, verdict: Verdict, now: Instant) -> Decision {
        let (reason, message) = match verdict {
            Verdict::NotServed { reason, message } => (reason, printable(&message)),
            Verdict::Unconfirmed(message) if !self.is_true() || self.has_rejoined => {
                ("NotConfirmed", printable(&message))
            }
            Verdict::Served | Verdict::Unconfirmed(_) => {
                (self.cause, self.is_reported, self.has_rejoined) = (None, false, false);
                self.written_message.clear();
                return match self.is_true() {
                    true => Decision::Keep,
                    false => self.write("True", "Served", "every role serves it".to_owned(), false),
                };
            }
        };
        let stored = self.stored.as_ref();
        let with_reason = stored.filter(|stored| stored.reason == reason);
        // The router refuses calls from the moment of these, so no grace applies.
        if matches!(reason, SUSPENDED | UNKNOWN_PLAN) {
            return match with_reason.is_some_and(|stored| stored.message == message) {
                true => Decision::Keep,
                false => {
                    let is_news =
                        reason == UNKNOWN_PLAN && !std::mem::replace(&mut self.is_reported, true);
                    self.write("False", reason, message, is_news)
                }
            };
        }
        if is_leaving(reason) || self.has_rejoined {
            return match stored.is_some() && with_reason.is_none() {
                true => self.write("False", reason, message, false),
                false => Decision::Keep,
            };
        }
        if with_reason
            .is_some_and(|stored| [&stored.message, &self.written_message].contains(&&message))
        {
            self.cause = None;
            return Decision::Keep;
        }
        // A new cause replaces a reported one only once it has lasted.
        let has_cause =
            stored.is_some_and(|stored| !stored.is_true() && !is_leaving(&stored.reason));
        let cause = self
            .cause
            .take()
            .filter(|(cause, _)| !has_cause || *cause == message);
        let since = cause.map_or(now, |(_, since)| since);
        self.cause = Some((message.clone(), since));
        let due = since + if self.is_true() { GRACE } else { HELD_BACK };
        if now < due {
            return Decision::LookAgain(due);
        }
        let is_news = !has_cause && !std::mem::replace(&mut self.is_reported, true);
        self.write("False", reason, message, is_news)
    }

    fn is_true(&self) -> bool {
        self.stored.as_ref().is_some_and(ServedCondition::is_true)
    }

    fn write(&self, status: &str, reason: &str, message: String, is_news: bool) -> Decision {
        let same = self
            .stored
            .as_ref()
            .filter(|stored| stored.status == status);
        let last_transition_time = same
            .map(|stored| stored.last_transition_time.clone())
            .unwrap_or_default();
        let (status, reason) = (status.to_owned(), reason.to_owned());
        Decision::Write {
            condition: ServedCondition {
                status,
                reason,
                message,
                last_transition_time,
            },
            is_news,
        }
    }
}

fn is_leaving(reason: &str) -> bool {
    matches!(reason, UNLABELLED | TERMINATING)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::labels::SUSPENDED_LABEL;

    /// Plays one step a second, and returns each write with its second. A step is `+` for served,
    /// `?` for unconfirmed, `-` for unlabelled, `!` for a label that goes and returns unseen by the
    /// queue, `~` for such a suspension, or a letter for a cause.
    fn writes(steps: &str) -> Vec<String> {
        let (mut state, start, selector) = (
            ConditionState::default(),
            Instant::now(),
            "a=1".parse().unwrap(),
        );
        let mut written = Vec::new();
        for (second, step) in (0..).zip(steps.chars()) {
            let mut see = |value: &str, is_suspended: bool| {
                let labels = [
                    ("a".to_owned(), value.to_owned()),
                    (SUSPENDED_LABEL.to_owned(), is_suspended.to_string()),
                ]
                .into();
                let meta = Meta {
                    uid: "1".to_owned(),
                    labels,
                    ..Meta::default()
                };
                state.handle_seen(meta, state.stored.clone(), &selector);
            };
            "-!".contains(step).then(|| see("0", false));
            (step == '~').then(|| see("1", true));
            (step != '-').then(|| see("1", false));
            let not_served = |reason| Verdict::NotServed {
                reason,
                message: step.to_string(),
            };
            let verdict = match step {
                '+' => Verdict::Served,
                '?' | '!' | '~' => Verdict::Unconfirmed("?".to_owned()),
                '-' => not_served(UNLABELLED),
                _ => not_served("NotProvisioned"),
            };
            if let Decision::Write { condition, is_news } =
                state.decide(verdict, start + Duration::from_secs(second))
            {
                written.push(format!(
                    "{second} {}{}",
                    condition.reason,
                    if is_news { " news" } else { "" }
                ));
                state.handle_written(condition, "");
            }
        }
        written
    }

    #[test]
    fn a_tenant_that_joins_in_time_costs_one_write() {
        assert_eq!(writes("ab??+++"), ["4 Served"]);
    }

    #[test]
    fn a_tenant_that_is_held_back_is_reported_once_and_its_cause_kept_current() {
        assert_eq!(writes("abcabcc"), ["5 NotProvisioned news"]);
        assert_eq!(
            writes("aaaaaabcbbbbbb+"),
            ["5 NotProvisioned news", "13 NotProvisioned", "14 Served"]
        );
    }

    #[test]
    fn a_true_condition_outlasts_a_restart_but_not_an_outage() {
        assert_eq!(
            writes(&format!("+{}+{}", "a".repeat(29), "?".repeat(99))),
            ["0 Served"]
        );
        assert_eq!(
            writes(&format!("+{}", "a".repeat(99))),
            ["0 Served", "31 NotProvisioned news"]
        );
    }

    #[test]
    fn a_true_condition_does_not_outlast_the_label() {
        assert_eq!(writes("+--?+"), ["0 Served", "1 Unlabelled", "4 Served"]);
        assert_eq!(writes("+!?+"), ["0 Served", "1 NotConfirmed", "3 Served"]);
        assert_eq!(writes("+~a+"), ["0 Served", "1 NotConfirmed", "3 Served"]);
        assert_eq!(writes("a--"), [""; 0]);
    }
}
