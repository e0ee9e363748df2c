//! Random histories of a cluster, its outages and failing subscribers, checked against a model.
//!
//! `NSWATCH_HISTORIES` says how many, and `NSWATCH_SEED` from which seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use super::{
    Engine, Now,
    delivery::{
        Output,
        subscriber::{SubscribeOptions, SubscriberId, View},
    },
    registry::Observed,
};
use crate::base::model::{
    Event, EventKind, Outcome, Phase, Reason, Record, Removal, Source, SubscriberPhase,
};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const STEPS: usize = 80;
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
struct Namespace {
    uid: u32,
    labelled: bool,
    terminating: bool,
}

/// What the design says of one name, written without the registry's code.
#[derive(Clone, Copy, Default)]
struct Expected {
    env: bool,
    manual: bool,
    labelled: bool,
    retained: bool,
    uid: Option<u32>,
    rights: Option<u32>,
    served: bool,
}

impl Expected {
    fn exists(self) -> bool {
        self.env || self.manual || self.labelled || self.retained
    }
}

/// What one subscriber believes of one name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Belief {
    #[default]
    Nothing,
    Adding,
    Serving,
    Leaving,
    Removed,
}

struct Listener {
    name: String,
    after: Vec<SubscriberId>,
    concurrency: usize,
    beliefs: BTreeMap<Arc<str>, (Belief, Box<str>)>,
}

impl Listener {
    fn belief(&self, name: &str) -> Belief {
        self.beliefs
            .get(name)
            .map_or(Belief::Nothing, |(belief, _)| *belief)
    }
}

struct Out {
    id: u64,
    to: SubscriberId,
    event: Event,
    since: Instant,
}

struct World {
    rng: fastrand::Rng,
    removal: Removal,
    gated: bool,
    engine: Engine,
    now: Now,
    cluster: [Option<Namespace>; 4],
    connected: bool,
    serial: u32,
    expected: [Expected; 4],
    listeners: BTreeMap<SubscriberId, Listener>,
    out: Vec<Out>,
    copy: (u64, BTreeSet<Arc<str>>),
}

impl World {
    fn new(seed: u64, start: Instant) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let removal = if rng.bool() {
            Removal::TrackOnly
        } else {
            Removal::DispatchRemove
        };
        let gated = rng.u8(..3) == 0;
        Self {
            rng,
            removal,
            gated,
            engine: Engine::new(removal, gated, seed),
            now: Now {
                instant: start,
                wall: UNIX_EPOCH,
            },
            cluster: [None; 4],
            connected: true,
            serial: 0,
            expected: Default::default(),
            listeners: BTreeMap::new(),
            out: Vec::new(),
            copy: Default::default(),
        }
    }

    fn step(&mut self) {
        let at = self.rng.usize(..NAMES.len());
        match self.rng.u8(..100) {
            0..30 => self.change_cluster(at),
            30..65 => self.answer_one(),
            65..70 => self.pass(Duration::from_millis(100)),
            70..73 => self.pass(STUCK_AFTER),
            73..76 => self.connected = false,
            76..80 => self.relist(),
            80..83 => self.add(at, Source::Manual),
            83 => self.add(at, Source::Env),
            84..87 => self.remove(at),
            87..89 => drop(
                self.engine
                    .dispatcher
                    .handle_resync(NAMES[at], self.now.instant),
            ),
            89..93 => self.subscribe(),
            93 => self.unsubscribe(),
            _ => self.grant(at),
        }
        self.check();
    }

    fn change_cluster(&mut self, at: usize) {
        self.serial += 1;
        self.cluster[at] = match (self.cluster[at], self.rng.u8(..4)) {
            (None, _) => Some(Namespace {
                uid: self.serial,
                labelled: self.rng.u8(..4) > 0,
                terminating: false,
            }),
            (
                Some(Namespace {
                    terminating: true, ..
                }),
                _,
            ) => None,
            (Some(old), 0) => Some(Namespace {
                terminating: true,
                ..old
            }),
            (Some(old), _) => Some(Namespace {
                labelled: !old.labelled,
                ..old
            }),
        };
        // A watch with a selector says nothing of a namespace that neither has nor had the label.
        if self.connected
            && (self.expected[at].labelled || self.cluster[at].is_some_and(|now| now.labelled))
        {
            self.observe(at);
        }
    }

    fn relist(&mut self) {
        self.connected = true;
        let listed = (0..NAMES.len())
            .filter_map(|at| self.selected(at))
            .collect::<Vec<_>>();
        let missing = self.engine.registry().missing_from(&listed);
        for (at, name) in NAMES.iter().enumerate() {
            let is_missing = missing.iter().any(|tenant| tenant.name() == *name);
            let followed = self.expected[at].labelled || self.expected[at].retained;
            assert_eq!(is_missing, followed && self.selected(at).is_none());
            if is_missing || self.selected(at).is_some() {
                self.observe(at);
            }
        }
    }

    fn selected(&self, at: usize) -> Option<Observed> {
        let Namespace {
            uid, terminating, ..
        } = self.cluster[at].filter(|namespace| namespace.labelled)?;
        Some(Observed {
            name: NAMES[at].into(),
            uid: uid.to_string().into(),
            terminating,
            ..Observed::default()
        })
    }

    fn observe(&mut self, at: usize) {
        let (actual, seen, expected) =
            (self.cluster[at], self.selected(at), &mut self.expected[at]);
        let alive = actual.filter(|namespace| !namespace.terminating);
        let same = alive.is_some_and(|namespace| Some(namespace.uid) == expected.uid);
        let known_uid = expected.uid.map(|uid| uid.to_string()).unwrap_or_default();
        let reason = if same {
            Reason::Unlabelled
        } else {
            Reason::Deleted
        };
        self.engine.observe(self.now, |registry| match seen {
            Some(seen) => registry.handle_labelled(seen, UNIX_EPOCH),
            None => registry.handle_gone(NAMES[at], &known_uid, reason, UNIX_EPOCH),
        });
        if let Some(namespace) = alive.filter(|namespace| namespace.labelled) {
            expected.served &= same || expected.uid.is_none();
            (expected.labelled, expected.retained, expected.uid) =
                (true, false, Some(namespace.uid));
        } else {
            let alone =
                (expected.labelled || expected.retained) && !expected.env && !expected.manual;
            (expected.labelled, expected.retained) = (
                false,
                alone && same && expected.served && self.removal == Removal::TrackOnly,
            );
        }
        self.settle_expected(at);
    }

    fn settle_expected(&mut self, at: usize) {
        let expected = &mut self.expected[at];
        let has_rights =
            !self.gated || expected.env || expected.manual || expected.rights == expected.uid;
        expected.served = expected.exists() && (expected.served || has_rights);
        expected.uid = expected.uid.filter(|_| expected.exists());
    }

    fn add(&mut self, at: usize, source: Source) {
        let is_new = self.engine.observe(self.now, |registry| {
            registry.handle_add(NAMES[at], source, UNIX_EPOCH)
        });
        let expected = &mut self.expected[at];
        assert_eq!(is_new, !expected.exists());
        *(if source == Source::Env {
            &mut expected.env
        } else {
            &mut expected.manual
        }) = true;
        expected.retained = false;
        self.settle_expected(at);
    }

    fn remove(&mut self, at: usize) {
        let result = self.engine.observe(self.now, |registry| {
            registry.handle_remove(NAMES[at], UNIX_EPOCH)
        });
        let expected = &mut self.expected[at];
        assert_eq!(
            result.is_err(),
            !expected.manual && (expected.env || expected.labelled)
        );
        (expected.manual, expected.retained) = (false, false);
        self.settle_expected(at);
    }

    fn grant(&mut self, at: usize) {
        let uid = self.cluster[at].map(|namespace| namespace.uid);
        self.expected[at].rights = uid;
        match uid {
            Some(uid) => {
                self.engine
                    .handle_rights_granted(&NAMES[at].into(), &uid.to_string(), self.now)
            }
            None => self.engine.handle_rights_lost(NAMES[at]),
        }
        self.settle_expected(at);
    }

    fn subscribe(&mut self) {
        self.serial += 1;
        let after: Vec<_> = self
            .listeners
            .keys()
            .copied()
            .filter(|_| self.rng.bool())
            .collect();
        let options = SubscribeOptions {
            after: after
                .iter()
                .map(|id| self.listeners[id].name.clone())
                .collect(),
            concurrency: self.rng.usize(1..=3),
            ..SubscribeOptions::new(format!("s{}", self.serial))
        };
        let id = self
            .engine
            .dispatcher
            .subscribe(&options, View::Served, self.now.instant)
            .unwrap();
        let SubscribeOptions {
            name, concurrency, ..
        } = options;
        self.listeners.insert(
            id,
            Listener {
                name,
                after,
                concurrency,
                beliefs: BTreeMap::new(),
            },
        );
    }

    fn unsubscribe(&mut self) {
        let Some(id) = self.rng.choice(self.listeners.keys().copied()) else {
            return;
        };
        self.engine.dispatcher.unsubscribe(id, self.now.instant);
        self.listeners.remove(&id);
        for late in self.out.extract_if(.., |out| out.to == id) {
            assert!(
                self.engine
                    .dispatcher
                    .handle_outcome(late.id, Outcome::Done, self.now.instant)
                    .is_err()
            );
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now.instant += time;
        self.engine.dispatcher.handle_timeout(self.now.instant);
    }

    fn answer_one(&mut self) {
        if !self.out.is_empty() {
            let outcome = match self.rng.u8(..10) {
                0 => Outcome::Final("never".to_owned()),
                1..3 => Outcome::Retry("later".to_owned()),
                _ => Outcome::Done,
            };
            let index = self.rng.usize(..self.out.len());
            self.answer(index, outcome);
        }
    }

    fn answer(&mut self, index: usize, outcome: Outcome) {
        let Out { id, to, event, .. } = self.out.swap_remove(index);
        let belief = &mut self
            .listeners
            .get_mut(&to)
            .unwrap()
            .beliefs
            .get_mut(&event.tenant.name)
            .unwrap()
            .0;
        match (event.kind, &outcome) {
            (EventKind::Added, Outcome::Done) => *belief = Belief::Serving,
            (EventKind::Removed, Outcome::Done | Outcome::Final(_)) => *belief = Belief::Removed,
            (EventKind::Released, Outcome::Done | Outcome::Final(_)) => *belief = Belief::Nothing,
            _ => {}
        }
        self.engine
            .dispatcher
            .handle_outcome(id, outcome, self.now.instant)
            .unwrap();
    }

    fn check(&mut self) {
        while let Some(output) = self.engine.poll_output(self.now.instant) {
            if let Output::Deliver { to, id, event } = output {
                self.check_delivery(to, &event);
                assert!(self.engine.dispatcher.handle_started(id, self.now.instant));
                self.out.push(Out {
                    id,
                    to,
                    event,
                    since: self.now.instant,
                });
            }
        }
        let served = NAMES
            .iter()
            .zip(&self.expected)
            .filter(|(_, expected)| expected.served);
        let served: BTreeSet<Arc<str>> = served.map(|(name, _)| (*name).into()).collect();
        assert_eq!(
            BTreeSet::from_iter(self.engine.dispatcher.served()),
            served,
            "the snapshot"
        );
        if self.rng.u8(..4) == 0 {
            let changes = self.engine.changes_since(self.copy.0);
            self.copy
                .1
                .retain(|name| !changes.whole && !changes.left.contains(name));
            self.copy.1.extend(changes.joined);
            self.copy.0 = changes.generation;
            assert_eq!(self.copy.1, served, "a copy kept from the changes");
        }
    }

    fn check_delivery(&mut self, to: SubscriberId, event: &Event) {
        let (name, listener) = (&event.tenant.name, &self.listeners[&to]);
        let theirs = || self.out.iter().filter(|out| out.to == to);
        assert!(
            theirs().all(|out| out.event.tenant.name != *name),
            "two deliveries at once for one tenant"
        );
        let running = theirs()
            .filter(|out| self.now.instant < out.since + STUCK_AFTER)
            .count();
        assert!(running < listener.concurrency, "over the concurrency bound");

        let before = listener.belief(name);
        let announced =
            self.removal == Removal::DispatchRemove || event.reason == Some(Reason::Manual);
        let after = match (event.kind, before) {
            (EventKind::Added, Belief::Nothing | Belief::Adding) => Belief::Adding,
            (EventKind::Resynced, Belief::Serving) => Belief::Serving,
            (EventKind::Removed, Belief::Adding | Belief::Serving | Belief::Leaving)
                if announced =>
            {
                Belief::Leaving
            }
            (EventKind::Released, Belief::Removed) => Belief::Removed,
            (EventKind::Released, Belief::Adding | Belief::Serving) if !announced => {
                Belief::Removed
            }
            _ => panic!("{} after {before:?}", event.kind),
        };
        if let Some((_, uid)) = listener
            .beliefs
            .get(name)
            .filter(|_| before != Belief::Nothing)
        {
            assert!(
                uid.is_empty() || *uid == event.tenant.uid,
                "another namespace's event before the release"
            );
        }
        match event.kind {
            EventKind::Added => {
                assert!(
                    self.engine.dispatcher.is_served(name),
                    "added, but not in the snapshot"
                );
                let mut firsts = listener
                    .after
                    .iter()
                    .filter_map(|id| self.listeners.get(id));
                assert!(
                    firsts.all(|first| first.belief(name) == Belief::Serving),
                    "added out of order"
                );
            }
            EventKind::Resynced => {}
            EventKind::Removed | EventKind::Released => {
                let mut followers = self
                    .listeners
                    .values()
                    .filter(|other| other.after.contains(&to));
                assert!(
                    followers.all(|other| other.belief(name) == Belief::Nothing),
                    "let go out of order"
                );
            }
        }
        self.listeners
            .get_mut(&to)
            .unwrap()
            .beliefs
            .insert(name.clone(), (after, event.tenant.uid.clone()));
    }

    fn confirm_all(&mut self) {
        self.check();
        while !self.out.is_empty() {
            self.answer(0, Outcome::Done);
            self.check();
        }
    }

    /// Once the faults end, every subscriber serves exactly what the cluster and the host hold.
    fn check_convergence(&mut self) {
        self.relist();
        (0..NAMES.len()).for_each(|at| self.grant(at));
        self.confirm_all();
        self.pass(Duration::from_secs(60));
        self.confirm_all();
        // Only a final failure may need a resync to mend.
        let gave_up = |record: Record| {
            record
                .subscribers
                .iter()
                .any(|state| state.phase == SubscriberPhase::GaveUp)
        };
        if self.engine.dispatcher.records().into_iter().any(gave_up) {
            self.engine.handle_resync_all(self.now).unwrap();
            self.confirm_all();
        }
        assert!(
            self.engine.dispatcher.is_settled(None)
                && self.engine.dispatcher.next_deadline().is_none()
        );
        for (at, name) in NAMES.iter().enumerate() {
            let Expected {
                env,
                manual,
                retained,
                served,
                ..
            } = self.expected[at];
            let labelled = self.selected(at).is_some_and(|seen| !seen.terminating);
            assert_eq!(
                served,
                env || manual || retained || labelled,
                "{name} is served"
            );
            let belief = if served {
                Belief::Serving
            } else {
                Belief::Nothing
            };
            assert!(
                self.listeners
                    .values()
                    .all(|listener| listener.belief(name) == belief),
                "{name} is believed"
            );
            let phase = self
                .engine
                .dispatcher
                .record(name)
                .map_or(Phase::Removed, |record| record.phase);
            assert_eq!(
                phase,
                [[Phase::Removed; 2], [Phase::Active, Phase::Retained]][usize::from(served)]
                    [usize::from(retained)]
            );
        }
    }
}

#[test]
fn random_histories_agree_with_the_model() {
    let setting = |name, default| {
        std::env::var(name).map_or(default, |text: String| text.parse::<u64>().unwrap())
    };
    let (first, count, start) = (
        setting("NSWATCH_SEED", 0),
        setting("NSWATCH_HISTORIES", 3000),
        Instant::now(),
    );
    for seed in first..first + count {
        let history = std::panic::catch_unwind(|| {
            let mut world = World::new(seed, start);
            world.subscribe();
            (0..STEPS).for_each(|_| world.step());
            world.check_convergence();
        });
        assert!(
            history.is_ok(),
            "repeat it with NSWATCH_SEED={seed} NSWATCH_HISTORIES=1"
        );
    }
    println!("{count} histories of {STEPS} steps agree with the model");
}
