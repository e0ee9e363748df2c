//! Subscribers and hosts that misbehave.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use nswatch::{Condition, ErrorKind, LogLevel, LogSink, Manager, Outcome, Phase, SubscribeOptions};

use crate::{
    PATIENCE, Scene, eventually, options,
    server::{Fault, Server, Step},
};

#[test]
fn a_handler_that_blocks_or_panics_holds_up_no_other() {
    let scene = Scene::running(&[], |_, _| {});
    let (release, blocked) = mpsc::channel::<()>();
    scene
        .manager
        .subscribe(SubscribeOptions::new("panics"), |delivery| {
            assert!(delivery.event().attempt > 1, "the first try fails");
            delivery.complete(Outcome::Done);
        })
        .unwrap();
    let mut slow = SubscribeOptions::new("blocks");
    slow.stuck_after = Duration::from_millis(10);
    scene
        .manager
        .subscribe(slow, move |delivery| {
            let _ = blocked.recv();
            delivery.complete(Outcome::Done);
        })
        .unwrap();
    scene.server.with(|state| state.label("a"));
    scene.expect(&["added a"]);
    let problems = || {
        scene
            .manager
            .status()
            .problems
            .iter()
            .map(|state| format!("{} {}", state.subscriber, state.phase))
            .collect::<Vec<_>>()
    };
    eventually(
        || format!("one problem, but {:?}", problems()),
        || problems() == ["blocks stuck"],
    );
    drop(release);
    eventually(
        || "the recovery".to_owned(),
        || scene.manager.record("a").unwrap().phase == Phase::Active,
    );
}

#[test]
fn subscribing_during_a_burst_misses_and_repeats_no_tenant() {
    let scene = Scene::running(&[], |_, _| {});
    let counts = Arc::new(Mutex::new(BTreeMap::<_, u32>::new()));
    for number in 0..1000 {
        scene
            .server
            .with(|state| state.label(&format!("t{number}")));
        if number % 100 == 0 {
            let counts = counts.clone();
            let count = move |delivery: nswatch::Delivery| {
                *counts
                    .lock()
                    .unwrap()
                    .entry((number, delivery.event().tenant.name().to_owned()))
                    .or_default() += 1;
                delivery.complete(Outcome::Done);
            };
            scene
                .manager
                .subscribe(SubscribeOptions::new(format!("s{number}")), count)
                .unwrap();
        }
    }
    eventually(
        || "the burst".to_owned(),
        || scene.manager.snapshot().unwrap().len() == 1000,
    );
    scene.manager.wait(&Condition::Settled, PATIENCE).unwrap();
    let counts = counts.lock().unwrap();
    assert_eq!((counts.len(), counts.values().max()), (10_000, Some(&1)));
}

#[test]
fn a_logger_that_hangs_does_not_stall_the_watch() {
    let (release, blocked) = mpsc::channel::<()>();
    let scene = Scene::running(&[], |_, options| {
        options.log = Some(LogSink::new(LogLevel::Debug, move |_, _| {
            blocked.recv().unwrap_or_default()
        }))
    });
    scene.server.with(|state| state.label("a"));
    scene.expect(&["added a"]);
    scene.manager.close();
    assert_eq!(
        scene.manager.join(Duration::ZERO).unwrap_err().kind(),
        ErrorKind::Timeout
    );
    drop(release);
    scene.manager.join(PATIENCE).unwrap();
}

#[test]
fn two_managers_share_neither_tenants_nor_logs() {
    let open = |tenant, code| {
        let (lines, logged) = mpsc::channel();
        let scene = Scene::running(&[tenant], |server, options| {
            server.with(|state| state.fail_once(Step::List, Fault::Status(code)));
            options.log = Some(LogSink::new(LogLevel::Warn, move |_, line| {
                lines.send(line.to_owned()).unwrap()
            }));
        });
        (scene, logged, tenant, code)
    };
    for (scene, logged, tenant, code) in [open("a", 500), open("b", 503)] {
        assert_eq!(scene.snapshot(), tenant);
        scene.manager.close();
        let lines: Vec<_> = logged.iter().collect();
        assert!(
            lines.len() == 1 && lines[0].contains(&format!("HTTP {code}")),
            "{lines:?}"
        );
    }
}

#[test]
fn closing_ends_a_request_that_hangs_and_the_call_that_waits_for_it() {
    let server = Server::start();
    server.with(|state| {
        state.always = [
            (Step::List, Fault::BlackHole),
            (Step::Lookup, Fault::BlackHole),
        ]
        .into()
    });
    let manager = Manager::open(options(&server)).unwrap();
    std::thread::scope(|scope| {
        let ensure = scope.spawn(|| manager.ensure_namespace_sa("a", Duration::MAX));
        eventually(
            || "the request".to_owned(),
            || server.with(|state| state.count(Step::Lookup)) > 0,
        );
        manager.close();
        assert_eq!(
            ensure.join().unwrap().unwrap_err().kind(),
            ErrorKind::Closed
        );
    });
    manager.join(PATIENCE).unwrap();
}

#[test]
fn a_manager_opens_and_closes_inside_another_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime.block_on(async { assert_eq!(Scene::running(&["a"], |_, _| {}).snapshot(), "a") });
}

#[test]
fn a_waiter_hears_of_a_change_whose_delivery_is_never_answered() {
    let scene = Scene::running(&[], |_, _| {});
    let manager = Manager::open(options(&scene.server)).unwrap();
    let (keep, _unanswered) = mpsc::channel();
    let mut mute = SubscribeOptions::new("mute");
    mute.stuck_after = Duration::from_secs(3600);
    manager
        .subscribe(mute, move |delivery| drop(keep.send(delivery)))
        .unwrap();
    manager.wait(&Condition::Healthy, PATIENCE).unwrap();
    let changed = Condition::ChangedSince(manager.changes_since(0).unwrap().generation);
    let (woken, waking) = mpsc::channel();
    std::thread::spawn(move || woken.send(manager.wait(&changed, Duration::MAX)));
    scene.server.with(|state| state.label("a"));
    // Sooner than the watch's own next turn, which would wake it too.
    waking
        .recv_timeout(Duration::from_secs(20))
        .unwrap()
        .unwrap();
}
