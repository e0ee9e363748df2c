//! The rules of registry and delivery, each as a story: steps in, what subscribers hear out.

use std::time::{Duration, Instant, UNIX_EPOCH};

use super::{
    Engine, Now,
    delivery::{
        Output,
        subscriber::{SubscribeOptions, View},
    },
    registry::{Observed, Registry},
};
use crate::base::{
    error::ErrorKind,
    model::{EventKind, Outcome, Phase, Reason, Removal, Source, SubscriberPhase},
    terms::Terms,
};

use Removal::{DispatchRemove, TrackOnly};

struct Story {
    engine: Engine,
    now: Now,
    unanswered: Vec<u64>,
    calls_at_once: bool,
}

impl Story {
    fn new(removal: Removal, options: SubscribeOptions) -> Self {
        let now = Now {
            instant: Instant::now(),
            wall: UNIX_EPOCH,
        };
        let mut engine = Engine::new(removal, false, 1);
        engine
            .dispatcher
            .subscribe(&options, View::Served, now.instant)
            .unwrap();
        Self {
            engine,
            now,
            unanswered: Vec::new(),
            calls_at_once: true,
        }
    }

    /// Takes a step such as `label a/1`, and returns what is sent without answering it.
    fn step(&mut self, step: &str) -> Vec<String> {
        let (verb, tenant) = step.split_once(' ').unwrap();
        let (name, uid) = tenant.split_once('/').unwrap_or((tenant, ""));
        let seen = Observed {
            name: name.into(),
            uid: uid.into(),
            terminating: verb == "terminate",
            terms: Terms {
                is_suspended: verb == "suspend",
                ..Terms::default()
            },
            ..Observed::default()
        };
        self.engine
            .observe(self.now, |registry: &mut Registry| match verb {
                "label" | "terminate" | "suspend" => registry.handle_labelled(seen, UNIX_EPOCH),
                "unlabel" => registry.handle_gone(name, uid, Reason::Unlabelled, UNIX_EPOCH),
                "delete" => registry.handle_gone(name, uid, Reason::Deleted, UNIX_EPOCH),
                "static" => drop(registry.handle_add(name, Source::Env, UNIX_EPOCH)),
                "identify" => registry.handle_identified(seen, UNIX_EPOCH),
                "add" => drop(registry.handle_add(name, Source::Manual, UNIX_EPOCH)),
                "remove" => registry.handle_remove(name, UNIX_EPOCH).unwrap(),
                _ => panic!("unknown step {step}"),
            });
        self.sent()
    }

    fn sent(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Some(output) = self.engine.poll_output(self.now.instant) {
            let Output::Deliver { id, event, .. } = output else {
                continue;
            };
            self.unanswered.push(id);
            if self.calls_at_once {
                self.engine.dispatcher.handle_started(id, self.now.instant);
            }
            let reason = event.reason.map_or("", Reason::as_str);
            lines.push(
                format!(
                    "{} {}/{} {reason}",
                    event.kind, event.tenant.name, event.tenant.uid
                )
                .trim()
                .to_owned(),
            );
        }
        lines
    }

    fn answer(&mut self, outcome: Outcome) -> Vec<String> {
        self.engine
            .dispatcher
            .handle_outcome(self.unanswered.remove(0), outcome, self.now.instant)
            .unwrap();
        self.sent()
    }

    fn confirm_all(&mut self) -> Vec<String> {
        let mut heard = Vec::new();
        while !self.unanswered.is_empty() {
            heard.extend(self.answer(Outcome::Done));
        }
        heard
    }

    fn pass(&mut self, time: Duration) -> Vec<String> {
        self.now.instant += time;
        self.engine.dispatcher.handle_timeout(self.now.instant);
        self.sent()
    }
}

fn story() -> Story {
    Story::new(DispatchRemove, SubscribeOptions::new("s"))
}

fn failure() -> Outcome {
    Outcome::Retry("no".to_owned())
}

#[track_caller]
fn check(removal: Removal, steps: &[&str], want: &[&str]) {
    let mut story = Story::new(removal, SubscribeOptions::new("s"));
    let heard: Vec<_> = steps
        .iter()
        .flat_map(|step| [story.step(step), story.confirm_all()].concat())
        .collect();
    assert_eq!(heard, want);
}

const NOTHING: [&str; 0] = [];

#[test]
fn each_way_of_going_has_its_own_reason() {
    for (step, reason) in [
        ("unlabel a/1", "unlabelled"),
        ("terminate a/1", "terminating"),
        ("delete a/1", "deleted"),
    ] {
        let (removed, released) = (
            format!("removed a/1 {reason}"),
            format!("released a/1 {reason}"),
        );
        check(
            DispatchRemove,
            &["label a/1", step],
            &["added a/1", &removed, &released],
        );
    }
}

#[test]
fn a_recreated_namespace_is_released_before_it_is_added() {
    check(
        TrackOnly,
        &["label a/1", "label a/2"],
        &["added a/1", "released a/1 recreated", "added a/2"],
    );
    check(
        TrackOnly,
        &["label a/1", "unlabel a/1", "label a/2"],
        &["added a/1", "released a/1 recreated", "added a/2"],
    );
    check(
        TrackOnly,
        &["label a/1", "terminate a/2"],
        &["added a/1", "released a/1 recreated"],
    );
}

#[test]
fn track_only_says_nothing_of_a_label_that_goes_and_comes_back() {
    check(
        TrackOnly,
        &["label a/1", "unlabel a/1", "label a/1", "label a/1"],
        &["added a/1"],
    );
}

#[test]
fn a_manual_removal_is_announced_under_track_only_too() {
    check(
        TrackOnly,
        &["label a/1", "unlabel a/1", "remove a"],
        &["added a/1", "removed a/1 manual", "released a/1 manual"],
    );
}

#[test]
fn a_tenant_stays_while_one_source_holds_it() {
    check(
        DispatchRemove,
        &["static a", "label a/1", "unlabel a/1", "add a", "remove a"],
        &["added a/"],
    );
    check(
        DispatchRemove,
        &["label a/1", "add a", "remove a"],
        &["added a/1"],
    );
}

#[test]
fn a_namespace_that_is_terminating_at_first_sight_is_never_added() {
    check(DispatchRemove, &["terminate a/1", "delete a/1"], &[]);
}

#[test]
fn news_of_an_earlier_namesake_removes_nobody() {
    check(DispatchRemove, &["label a/2", "delete a/1"], &["added a/2"]);
}

#[test]
fn a_thousand_flaps_during_one_delivery_come_to_one() {
    let mut story = story();
    assert_eq!(story.step("label a/1"), ["added a/1"]);
    for _ in 0..1000 {
        assert_eq!(
            [story.step("unlabel a/1"), story.step("label a/1")].concat(),
            NOTHING
        );
    }
    assert_eq!(
        story.confirm_all(),
        [
            "removed a/1 unlabelled",
            "released a/1 unlabelled",
            "added a/1"
        ]
    );
}

#[test]
fn a_removal_ends_the_retries_of_an_add() {
    let mut story = story();
    story.step("label a/1");
    assert_eq!(story.answer(failure()), NOTHING);
    assert_eq!(story.step("unlabel a/1"), ["removed a/1 unlabelled"]);
    assert_eq!(story.confirm_all(), ["released a/1 unlabelled"]);
    assert_eq!(story.engine.dispatcher.next_deadline(), None);
}

#[test]
fn retries_back_off_up_to_the_limit() {
    let mut story = story();
    story.step("label a/1");
    for doubling in 0..12 {
        story.answer(failure());
        let full = (Duration::from_millis(50) * (1 << doubling)).min(Duration::from_secs(30));
        assert_eq!(story.pass(full / 2 - Duration::from_nanos(1)), NOTHING);
        assert_eq!(
            story.pass(full / 2 + Duration::from_nanos(1)),
            ["added a/1"]
        );
    }
}

#[test]
fn a_stuck_delivery_frees_its_slot_and_is_not_repeated() {
    let mut story = Story::new(
        DispatchRemove,
        SubscribeOptions {
            concurrency: 1,
            ..SubscribeOptions::new("s")
        },
    );
    assert_eq!(
        [story.step("label a/1"), story.step("label b/2")].concat(),
        ["added a/1"]
    );
    assert_eq!(story.pass(Duration::from_secs(30)), ["added b/2"]);
    let record = story.engine.dispatcher.record("a").unwrap();
    assert_eq!(
        (record.phase, record.subscribers[0].phase),
        (Phase::Failed, SubscriberPhase::Stuck)
    );
    assert_eq!(
        [story.pass(Duration::from_secs(3600)), story.confirm_all()].concat(),
        NOTHING
    );
    assert_eq!(
        story.engine.dispatcher.record("a").unwrap().phase,
        Phase::Active
    );
}

#[test]
fn giving_up_on_a_removal_does_not_block_the_next_tenant() {
    let mut story = story();
    story.step("label a/1");
    story.confirm_all();
    story.step("label a/2");
    assert_eq!(
        story.answer(Outcome::Final("no".to_owned())),
        ["released a/1 recreated"]
    );
    assert_eq!(story.answer(Outcome::Final("no".to_owned())), ["added a/2"]);
}

#[test]
fn kinds_outside_the_mask_are_confirmed_unseen() {
    let kinds = vec![EventKind::Released];
    let mut story = Story::new(
        DispatchRemove,
        SubscribeOptions {
            kinds,
            ..SubscribeOptions::new("s")
        },
    );
    assert_eq!(story.step("label a/1"), NOTHING);
    assert_eq!(story.step("delete a/1"), ["released a/1 deleted"]);
}

#[test]
fn a_second_answer_is_late() {
    let mut story = story();
    story.step("label a/1");
    let id = story.unanswered[0];
    story.confirm_all();
    let late = story
        .engine
        .dispatcher
        .handle_outcome(id, failure(), story.now.instant);
    assert_eq!(late.unwrap_err().kind(), ErrorKind::Late);
}

#[test]
fn removed_records_are_kept_to_a_bound() {
    let mut story = story();
    for number in 0..3000 {
        story.step(&format!("add t{number}"));
        story.step(&format!("remove t{number}"));
        story.confirm_all();
    }
    assert_eq!(story.engine.dispatcher.records().len(), 1024);
    assert_eq!(
        story.engine.dispatcher.record("t2999").unwrap().phase,
        Phase::Removed
    );
    assert!(story.engine.changes_since(1).whole);
}

#[test]
fn a_label_that_returns_retries_a_failed_removal_at_once() {
    let mut story = story();
    story.step("label a/1");
    story.confirm_all();
    story.step("unlabel a/1");
    assert_eq!(story.answer(failure()), NOTHING);
    assert_eq!(story.step("label a/1"), ["removed a/1 unlabelled"]);
    assert_eq!(
        story.confirm_all(),
        ["released a/1 unlabelled", "added a/1"]
    );
}

#[test]
fn a_delivery_that_waits_for_its_handler_is_not_stuck() {
    let mut story = Story {
        calls_at_once: false,
        ..story()
    };
    story.step("label a/1");
    let phase = |story: &Story| story.engine.dispatcher.record("a").unwrap().subscribers[0].phase;
    story.pass(Duration::from_secs(45));
    story
        .engine
        .dispatcher
        .handle_started(story.unanswered[0], story.now.instant);
    story.pass(Duration::from_secs(29));
    assert_eq!(phase(&story), SubscriberPhase::Running);
    story.pass(Duration::from_secs(1));
    assert_eq!(phase(&story), SubscriberPhase::Stuck);
}

#[test]
fn a_tenant_unlabelled_before_its_rights_arrive_is_not_retained() {
    let mut story = Story {
        engine: Engine::new(TrackOnly, true, 1),
        ..story()
    };
    story.step("label a/1");
    story.step("unlabel a/1");
    assert_eq!(
        story.engine.dispatcher.record("a").unwrap().phase,
        Phase::Removed
    );
}

#[test]
fn a_resumption_retries_at_once_and_is_unconfirmed_until_each_has_answered_in_turn() {
    for outcome in [failure(), Outcome::Final("no".to_owned())] {
        let mut story = story();
        let mut later = SubscribeOptions::new("later");
        later.after = vec!["s".to_owned()];
        let dispatcher = &mut story.engine.dispatcher;
        (dispatcher.subscribe(&later, View::Served, story.now.instant)).unwrap();
        let causes = |story: &Story| {
            Vec::from_iter((story.engine.dispatcher.unconfirmed()).map(|(_, cause)| cause))
        };
        story.step("label a/1");
        story.confirm_all();
        assert_eq!(story.step("suspend a/1"), ["resynced a/1"]);
        story.answer(outcome);
        story.confirm_all();
        assert_eq!(causes(&story).len(), 1);

        assert_eq!(story.step("label a/1"), ["resynced a/1"]);
        assert_eq!(causes(&story), ["s is running: no"]);
        assert_eq!(story.answer(Outcome::Done), ["resynced a/1"]);
        assert_eq!(causes(&story), ["later is running"]);
        story.confirm_all();
        assert_eq!(causes(&story), NOTHING);
    }
}

#[test]
fn a_static_tenant_follows_its_namespaces_uid_unless_it_is_labelled() {
    let mut story = story();
    story.step("static a");
    story.confirm_all();
    for (step, uid) in [
        ("identify a/1", "1"),
        ("identify a/2", "2"),
        ("label a/2", "2"),
        ("identify a/1", "2"),
    ] {
        assert_eq!(story.step(step), NOTHING);
        assert_eq!(story.engine.registry().get("a").unwrap().uid(), uid);
    }
}
