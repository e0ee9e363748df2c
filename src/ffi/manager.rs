//! Opening, changing and closing a manager.

use std::ffi::{CStr, c_char};

use super::{
    boundary::*,
    codes::*,
    handles,
    options::{
        nsw_options, {self},
    },
};
use crate::{manager::Manager, state::shared::Condition};

const VERSION: &CStr =
    match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(version) => version,
        Err(_) => c"",
    };

/// Gives the library's version, such as "0.1.0". The text lives for ever.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_version(
    version: *mut *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            output(version, "version")?.write(VERSION.as_ptr());
            Ok(())
        })
    }
}

/// Checks the options, reads the cluster's configuration and starts to watch. It does not wait for
/// the cluster: static tenants are served at once, and `nsw_get_status` says how it goes.
/// `options` may be null, for the defaults. End the manager with `nsw_close`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_open(
    options: *const nsw_options,
    manager: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let handle = output(manager, "manager")?;
            let (options, adoption) = options::read(options)?;
            handle.write(handles::add_manager(Manager::open(options)?));
            adoption.confirm();
            Ok(())
        })
    }
}

/// Stops the watch and ends every subscription. It never waits, so a callback may still be running:
/// each `release` says when its callbacks are over, and `nsw_join` waits for all of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_close(manager: u64, err: *mut nsw_error) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            handles::take_manager(manager)?.close();
            Ok(())
        })
    }
}

/// Waits until a subscription's `release` has returned or, for a manager, all of its `release`
/// functions. It is the one call that takes a closed handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_join(
    manager_or_subscription: u64,
    timeout_ms: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let threads = handles::threads(manager_or_subscription)?;
            Ok(threads.map_or(Ok(()), |threads| threads.join(timeout(timeout_ms)))?)
        })
    }
}

/// Adds `names_len` static tenants, with the source env. If a name is invalid, it adds none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_bootstrap(
    manager: u64,
    names: *const *const c_char,
    names_len: usize,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?.bootstrap(&copy_strs(names, names_len, "names")?)?)
        })
    }
}

/// Gives a tenant the source manual. It is idempotent, and does not wait for subscribers.
/// `is_new` may be null; otherwise it gets 1 if there was no such tenant, and 0 if there was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_add(
    manager: u64,
    name: *const c_char,
    is_new: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let added = handles::manager(manager)?.add(borrow_str(name, "name")?)?;
            if !is_new.is_null() {
                is_new.write(added.into());
            }
            Ok(())
        })
    }
}

/// Takes the source manual from a tenant, or ends a retained one. An unknown name is no error.
/// A tenant held only by its label or by env is `NSW_ERR_CONFLICT`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_remove(
    manager: u64,
    name: *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?.remove(borrow_str(name, "name")?)?)
        })
    }
}

/// Tells subscribers of a tenant again, and retries at once what has failed. With a null `name` it
/// does so for all, and lists the cluster anew.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_resync(
    manager: u64,
    name: *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let manager = handles::manager(manager)?;
            Ok(optional_str(name, "name")?
                .map_or_else(|| manager.resync_all(), |name| manager.resync(name))?)
        })
    }
}

/// Waits for a condition. On `NSW_ERR_TIMEOUT` the message says what is in the way.
/// `name` is null, or with `NSW_WAIT_SETTLED` the one tenant to wait for.
/// A callback may wait for sync or health, but not for deliveries to settle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_wait(
    manager: u64,
    condition: nsw_condition,
    name: *const c_char,
    timeout_ms: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let condition = match (condition, optional_str(name, "name")?) {
                (NSW_WAIT_SYNCED, None) => Condition::Synced,
                (NSW_WAIT_HEALTHY, None) => Condition::Healthy,
                (NSW_WAIT_SETTLED, None) => Condition::Settled,
                (NSW_WAIT_SETTLED, Some(name)) => Condition::TenantSettled(name.to_owned()),
                (NSW_WAIT_SYNCED | NSW_WAIT_HEALTHY, Some(_)) => {
                    return Err(invalid("only NSW_WAIT_SETTLED takes a name"));
                }
                (other, _) => {
                    return Err(invalid(format!(
                        "condition is {other}, which is no NSW_WAIT_ value"
                    )));
                }
            };
            Ok(handles::manager(manager)?.wait(&condition, timeout(timeout_ms))?)
        })
    }
}

/// Gives a labelled namespace its ServiceAccounts and RoleBindings, and returns once they are there.
/// It is idempotent, and leaves a static namespace to Fission's chart. It waits an hour at most.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_ensure_namespace_sa(
    manager: u64,
    name: *const c_char,
    timeout_ms: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?
                .ensure_namespace_sa(borrow_str(name, "name")?, timeout(timeout_ms))?)
        })
    }
}

/// Feeds one observation to a manager opened on `NSW_CLUSTER_INJECTED`, for tests. It is JSON, with
/// namespaces as the Kubernetes API writes them:
///   {"type":"LIST","items":[...]}       these are all the namespaces; now synced and healthy
///   {"type":"MODIFIED","object":{...}}  one is now so, labelled or not; "ADDED" is the same
///   {"type":"DELETED","object":{...}}   it no longer exists
///   {"type":"GRANTED","object":{...}}   `wait_for_role` has its rights in it
///   {"type":"OUTAGE","message":"..."}   unhealthy until the next LIST
///   {"type":"SETTINGS","settings":{...}}  the chart's settings.json, or a part of it
///   {"type":"PANIC"}                    the core stops, as after an internal error
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_inject(
    manager: u64,
    observation: *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?.inject(borrow_str(observation, "observation")?)?)
        })
    }
}
