//! What C cannot provoke: a panic. The C test in `tests/c` covers the rest of the ABI.

use std::{ffi::CStr, ptr::null_mut};

use super::{boundary::*, codes::*, handles, manager::*, reading::*};
use crate::{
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
