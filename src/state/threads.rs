//! Starts our threads, and lets others wait for them without owning them.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{
        ThreadId, {self},
    },
    time::Duration,
};

use super::signals;
use crate::base::error::{Error, ErrorKind, Result};

/// Our locks guard state that is either still whole after a panic or marked as faulty.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The threads of a manager, or the one of a subscription.
#[derive(Default)]
pub(crate) struct Threads {
    live: Mutex<Vec<ThreadId>>,
    ended: Condvar,
}

impl Threads {
    pub fn includes_current(&self) -> bool {
        lock(&self.live).contains(&thread::current().id())
    }

    pub fn have_ended(&self) -> bool {
        lock(&self.live).is_empty()
    }

    pub fn join(&self, timeout: Duration) -> Result<()> {
        if self.includes_current() {
            let message = "a callback cannot wait for its own end: join from another thread";
            return Err(Error::new(ErrorKind::WouldDeadlock, message));
        }
        let waited = self
            .ended
            .wait_timeout_while(lock(&self.live), timeout, |live| !live.is_empty());
        if waited.unwrap_or_else(PoisonError::into_inner).0.is_empty() {
            return Ok(());
        }
        let message = format!(
            "still running after {timeout:?}: close or unsubscribe first, and let callbacks return"
        );
        Err(Error::new(ErrorKind::Timeout, message))
    }
}

struct Membership(Vec<Arc<Threads>>);

impl Drop for Membership {
    fn drop(&mut self) {
        let id = thread::current().id();
        // The widest group last, so that whoever has joined it finds the others ended too.
        for group in self.0.iter().rev() {
            lock(&group.live).retain(|live| *live != id);
            group.ended.notify_all();
        }
    }
}

/// Runs `work` on a new thread, which belongs to `groups`, the widest first, until `work` and all
/// it owns are gone.
pub(crate) fn spawn(
    name: &str,
    groups: &[&Arc<Threads>],
    work: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let membership: Vec<_> = groups.iter().copied().cloned().collect();
    let (registered, wait) = crossbeam_channel::bounded::<()>(0);
    let thread = thread::Builder::new().name(name.to_owned()).spawn(move || {
        signals::block_sigpipe();
        let _membership = Membership(membership);
        // Returns when the sender is dropped, so this thread is never absent from a group it runs
        // in.
        let _ = wait.recv();
        work();
    });
    let thread = thread.map_err(|error| {
        Error::new(
            ErrorKind::Limit,
            format!("cannot start a thread: {error}; raise the process's limits"),
        )
    })?;
    groups
        .iter()
        .for_each(|group| lock(&group.live).push(thread.thread().id()));
    drop(registered);
    Ok(())
}
