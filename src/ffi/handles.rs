//! The handle table: the library's only global state.
//!
//! A handle is a kind in its top byte and a serial number below, so one that is not in the table
//! can still be told apart as ended or invented. Calls and results have locks of their own, and a
//! manager is found without one, so that a call waits for no subscriber.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use arc_swap::ArcSwap;
use once_cell::sync::Lazy;

use super::{
    boundary::{Call, Fault},
    codes::{NSW_ERR_CLOSED, NSW_ERR_INVALID_HANDLE},
    object::nsw_object,
};
use crate::{
    manager::{Manager, calls, subscription::Subscription},
    state::threads::{Threads, lock},
};

const KIND_SHIFT: u32 = 56;

#[derive(Clone)]
struct HandleMap<T> {
    what: &'static str,
    first: u64,
    next: u64,
    items: BTreeMap<u64, T>,
}

impl<T> HandleMap<T> {
    const fn new(what: &'static str, kind: u8) -> Self {
        let first = ((kind as u64) << KIND_SHIFT) + 1;
        Self {
            what,
            first,
            next: first,
            items: BTreeMap::new(),
        }
    }

    fn issue(&mut self, item: T) -> u64 {
        self.items.insert(self.next, item);
        self.next += 1;
        self.next - 1
    }

    fn has_issued(&self, handle: u64) -> bool {
        (self.first..self.next).contains(&handle)
    }

    fn missing(&self, handle: u64) -> Fault {
        match self.has_issued(handle) {
            true => Fault {
                status: NSW_ERR_CLOSED,
                message: format!("the {} is closed", self.what),
            },
            false => not_a(self.what, handle),
        }
    }

    fn get(&self, handle: u64) -> Call<&T> {
        self.items.get(&handle).ok_or_else(|| self.missing(handle))
    }

    fn take(&mut self, handle: u64) -> Call<T> {
        self.items
            .remove(&handle)
            .ok_or_else(|| self.missing(handle))
    }
}

fn not_a(what: &str, handle: u64) -> Fault {
    Fault {
        status: NSW_ERR_INVALID_HANDLE,
        message: format!("{handle:#x} is not the handle of a {what}"),
    }
}

/// Changed only under the lock of [`table`].
static MANAGERS: Lazy<ArcSwap<HandleMap<Arc<Manager>>>> =
    Lazy::new(|| ArcSwap::from_pointee(HandleMap::new("manager", b'M')));
/// The admitted calls that are not finished, each with its manager's handle.
static CALLS: Mutex<HandleMap<(u64, calls::Call)>> = Mutex::new(HandleMap::new("call", b'C'));
static RESULTS: Mutex<HandleMap<Arc<nsw_object>>> = Mutex::new(HandleMap::new("result", b'R'));

struct Table {
    /// Each with its manager's handle.
    subscriptions: HandleMap<(u64, Subscription)>,
    /// Closed managers and subscriptions whose threads may still run.
    ending: BTreeMap<u64, Arc<Threads>>,
}

impl Table {
    fn change_managers<T>(&mut self, change: impl FnOnce(&mut HandleMap<Arc<Manager>>) -> T) -> T {
        let mut managers = HandleMap::clone(&MANAGERS.load());
        let result = change(&mut managers);
        MANAGERS.store(Arc::new(managers));
        result
    }

    fn end(&mut self, handle: u64, threads: &Arc<Threads>) {
        self.ending.retain(|_, threads| !threads.have_ended());
        self.ending.insert(handle, threads.clone());
    }
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table {
        subscriptions: HandleMap::new("subscription", b'S'),
        ending: BTreeMap::new(),
    });
    lock(&TABLE)
}

pub(super) fn add_manager(manager: Manager) -> u64 {
    table().change_managers(|managers| managers.issue(Arc::new(manager)))
}

pub(super) fn manager(handle: u64) -> Call<Arc<Manager>> {
    MANAGERS.load().get(handle).cloned()
}

/// Takes the handles of its subscriptions and calls with it.
pub(super) fn take_manager(handle: u64) -> Call<Arc<Manager>> {
    let mut table = table();
    let manager = table.change_managers(|managers| managers.take(handle))?;
    table.end(handle, &manager.shared.threads);
    lock(&CALLS).items.retain(|_, (owner, _)| *owner != handle);
    let owned: Vec<_> = table
        .subscriptions
        .items
        .extract_if(.., |_, (owner, _)| *owner == handle)
        .collect();
    for (handle, (_, subscription)) in owned {
        table.end(handle, &subscription.thread);
    }
    Ok(manager)
}

pub(super) fn add_subscription(manager: u64, subscription: Subscription) -> Call<u64> {
    let mut table = table();
    // It may have been closed since the caller looked.
    MANAGERS.load().get(manager)?;
    Ok(table.subscriptions.issue((manager, subscription)))
}

pub(super) fn take_subscription(handle: u64) -> Call<Subscription> {
    let mut table = table();
    let (_, subscription) = table.subscriptions.take(handle)?;
    table.end(handle, &subscription.thread);
    Ok(subscription)
}

pub(super) fn add_call(manager: u64, call: calls::Call) -> Call<u64> {
    let mut calls = lock(&CALLS);
    MANAGERS.load().get(manager)?;
    Ok(calls.issue((manager, call)))
}

pub(super) fn take_call(handle: u64) -> Call<calls::Call> {
    lock(&CALLS).take(handle).map(|(_, call)| call)
}

/// The threads behind a manager or a subscription; `None` if they ended some time ago.
pub(super) fn threads(handle: u64) -> Call<Option<Arc<Threads>>> {
    let table = table();
    let managers = MANAGERS.load();
    if !managers.has_issued(handle) && !table.subscriptions.has_issued(handle) {
        return Err(not_a("manager or subscription", handle));
    }
    let manager = managers
        .items
        .get(&handle)
        .map(|manager| &manager.shared.threads);
    let subscription = table
        .subscriptions
        .items
        .get(&handle)
        .map(|(_, subscription)| &subscription.thread);
    Ok(manager
        .or(subscription)
        .or(table.ending.get(&handle))
        .cloned())
}

pub(super) fn add_result(object: nsw_object) -> u64 {
    lock(&RESULTS).issue(Arc::new(object))
}

pub(super) fn result(handle: u64) -> Call<Arc<nsw_object>> {
    lock(&RESULTS).get(handle).cloned()
}

pub(super) fn take_result(handle: u64) -> Call<Arc<nsw_object>> {
    lock(&RESULTS).take(handle)
}
