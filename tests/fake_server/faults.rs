//! Whatever the API server does, the manager converges and tells exactly the difference.

use std::time::Duration;

use nswatch::{Condition, Phase, Removal};
use serde_json::json;

use crate::{
    PATIENCE, Scene, eventually,
    server::{Fault, LABEL, State, Step},
};

const TENANTS: [&str; 5] = ["deleted", "recreated", "stays", "terminating", "unlabelled"];
const DIFFERENCE: [&str; 6] = [
    "removed deleted deleted",
    "added new",
    "removed recreated recreated",
    "added recreated",
    "removed terminating terminating",
    "removed unlabelled unlabelled",
];

/// Every kind of change, with no event to tell of it.
fn change_unseen(state: &mut State) {
    state.delete("deleted");
    state.delete("recreated");
    state.label("recreated");
    state.terminate("terminating");
    state.unlabel("unlabelled");
    state.label("new");
    state.forget_events();
}

/// Breaks the open watch with one fault and the requests after it with others.
#[track_caller]
fn converges_after(on_watch: Fault, then: &[(Step, Fault)]) {
    let scene = Scene::running(&TENANTS, |_, options| {
        options.stale_after = Duration::from_secs(3)
    });
    scene.server.with(|state| {
        state.page_size = 2;
        change_unseen(state);
        state.expired = state.version;
        then.iter()
            .for_each(|(step, fault)| state.fail_once(*step, fault.clone()));
        state.end_watches(Some(on_watch));
    });
    eventually(
        || "the faults".to_owned(),
        || !scene.server.with(|state| state.has_faults_left()),
    );
    scene.expect(&DIFFERENCE);
    assert_eq!(scene.snapshot(), "new,recreated,stays");
}

fn body(text: &str) -> Fault {
    Fault::Body(text.to_owned())
}

#[test]
fn a_live_watch_reports_each_change_with_its_reason() {
    let scene = Scene::running(&["a", "b"], |_, _| {});
    scene.server.with(|state| {
        state.unlabel("a");
        state.delete("b");
        state.label("c");
        state.edit("d", |namespace| {
            namespace["metadata"]["labels"][LABEL] = "True".into()
        });
    });
    scene.expect(&["removed a unlabelled", "removed b terminating", "added c"]);
    let first = scene.server.with(|state| state.requests[0].clone());
    assert_eq!(first.query["labelSelector"], "fission.io/managed=true");
    assert!(first.headers["user-agent"].starts_with("nswatch/"));
}

#[test]
fn with_the_server_down_at_start_static_tenants_are_served_and_health_says_why() {
    let scene = Scene::new(&["a"], |server, options| {
        server.with(|state| state.down = true);
        options.static_namespaces = vec!["static".to_owned()];
    });
    assert_eq!(scene.snapshot(), "static");
    scene.expect_problem(&format!("cannot list namespaces: {}", scene.server.address));
    assert!(
        scene
            .manager
            .wait(&Condition::Synced, Duration::ZERO)
            .unwrap_err()
            .to_string()
            .contains("cannot list")
    );
    scene.server.with(|state| state.down = false);
    scene.expect(&["added a", "added static"]);
}

#[test]
fn an_outage_removes_nobody_and_stays_synced() {
    let scene = Scene::running(&["a"], |_, _| {});
    scene.server.with(|state| {
        state.down = true;
        state.end_watches(Some(Fault::Reset));
    });
    scene.expect_problem("cannot watch");
    assert!(scene.manager.status().synced);
    assert_eq!(scene.snapshot(), "a");
    scene.server.with(|state| state.down = false);
    scene.expect(&[]);
    assert_eq!(scene.manager.status().relists, 0);
}

#[test]
fn a_watch_that_is_reset_or_throttled_resumes_without_a_list() {
    for fault in [Fault::Reset, Fault::Throttle(1), Fault::Status(500)] {
        let scene = Scene::running(&["a"], |_, _| {});
        scene.server.with(|state| {
            state.end_watches(Some(fault));
            state.unlabel("a");
            state.label("b");
        });
        scene.expect(&["removed a unlabelled", "added b"]);
        let lists = scene
            .server
            .with(|state| state.count(Step::List) + state.count(Step::Lookup));
        assert_eq!(lists, 1);
    }
}

#[test]
fn a_backup_restored_during_an_outage_is_noticed_as_the_server_returns() {
    let scene = Scene::running(&TENANTS, |_, options| {
        options.stale_after = Duration::from_secs(3600)
    });
    scene.server.with(|state| {
        state.version = 10;
        change_unseen(state);
        state.fail_once(Step::Watch, Fault::Reset);
        state.end_watches(Some(Fault::Reset));
    });
    scene.expect(&DIFFERENCE);
}

#[test]
fn lists_keep_tenants_current_while_only_watches_are_refused() {
    let scene = Scene::new(&["a"], |server, options| {
        options.stale_after = Duration::from_secs(2);
        server.with(|state| state.always.insert(Step::Watch, Fault::Status(403)));
    });
    scene.expect_problem("cannot watch");
    scene.server.with(|state| state.label("b"));
    eventually(|| "the new tenant".to_owned(), || scene.snapshot() == "a,b");
}

#[test]
fn a_write_outwaits_the_silence_that_ends_a_watch() {
    let scene = Scene::running(&[], |server, options| {
        provision(options);
        options.stale_after = Duration::from_secs(2);
        server.with(|state| state.always.insert(Step::Create, Fault::BlackHole));
    });
    scene.server.with(|state| state.label("a"));
    let count = |step| scene.server.with(|state| state.count(step));
    eventually(
        || "four more watches, of a second each".to_owned(),
        || count(Step::Watch) >= 5,
    );
    assert_eq!(count(Step::Create), 1);
}

#[test]
fn resets_in_a_watch_and_a_list() {
    let resets = [
        (Step::List, Fault::Reset),
        (Step::List, Fault::ResetMidway),
        (Step::Lookup, Fault::Reset),
        (Step::Watch, Fault::Reset),
    ];
    converges_after(Fault::ResetMidway, &resets);
}

#[test]
fn black_holes_in_a_watch_and_a_list() {
    converges_after(Fault::BlackHole, &[(Step::List, Fault::BlackHole)]);
}

#[test]
fn a_black_hole_is_reported_as_stale() {
    let scene = Scene::running(&["a"], |_, options| {
        options.stale_after = Duration::from_secs(2)
    });
    scene.server.with(|state| {
        state.always = [
            (Step::List, Fault::BlackHole),
            (Step::Watch, Fault::BlackHole),
        ]
        .into()
    });
    scene.expect_problem("stale: no answer");
    assert!(scene.manager.status().staleness >= Duration::from_secs(2));
}

#[test]
fn gone_as_an_event_a_status_and_an_expired_page_token() {
    converges_after(
        Fault::Status(410),
        &[
            (Step::NextPage, Fault::Status(410)),
            (Step::Watch, Fault::Status(410)),
        ],
    );
}

#[test]
fn garbage_in_a_watch() {
    for line in [
        "not json\n",
        "{\"type\":\"ADDED\",\"obj",
        "{\"type\":\"MOVED\",\"object\":{}}\n",
        "{\"type\":\"ADDED\",\"object\":{}}\n",
    ] {
        converges_after(body(line), &[]);
    }
}

#[test]
fn garbage_in_place_of_a_list() {
    converges_after(
        Fault::Reset,
        &[
            (Step::List, body("")),
            (Step::List, body("{}")),
            (Step::List, body("<html>")),
        ],
    );
}

#[test]
fn a_list_that_fails_on_its_second_page_removes_nobody() {
    let scene = Scene::running(&TENANTS, |_, _| {});
    scene.server.with(|state| {
        state.page_size = 2;
        state.always.insert(Step::NextPage, Fault::Status(500));
        state.end_watches(Some(Fault::Status(410)));
    });
    eventually(
        || "two tries".to_owned(),
        || scene.server.with(|state| state.count(Step::NextPage)) >= 2,
    );
    assert_eq!(scene.snapshot(), TENANTS.join(","));
    scene.server.with(|state| state.always.clear());
    scene.expect(&[]);
}

#[test]
fn only_the_page_that_gets_429_is_asked_for_again() {
    let scene = Scene::running(&TENANTS, |_, _| {});
    let lists = scene.server.with(|state| {
        state.page_size = 2;
        state.fail_once(Step::NextPage, Fault::Throttle(1));
        state.end_watches(Some(Fault::Status(410)));
        state.count(Step::List)
    });
    eventually(
        || "two tries".to_owned(),
        || scene.server.with(|state| state.count(Step::NextPage)) >= 2,
    );
    scene.expect(&[]);
    assert_eq!(
        scene.server.with(|state| state.count(Step::List)),
        lists + 1
    );
}

#[test]
fn a_server_restored_from_a_backup_is_noticed_even_if_no_connection_breaks() {
    let scene = Scene::running(&TENANTS, |_, options| {
        options.stale_after = Duration::from_secs(3)
    });
    scene.server.with(|state| {
        state.version = 10;
        change_unseen(state);
    });
    scene.expect(&DIFFERENCE);
}

#[test]
fn many_removals_during_an_outage_are_explained_by_one_list() {
    let names: Vec<_> = (10..60).map(|number| format!("t{number}")).collect();
    let scene = Scene::running(
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        |_, _| {},
    );
    scene.server.with(|state| {
        names.iter().for_each(|name| state.unlabel(name));
        state.end_watches(Some(Fault::Status(410)));
    });
    let want: Vec<_> = names
        .iter()
        .map(|name| format!("removed {name} unlabelled"))
        .collect();
    scene.expect(&want.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(scene.server.with(|state| state.count(Step::Lookup)), 1);
}

/// The gaps between the first requests of a kind while it always fails. A slow machine only widens them.
fn gaps(step: Step, fault: Fault, count: usize) -> Vec<Duration> {
    let scene = Scene::new(&["a"], |server, _| {
        drop(server.with(|state| state.always.insert(step, fault)))
    });
    eventually(
        || "the retries".to_owned(),
        || scene.server.with(|state| state.count(step)) > count,
    );
    let times: Vec<_> = scene.server.with(|state| {
        state
            .requests
            .iter()
            .filter(|seen| seen.step == step)
            .map(|seen| seen.at)
            .collect()
    });
    scene.server.with(|state| state.always.clear());
    scene.expect(&["added a"]);
    times
        .windows(2)
        .take(count)
        .map(|pair| pair[1] - pair[0])
        .collect()
}

#[test]
fn no_failure_makes_a_hot_loop() {
    let event = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "101"}}});
    for (step, fault) in [
        (Step::List, body("")),
        (Step::List, Fault::Status(500)),
        (Step::Watch, body("")),
        (Step::Watch, body(&format!("{event}\n"))),
    ] {
        for (doublings, gap) in gaps(step, fault.clone(), 4).into_iter().enumerate() {
            assert!(
                gap >= Duration::from_millis(25 << doublings),
                "{step:?} {fault:?}: {gap:?}"
            );
        }
    }
}

#[test]
fn retry_after_is_honoured() {
    assert!(gaps(Step::List, Fault::Throttle(2), 1)[0] >= Duration::from_secs(2));
}

#[test]
fn the_token_file_is_read_again_after_a_401() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("token");
    std::fs::write(&file, "first\n").unwrap();
    let scene = Scene::running(&[], |server, options| {
        server.with(|state| state.token = Some("first".to_owned()));
        options.cluster = nswatch::ClusterSource::KubeconfigData(
            server.kubeconfig(&json!({"tokenFile": file})).into(),
        );
    });
    scene.server.with(|state| {
        state.token = Some("second".to_owned());
        state.end_watches(Some(Fault::Reset));
        state.label("a");
    });
    scene.expect_problem("HTTP 401");
    std::fs::write(&file, "second\r\n").unwrap();
    scene.expect(&["added a"]);
}

#[test]
fn a_403_names_the_verb_the_resource_and_the_identity_and_heals() {
    for (step, verb) in [(Step::List, "list"), (Step::Watch, "watch")] {
        let scene = Scene::new(&["a"], |server, _| {
            drop(server.with(|state| state.always.insert(step, Fault::Status(403))))
        });
        scene.expect_problem(&format!(
            "cannot {verb} namespaces: HTTP 403: User \"tester\""
        ));
        let status = scene.manager.status();
        assert_eq!(
            (status.healthy, status.synced),
            (false, step == Step::Watch)
        );
        scene.server.with(|state| state.always.clear());
        scene.expect(&["added a"]);
    }
}

#[test]
fn unknown_fields_and_a_megabyte_object_are_read() {
    let enlarge = |name: &'static str| {
        move |state: &mut State| {
            state.edit(name, |namespace| {
                namespace["metadata"]["labels"][LABEL] = "true".into();
                namespace["metadata"]["annotations"]["big"] = "x".repeat(1 << 20).into();
                namespace["future"] = json!({"items": [[{"metadata": null}]]});
            });
        }
    };
    let scene = Scene::running(&[], |server, _| server.with(enlarge("listed")));
    scene.server.with(enlarge("watched"));
    scene.expect(&["added watched"]);
    assert_eq!(
        (scene.snapshot().as_str(), scene.manager.status().relists),
        ("listed,watched", 0)
    );
}

#[test]
fn endless_answers_are_refused_at_a_stated_limit() {
    let page =
        json!({"metadata": {"resourceVersion": "1", "continue": "a"}, "items": []}).to_string();
    let filler = || "x".repeat(1 << 16);
    for (steps, fault, limit) in [
        (
            &[Step::Watch][..],
            Fault::Endless("{\"type\":\"", filler()),
            "limit of 16 MiB",
        ),
        (
            &[Step::List],
            Fault::Endless("{\"items\":[{\"a\":\"", filler()),
            "limit of 16 MiB",
        ),
        (
            &[Step::List],
            Fault::Endless("{\"items\":[", r#"{"metadata":{"name":"a"}},"#.to_owned()),
            "limit of 1000 namespaces",
        ),
        (
            &[Step::List, Step::NextPage],
            Fault::Body(page),
            "limit of 100 empty pages",
        ),
    ] {
        let scene = Scene::new(&["real"], |server, options| {
            options.max_tenants = 1000;
            server.with(|state| {
                state.always = steps.iter().map(|step| (*step, fault.clone())).collect()
            });
        });
        scene.expect_problem(limit);
        scene.server.with(|state| state.always.clear());
        scene.expect(&["added real"]);
    }
}

#[test]
fn a_label_that_flaps_a_thousand_times_ends_right() {
    let scene = Scene::running(&["a"], |_, _| {});
    for _ in 0..1000 {
        scene.server.with(|state| state.unlabel("a"));
        scene.server.with(|state| state.label("a"));
    }
    scene.server.with(|state| state.label("last"));
    eventually(
        || "the last label".to_owned(),
        || scene.snapshot() == "a,last",
    );
    scene.manager.wait(&Condition::Settled, PATIENCE).unwrap();
    let heard = scene.heard.lock().unwrap();
    let about_a: Vec<_> = heard.iter().filter(|line| *line != "added last").collect();
    assert!(
        !about_a.is_empty()
            && about_a
                .chunks(2)
                .all(|pair| pair == ["removed a unlabelled", "added a"])
    );
}

#[test]
fn a_retained_tenant_is_released_once_a_resync_or_the_sweep_finds_it_deleted() {
    for sweep in [false, true] {
        let scene = Scene::running(&["a"], |_, options| {
            options.removal = Removal::TrackOnly;
            options.stale_after = Duration::from_secs(if sweep { 2 } else { 3600 });
        });
        scene.server.with(|state| state.unlabel("a"));
        eventually(
            || "the retention".to_owned(),
            || scene.manager.record("a").unwrap().phase == Phase::Retained,
        );
        scene.server.with(|state| state.delete("a"));
        if sweep {
            scene.expect(&["released a deleted"]);
        } else {
            scene.manager.resync_all().unwrap();
            eventually(
                || "the release".to_owned(),
                || {
                    scene
                        .heard
                        .lock()
                        .unwrap()
                        .contains(&"released a deleted".to_owned())
                },
            );
        }
        assert_eq!(scene.snapshot(), "");
    }
}

#[test]
fn provisioning_outlasts_admission_that_still_sees_a_terminating_namesake() {
    let lag = json!({"message": "it is being terminated", "details": {"causes": [{"reason": "NamespaceTerminating"}]}});
    let scene = Scene::running(&[], |server, options| {
        provision(options);
        server.with(|state| state.always.insert(Step::Create, Fault::Forbidden(lag)));
    });
    scene.server.with(|state| state.label("a"));
    let is = |phase| {
        scene
            .manager
            .record("a")
            .is_ok_and(|record| record.phase == phase)
    };
    eventually(
        || "the failure in its status".to_owned(),
        || is(Phase::Failed),
    );
    scene.server.with(|state| state.always.clear());
    eventually(|| "the tenant provisioned".to_owned(), || is(Phase::Active));
}

#[test]
fn a_stuck_follower_of_the_provisioner_does_not_keep_a_recreated_tenant_unprovisioned() {
    let scene = Scene::running(&[], |_, options| provision(options));
    let (keep, unanswered) = std::sync::mpsc::channel();
    let mut follower = nswatch::SubscribeOptions::new("follower");
    follower.after = vec![nswatch::PROVISIONER.to_owned()];
    scene
        .manager
        .subscribe(follower, move |delivery| drop(keep.send(delivery)))
        .unwrap();
    scene.server.with(|state| state.label("a"));
    let add = unanswered.recv_timeout(PATIENCE).unwrap();
    assert!(add.is_wanted());
    let writes = || {
        scene
            .server
            .with(|state| state.count(Step::Create) + state.count(Step::Other))
    };
    let before = writes();
    scene.server.with(|state| {
        state.delete("a");
        state.label("a");
    });
    eventually(
        || "a request about the new tenant's binding".to_owned(),
        || writes() > before,
    );
    assert!(!add.is_wanted());
}

fn provision(options: &mut nswatch::Options) {
    let bindings = json!([{"role": "router", "serviceAccount": "r"}]);
    let profile = json!({"version": 1, "fissionNamespace": "fission", "bindings": bindings});
    (options.provision, options.profile) = (true, Some(profile.to_string()));
}
