//! Usage and billing, from C.

use std::{
    ffi::{CString, c_char, c_void},
    time::Duration,
};

use super::{boundary::*, codes::*, handles, object, reading::give};
use crate::manager::Manager;

/// Gets usage records and lifecycle events as a JSON array of CloudEvents, on a thread of its own.
/// `batch` is borrowed until it returns. Return 0 once they are stored. Otherwise they come again,
/// with the same ids. It must not unwind or longjmp.
pub type nsw_billing_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, batch: *const c_char) -> u32>;

/// Gives a result with the totals: RECORDS and REFUSALS for calls, and QUEUED, DELIVERED and DROPPED
/// for billing events. Each record has TENANT, NAME, CALLS, DURATION, BYTES_IN and BYTES_OUT. There
/// is one for each of up to 100 functions of a tenant and 2,000 in all. The rest are summed under
/// the name "(other)". Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_usage(
    manager: u64,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    let read = |manager: &Manager| Ok(object::usage(&manager.usage()?));
    // SAFETY: the pointers are as the header asks.
    unsafe { guard(err, || give(manager, result, read)) }
}

/// Turns counting on, and has billing events go to `callback` in place of the chart's URL. A second
/// callback is `NSW_ERR_CONFLICT`. If this succeeds, `release`, which may be null, runs on the
/// callback's thread after `nsw_close`. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_set_billing_callback(
    manager: u64,
    callback: nsw_billing_fn,
    user_data: *mut c_void,
    release: nsw_release_fn,
    err: *mut nsw_error,
) -> nsw_status {
    let set = || {
        let callback = callback.ok_or_else(|| invalid("callback must not be null"))?;
        let (mut user_data, adoption) = UserData::new(user_data, release);
        handles::manager(manager)?.set_billing_callback(move |batch| {
            let given = user_data.get().zip(CString::new(batch).ok());
            // SAFETY: the host gave us this function for this pointer, which is not released yet.
            given.is_some_and(|(pointer, batch)| unsafe { callback(pointer, batch.as_ptr()) } == 0)
        })?;
        adoption.confirm();
        Ok(())
    };
    // SAFETY: the pointers are as the header asks.
    unsafe { guard(err, set) }
}

/// Sets `is_billing` to 1 if billing events have a receiver and the tenants are known, and
/// otherwise to 0. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_is_billing(
    manager: u64,
    is_billing: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            output(is_billing, "is_billing")?
                .write(handles::manager(manager)?.is_billing()?.into());
            Ok(())
        })
    }
}

/// Bills a tenant for more of a build's time. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_count_build(
    manager: u64,
    tenant: *const c_char,
    environment: *const c_char,
    time_ms: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let (tenant, environment) = (
                borrow_str(tenant, "tenant")?,
                borrow_str(environment, "environment")?,
            );
            Ok(handles::manager(manager)?.count_build(
                tenant,
                environment,
                Duration::from_millis(time_ms.into()),
            )?)
        })
    }
}

/// Reports what a tenant's archives take now. It is ignored unless `uid` is empty or the tenant's.
/// Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_count_storage(
    manager: u64,
    tenant: *const c_char,
    uid: *const c_char,
    bytes: u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let (tenant, uid) = (borrow_str(tenant, "tenant")?, borrow_str(uid, "uid")?);
            Ok(handles::manager(manager)?.count_storage(tenant, uid, bytes)?)
        })
    }
}

/// Ends the interval, and waits until every event so far is with the receiver or, if that takes over
/// two seconds, in the cluster's backlog. Call it after the last call has finished and before
/// `nsw_close`, which drops what is still queued. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_flush_billing(
    manager: u64,
    timeout_ms: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?.flush_billing(timeout(timeout_ms))?)
        })
    }
}
