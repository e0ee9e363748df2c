//! What C cannot provoke: a panic, and a held lock. The C test in `tests/c` covers the rest of the ABI.

use std::{ffi::CStr, mem::zeroed, ptr::null_mut, sync::mpsc, thread, time::Duration};

use super::{boundary::*, calls::*, codes::*, handles, manager::*, reading::*};
use crate::{
    archives::requests::{ArchiveUse, tests::request},
    cluster::config::ClusterSource,
    manager::{Manager, options::Options},
};

fn message(error: &nsw_error) -> &str {
    // SAFETY: the buffer starts zeroed, and `guard` ends what it writes with a NUL.
    unsafe { CStr::from_ptr(error.message.as_ptr()) }
        .to_str()
        .unwrap()
}

#[test]
fn a_panic_in_the_core_is_reported_by_later_calls_and_by_health() {
    let manager = Manager::open(Options {
        cluster: ClusterSource::Injected,
        ..Options::default()
    })
    .unwrap();
    let shared = manager.shared.clone();
    let handle = handles::add_manager(manager);
    assert!(shared.update(|_, _| panic!("a bug")).is_err());

    let mut error = nsw_error { message: [0; 1024] };
    let mut result = 0;
    // SAFETY: every pointer is valid or null.
    unsafe {
        assert_eq!(
            nsw_add(handle, c"a".as_ptr(), null_mut(), &raw mut error),
            NSW_ERR_PANIC
        );
        assert!(message(&error).contains("a bug"));
        assert_eq!(
            nsw_wait(handle, NSW_WAIT_SYNCED, null_mut(), NSW_FOREVER, null_mut()),
            NSW_ERR_PANIC
        );
        assert_eq!(nsw_get_status(handle, &raw mut result, null_mut()), NSW_OK);
        assert!(shared.status().error.unwrap().to_string().contains("a bug"));
        assert_eq!(nsw_close(handle, null_mut()), NSW_OK);
        assert_eq!(nsw_join(handle, 60_000, null_mut()), NSW_OK);
    }
}

#[test]
fn a_panic_at_the_boundary_becomes_a_status_with_a_whole_message() {
    let mut error = nsw_error { message: [0; 1024] };
    // SAFETY: `error` is writable.
    let status = unsafe { guard(&raw mut error, || panic!("x{}", "é".repeat(1000))) };
    assert_eq!(status, NSW_ERR_PANIC);
    assert!(message(&error).ends_with('é'));
}

#[test]
fn calls_are_answered_while_a_watch_holds_its_locks() {
    let manager = Manager::open(Options {
        cluster: ClusterSource::Injected,
        ..Options::default()
    })
    .unwrap();
    let settings = r#"{"type": "SETTINGS", "settings": {"usage": {"enabled": true}, "plans": {"p": {"concurrentCalls": 1}}}}"#;
    let tenant = r#"{"type": "ADDED", "object": {"metadata": {"name": "acme", "labels": {"fission.io/managed": "true", "nswatch.fission.io/plan": "p"}}}}"#;
    manager
        .inject(settings)
        .and(manager.inject(tenant))
        .unwrap();
    let shared = manager.shared.clone();
    let handle = handles::add_manager(manager);
    let (done, answered) = mpsc::channel();
    let call = move || {
        let manager = handles::manager(handle).ok().unwrap();
        manager
            .admit_archive_request(&request("/v1/archive"))
            .unwrap();
        manager
            .may_use_archive("acme/", ArchiveUse::Read, None)
            .unwrap();
        manager.pod_key("acme").unwrap();
        let (name, mut result) = (c"acme".as_ptr(), 0);
        // SAFETY: every pointer is valid or null, and a verdict may be all zeros.
        let statuses = unsafe {
            let mut verdict: nsw_verdict = zeroed();
            [
                nsw_admit_call(
                    handle,
                    name,
                    name,
                    null_mut(),
                    0,
                    0,
                    &raw mut verdict,
                    null_mut(),
                ),
                nsw_finish_call(verdict.call, 200, 0, 0, null_mut()),
                nsw_prepare_trigger_call(handle, name, 0, &raw mut result, null_mut()),
            ]
        };
        done.send((statuses, manager.usage().unwrap().functions.len()))
    };
    shared.policy.send_modify(|_| {
        let outcome = shared.read(|_| {
            thread::spawn(call);
            answered.recv_timeout(Duration::from_secs(30))
        });
        assert_eq!(outcome, Ok(Ok(([NSW_OK; 3], 1))));
    });
    handles::take_manager(handle).ok().unwrap().close();
}
