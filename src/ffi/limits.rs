//! The chart's limits that a host applies.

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
