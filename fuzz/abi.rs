//! Any sequence of C calls, from the host or from a callback, gives status codes and no panic,
//! and each subscriber is released exactly once, after its last callback.
#![no_main]

use std::{
    ffi::{CStr, CString, c_void},
    ptr::{null, null_mut},
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
};

use libfuzzer_sys::{
    arbitrary::{self, Arbitrary},
    fuzz_target,
};
use nswatch::internals::ffi::*;

const NAMES: [&CStr; 5] = [c"a", c"b", c"c", c"", c"\xff"];

/// Picks among the handles issued so far, of any kind and state, or invents one.
#[derive(Arbitrary, Clone, Copy, Debug)]
struct Pick(u8);

#[derive(Arbitrary, Clone, Debug)]
enum Call {
    Open {
        removal: u8,
        gated: bool,
    },
    Close(Pick),
    Join(Pick),
    Subscribe {
        manager: Pick,
        name: u8,
        after: Option<u8>,
        mask: u8,
        outcome: u8,
        inside: Option<Box<Call>>,
    },
    Unsubscribe(Pick),
    Complete(Pick, u8, u8),
    Add(Pick, u8),
    Remove(Pick, u8),
    Resync(Pick, Option<u8>),
    Wait(Pick, u8),
    Inject {
        manager: Pick,
        kind: u8,
        name: u8,
        uid: bool,
        labelled: bool,
    },
    InjectBytes(Pick, CString),
    Ask(Pick, u8),
    Read(Pick, u8, u8),
    Free(Pick),
}

struct Subscriber {
    outcome: u32,
    inside: Mutex<Option<Box<Call>>>,
    releases: AtomicU32,
    host: *const Host,
}

#[derive(Default)]
struct Host {
    handles: Mutex<Vec<u64>>,
    /// Each with whether its `nsw_subscribe` succeeded.
    subscribers: Mutex<Vec<(*mut Subscriber, bool)>>,
    /// An object is a borrowed pointer, so freeing it during a read would be our own bug.
    reading: Mutex<()>,
}

unsafe extern "C" fn on_event(user_data: *mut c_void, _: *const nsw_object) -> u32 {
    let subscriber = unsafe { &*user_data.cast::<Subscriber>() };
    assert_eq!(subscriber.releases.load(SeqCst), 0);
    let inside = subscriber.inside.lock().unwrap().take();
    inside
        .into_iter()
        .for_each(|call| unsafe { (*subscriber.host).make(*call) });
    subscriber.outcome
}

unsafe extern "C" fn on_release(user_data: *mut c_void) {
    unsafe { &*user_data.cast::<Subscriber>() }
        .releases
        .fetch_add(1, SeqCst);
}

fn name(index: u8) -> &'static CStr {
    NAMES[usize::from(index) % NAMES.len()]
}

impl Host {
    fn pick(&self, Pick(index): Pick) -> u64 {
        let handles = self.handles.lock().unwrap();
        if index > 250 || handles.is_empty() {
            index.into()
        } else {
            handles[usize::from(index) % handles.len()]
        }
    }

    unsafe fn make(&self, call: Call) {
        let (mut issued, err) = (0, null_mut());
        let status = unsafe {
            match call {
                Call::Open { removal, gated } => {
                    let options = nsw_options {
                        size: size_of::<nsw_options>(),
                        cluster: NSW_CLUSTER_INJECTED,
                        removal: u32::from(removal % 4),
                        wait_for_role: if gated { c"router".as_ptr() } else { null() },
                        ..std::mem::zeroed()
                    };
                    nsw_open(&options, &mut issued, err)
                }
                Call::Subscribe {
                    manager,
                    name: own,
                    after,
                    mask,
                    outcome,
                    inside,
                } => {
                    let (outcome, inside) = (u32::from(outcome % 5), Mutex::new(inside));
                    let subscriber = Box::into_raw(Box::new(Subscriber {
                        outcome,
                        inside,
                        releases: 0.into(),
                        host: self,
                    }));
                    let after: Vec<_> = after
                        .map(|first| name(first).as_ptr())
                        .into_iter()
                        .collect();
                    let options = nsw_subscribe_options {
                        size: size_of::<nsw_subscribe_options>(),
                        name: name(own).as_ptr(),
                        callback: Some(on_event),
                        user_data: subscriber.cast(),
                        release: Some(on_release),
                        after: after.as_ptr(),
                        after_len: after.len(),
                        event_mask: u32::from(mask % 17),
                        retry_max_ms: 1,
                        ..std::mem::zeroed()
                    };
                    let status = nsw_subscribe(self.pick(manager), &options, &mut issued, err);
                    self.subscribers
                        .lock()
                        .unwrap()
                        .push((subscriber, status == NSW_OK));
                    status
                }
                Call::Close(handle) => nsw_close(self.pick(handle), err),
                Call::Join(handle) => nsw_join(self.pick(handle), 0, err),
                Call::Unsubscribe(handle) => nsw_unsubscribe(self.pick(handle), err),
                Call::Complete(handle, id, outcome) => nsw_complete(
                    self.pick(handle),
                    id.into(),
                    u32::from(outcome % 5),
                    null(),
                    err,
                ),
                Call::Add(handle, tenant) => {
                    nsw_add(self.pick(handle), name(tenant).as_ptr(), null_mut(), err)
                }
                Call::Remove(handle, tenant) => {
                    nsw_remove(self.pick(handle), name(tenant).as_ptr(), err)
                }
                Call::Resync(handle, tenant) => nsw_resync(
                    self.pick(handle),
                    tenant.map_or(null(), |one| name(one).as_ptr()),
                    err,
                ),
                Call::Wait(handle, condition) => {
                    nsw_wait(self.pick(handle), u32::from(condition % 5), null(), 1, err)
                }
                Call::Inject {
                    manager,
                    kind,
                    name: tenant,
                    uid,
                    labelled,
                } => {
                    let labels = serde_json::json!({"fission.io/managed": labelled.to_string()});
                    let object = serde_json::json!({"metadata": {"name": name(tenant).to_string_lossy(), "uid": uid.to_string(), "labels": labels}});
                    let kind =
                        ["LIST", "MODIFIED", "DELETED", "GRANTED", "OUTAGE"][usize::from(kind % 5)];
                    let json = serde_json::json!({"type": kind, "object": object, "items": [object], "message": "away"});
                    nsw_inject(
                        self.pick(manager),
                        CString::new(json.to_string()).unwrap().as_ptr(),
                        err,
                    )
                }
                Call::InjectBytes(handle, bytes) => {
                    nsw_inject(self.pick(handle), bytes.as_ptr(), err)
                }
                Call::Ask(handle, what) => match what % 4 {
                    0 => nsw_snapshot(self.pick(handle), &mut issued, err),
                    1 => nsw_records(self.pick(handle), null(), &mut issued, err),
                    2 => nsw_get_status(self.pick(handle), &mut issued, err),
                    _ => nsw_changes(self.pick(handle), u64::from(what / 4), 0, &mut issued, err),
                },
                Call::Read(handle, field, index) => {
                    let _reading = self.reading.lock();
                    let (mut object, mut text) = (null(), c"".as_ptr());
                    let status = nsw_result_object(self.pick(handle), &mut object, err);
                    nsw_get_text_at(
                        object,
                        u32::from(field % 40),
                        usize::from(index % 4),
                        &mut text,
                        err,
                    );
                    nsw_get_object_at(
                        object,
                        u32::from(field % 40),
                        usize::from(index % 4),
                        &mut object,
                        err,
                    );
                    nsw_get_text(object, u32::from(index / 4), &mut text, err);
                    assert!(CStr::from_ptr(text).to_str().is_ok());
                    status
                }
                Call::Free(handle) => {
                    let _reading = self.reading.lock();
                    nsw_result_free(self.pick(handle), err)
                }
            }
        };
        assert_ne!(status, NSW_ERR_PANIC);
        assert!(status == NSW_OK || issued == 0);
        self.handles
            .lock()
            .unwrap()
            .extend((issued != 0).then_some(issued));
    }
}

fuzz_target!(|calls: Vec<Call>| unsafe {
    let host = Host::default();
    host.make(Call::Open {
        removal: 1,
        gated: false,
    });
    calls.into_iter().take(64).for_each(|call| host.make(call));
    // A callback may still issue handles, until its manager has been joined.
    while let handles @ [_, ..] = &*{ std::mem::take(&mut *host.handles.lock().unwrap()) } {
        handles
            .iter()
            .for_each(|handle| _ = nsw_close(*handle, null_mut()));
        handles
            .iter()
            .for_each(|handle| assert_ne!(nsw_join(*handle, 20_000, null_mut()), NSW_ERR_TIMEOUT));
        let _reading = host.reading.lock();
        handles
            .iter()
            .for_each(|handle| _ = nsw_result_free(*handle, null_mut()));
    }
    for (subscriber, subscribed) in host.subscribers.into_inner().unwrap() {
        assert_eq!(
            Box::from_raw(subscriber).releases.into_inner(),
            u32::from(subscribed)
        );
    }
});
