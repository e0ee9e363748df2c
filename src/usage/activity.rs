//! What has become of each tenant's calls lately, for whoever looks at it now.

use std::collections::{BTreeMap, VecDeque};

use super::record::Millis;

const MINUTE: Millis = 60_000;
/// The present minute counts too.
const RECENT_MINUTES: u64 = 15;

/// One tenant's calls, whether or not they are billed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Activity {
    /// Those that were admitted, and ended in the last 15 minutes.
    pub recent_calls: u64,
    /// Those that were refused in that time.
    pub recent_refusals: u64,
    /// All that were refused, by HTTP status.
    pub refusals: BTreeMap<u16, u64>,
}

#[derive(Default)]
pub(crate) struct ActivityLog {
    /// Each minute that had any, with its calls and its refusals.
    minutes: VecDeque<(u64, u64, u64)>,
    refusals: BTreeMap<u16, u64>,
}

impl ActivityLog {
    pub fn note(&mut self, refusal: Option<u16>, now: Millis) {
        let minute = now / MINUTE;
        if self
            .minutes
            .front()
            .is_none_or(|(latest, ..)| *latest < minute)
        {
            self.minutes.truncate(RECENT_MINUTES as usize - 1);
            self.minutes.push_front((minute, 0, 0));
        }
        let (_, calls, refusals) = &mut self.minutes[0];
        *(if refusal.is_some() { refusals } else { calls }) += 1;
        if let Some(status) = refusal {
            *self.refusals.entry(status).or_default() += 1;
        }
    }

    pub fn activity(&self, now: Millis) -> Activity {
        let recent = self
            .minutes
            .iter()
            .filter(|(minute, ..)| minute + RECENT_MINUTES > now / MINUTE);
        Activity {
            recent_calls: recent.clone().map(|(_, calls, _)| calls).sum(),
            recent_refusals: recent.map(|(.., refusals)| refusals).sum(),
            refusals: self.refusals.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_minutes_are_recent() {
        let mut log = ActivityLog::default();
        for minute in 0..40 {
            [None, None, Some(429)]
                .into_iter()
                .for_each(|refusal| log.note(refusal, minute * MINUTE));
        }
        let at = |minute| log.activity(minute * MINUTE);
        assert_eq!(
            (
                at(39).recent_calls,
                at(39).recent_refusals,
                at(53).recent_calls
            ),
            (30, 15, 2)
        );
        assert_eq!((at(54).recent_calls, at(54).refusals[&429]), (0, 40));
    }
}
