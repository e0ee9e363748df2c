//! Subscribers, from C.

use std::{
    ffi::{c_char, c_void},
    mem::offset_of,
    sync::Arc,
};

use super::{
    boundary::*,
    codes::*,
    handles,
    object::{
        EVENT_KINDS, nsw_object, {self},
    },
};
use crate::{
    base::model::Outcome, engine::delivery::subscriber::SubscribeOptions,
    manager::subscription::Delivery,
};

/// Gets one event, on its subscription's own thread, with no lock held. `event` has KIND, DELIVERY,
/// ATTEMPT, GENERATION, NAME, UID, TIME, PHASE, REASON, SOURCES, LABELS, PLAN and SUSPENDED, and is
/// borrowed until the callback returns. A callback that blocks holds up its own subscription only; to work on several tenants
/// at once, copy what you need, return `NSW_OUTCOME_PENDING`, and call `nsw_complete` later.
/// It must not unwind or longjmp.
pub type nsw_event_fn =
    Option<unsafe extern "C" fn(user_data: *mut c_void, event: *const nsw_object) -> nsw_outcome>;

/// Configures a subscription. Zero it, set `size`, `name` and `callback`, then what else you need.
/// Its texts are borrowed until `nsw_subscribe` returns.
#[repr(C)]
pub struct nsw_subscribe_options {
    /// `sizeof(nsw_subscribe_options)`.
    pub size: usize,
    /// Unique in the manager; it shows in status and logs.
    pub name: *const c_char,
    /// Gets the events.
    pub callback: nsw_event_fn,
    /// Passed to `callback`. It must stay valid until `release`.
    pub user_data: *mut c_void,
    /// Runs on the subscription's thread after its last callback, if `nsw_subscribe` succeeded.
    pub release: nsw_release_fn,
    /// Subscribers, already registered, that must confirm a tenant before this one hears of it.
    /// This one lets go before they do.
    pub after: *const *const c_char,
    /// How many there are.
    pub after_len: usize,
    /// The `nsw_event_kind`s to deliver; the others are confirmed for you. Default: these four.
    pub event_mask: u32,
    /// How many tenants may have a delivery out at once. Default: 16.
    pub concurrency: u32,
    /// When an unanswered delivery is reported stuck and frees its slot. Default: 30 seconds.
    pub stuck_after_ms: u32,
    /// The first wait before a retry. Default: 50 ms, or `retry_max_ms` if that is less.
    pub retry_min_ms: u32,
    /// The longest wait before a retry. Default: 30 seconds, or `retry_min_ms` if that is more.
    pub retry_max_ms: u32,
    /// Leave at 0.
    pub reserved: u32,
}

const FIRST_SIZE: usize = offset_of!(nsw_subscribe_options, reserved) + size_of::<u32>();

/// # Safety
/// `given` is valid as its documentation says.
unsafe fn settings(given: &nsw_subscribe_options) -> Call<SubscribeOptions> {
    // SAFETY: the caller's promise.
    let (name, after) = unsafe {
        (
            borrow_str(given.name, "name")?,
            copy_strs(given.after, given.after_len, "after")?,
        )
    };
    let mut options = SubscribeOptions {
        after,
        ..SubscribeOptions::new(name)
    };
    if given.reserved != 0 {
        return Err(invalid("options.reserved must be 0"));
    }
    if EVENT_KINDS
        .iter()
        .fold(given.event_mask, |rest, (bit, _)| rest & !bit)
        != 0
    {
        return Err(invalid(format!(
            "event_mask is {:#x}: use only NSW_EVENT_ bits",
            given.event_mask
        )));
    }
    if given.event_mask != 0 {
        options.kinds = EVENT_KINDS
            .iter()
            .filter(|(bit, _)| given.event_mask & bit != 0)
            .map(|(_, kind)| *kind)
            .collect();
    }
    if given.concurrency != 0 {
        options.concurrency = given.concurrency as usize;
    }
    set_duration(&mut options.stuck_after, given.stuck_after_ms);
    set_duration(&mut options.retry_min, given.retry_min_ms);
    set_duration(&mut options.retry_max, given.retry_max_ms);
    match (given.retry_min_ms, given.retry_max_ms) {
        (0, _) => options.retry_min = options.retry_min.min(options.retry_max),
        (_, 0) => options.retry_max = options.retry_min.max(options.retry_max),
        _ => {}
    }
    Ok(options)
}

fn outcome(code: nsw_outcome, message: impl FnOnce() -> String) -> Option<Outcome> {
    match code {
        NSW_OUTCOME_DONE => Some(Outcome::Done),
        NSW_OUTCOME_RETRY => Some(Outcome::Retry(message())),
        NSW_OUTCOME_FINAL => Some(Outcome::Final(message())),
        _ => None,
    }
}

/// # Safety
/// `given` is valid as its documentation says.
unsafe fn subscribe(manager_handle: u64, given: &nsw_subscribe_options) -> Call<(u64, Adoption)> {
    // SAFETY: the caller's promise.
    let options = unsafe { settings(given) }?;
    let callback = given
        .callback
        .ok_or_else(|| invalid("callback must not be null"))?;
    let manager = handles::manager(manager_handle)?;
    let shared = Arc::clone(&manager.shared);
    let (mut user_data, adoption) = UserData::new(given.user_data, given.release);
    let subscription = manager.subscribe(options, move |delivery: Delivery| {
        let Some(pointer) = user_data.get() else {
            return;
        };
        let (id, event) = delivery.into_parts();
        // SAFETY: the host gave us this function for this pointer, which is not released yet.
        let code = unsafe { callback(pointer, &object::event(&event, id)) };
        if code != NSW_OUTCOME_PENDING {
            let unknown = || {
                Outcome::Retry(format!(
                    "the callback returned {code}, which is no NSW_OUTCOME_ value"
                ))
            };
            let _ = shared.complete(
                id,
                outcome(code, || "the callback failed".to_owned()).unwrap_or_else(unknown),
            );
        }
    })?;
    Ok((
        handles::add_subscription(manager_handle, subscription)?,
        adoption,
    ))
}

/// Registers a callback, and tells it of every tenant that is there. Delivery is at least once, with
/// at most one out for each tenant. No callback runs before `subscription` has been written.
/// A manager takes at most 256 subscribers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_subscribe(
    manager: u64,
    options: *const nsw_subscribe_options,
    subscription: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let out = output(subscription, "subscription")?;
            let (handle, adoption) = subscribe(manager, &read_sized(options, FIRST_SIZE)?)?;
            out.write(handle);
            adoption.confirm();
            Ok(())
        })
    }
}

/// Ends a subscription. It never waits, so one last callback may still be starting or running:
/// `release` says when that is over, and `nsw_join` waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_unsubscribe(subscription: u64, err: *mut nsw_error) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            handles::take_subscription(subscription)?.unsubscribe();
            Ok(())
        })
    }
}

/// Answers the event whose DELIVERY this is. `message` says why it failed, and may be null.
/// It may be called inside the callback too, which should then return `NSW_OUTCOME_PENDING`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_complete(
    manager: u64,
    delivery: u64,
    result: nsw_outcome,
    message: *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            // Refusing a garbled message would leave the delivery out for ever.
            let message = || {
                String::from_utf8_lossy(optional_bytes(message).unwrap_or(b"the subscriber failed"))
                    .into_owned()
            };
            let outcome = outcome(result, message).ok_or_else(|| {
                invalid(format!(
                    "result is {result}: use NSW_OUTCOME_DONE, _RETRY or _FINAL"
                ))
            })?;
            Ok(handles::manager(manager)?
                .shared
                .complete(delivery, outcome)?)
        })
    }
}

/// Writes 0 to `is_wanted` once the tenant of an add or a resync has left, or the delivery is no
/// longer out, and otherwise 1. Long work should ask now and then, and on 0 stop and answer: the
/// removal, and the next tenant of that name, wait for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_is_wanted(
    manager: u64,
    delivery: u64,
    is_wanted: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            output(is_wanted, "is_wanted")?.write(
                handles::manager(manager)?
                    .shared
                    .is_wanted(delivery)?
                    .into(),
            );
            Ok(())
        })
    }
}
