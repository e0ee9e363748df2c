//! The chart's limits that a host applies.

use std::ffi::c_char;

use super::{boundary::*, codes::*, object::nsw_object, reading::give};
use crate::manager::Manager;

/// Gives a result with BUILD_TIME, STOP_TIME and KEEP_TIME: the chart's values, or their defaults
/// while it has not been read. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_time_limits(
    manager: u64,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager: &Manager| {
                let limits = manager.time_limits();
                Ok(nsw_object::new()
                    .number(NSW_FIELD_BUILD_TIME, limits.build.as_nanos())
                    .number(NSW_FIELD_STOP_TIME, limits.stop.as_nanos())
                    .number(NSW_FIELD_KEEP_TIME, limits.keep_archives.as_nanos()))
            })
        })
    }
}

/// Gives a result with PARK_TIME, CONCURRENT_BUILDS and STORAGE_BYTES, from the tenant's plan or
/// else the chart. A namespace that never had the label has no limits. While the chart has not been
/// read, the status is `NSW_ERR_CONFIG`. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_tenant_limits(
    manager: u64,
    name: *const c_char,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager: &Manager| {
                let limits = manager.tenant_limits(borrow_str(name, "name")?)?;
                let park_after = limits.park_after.unwrap_or_default();
                let builds = limits.concurrent_builds.map_or(0, u32::from);
                let storage = limits.storage.unwrap_or(u64::MAX).min(i64::MAX as u64);
                Ok(nsw_object::new()
                    .number(NSW_FIELD_PARK_TIME, park_after.as_nanos())
                    .number(NSW_FIELD_CONCURRENT_BUILDS, builds)
                    .number(NSW_FIELD_STORAGE_BYTES, storage))
            })
        })
    }
}
