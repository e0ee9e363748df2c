//! Admitting calls, and the rules between tenants, from C.

use std::ffi::c_char;

use super::{boundary::*, codes::*, handles, object, reading::give};
use crate::{
    admission::{decision::CallRequest, refusal::Refusal, sources::DirectCall},
    manager::Manager,
};

/// What `nsw_admit_call` says of a call. It is the caller's own.
#[repr(C)]
pub struct nsw_verdict {
    /// For `nsw_finish_call`. It is 0 if the call is refused, or there is nothing to count.
    pub call: u64,
    /// 0 if the call is admitted. Otherwise the HTTP status to answer with.
    pub status: u32,
    /// If not 0, the answer's `Retry-After`.
    pub retry_after_seconds: u32,
    /// The answer's body or, if the call is admitted, the caller's name, which is empty if it did
    /// not have to prove it. UTF-8, ended by a NUL.
    pub text: [c_char; 512],
}

impl nsw_verdict {
    pub(super) fn of(refusal: Option<&Refusal>) -> Self {
        let mut verdict = Self {
            call: 0,
            status: 0,
            retry_after_seconds: 0,
            text: [0; 512],
        };
        if let Some(refusal) = refusal {
            (verdict.status, verdict.retry_after_seconds) =
                (refusal.status.into(), refusal.retry_after_seconds);
            write_text(&mut verdict.text, &refusal.message);
        }
        verdict
    }
}

/// Decides whether a call may reach its function, by the tenant's suspension and plan and the
/// chart's `callers`. `token` is the header X-Fission-Tenant-Token, or null. `is_public` is not 0
/// if the call came by a trigger that is marked public. It waits only for the review of a token
/// that it has no verdict on. After `NSW_ERR_TIMEOUT` that review goes on, so a host that must not
/// block can pass 0 and ask again. After any other error, answer 503. With the chart's
/// `limits.store` it also waits for that, for 250 ms at most and whatever the timeout. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_admit_call(
    manager: u64,
    tenant: *const c_char,
    function: *const c_char,
    token: *const c_char,
    is_public: u32,
    timeout_ms: u32,
    verdict: *mut nsw_verdict,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let verdict = output(verdict, "verdict")?;
            let request = CallRequest {
                tenant: borrow_str(tenant, "tenant")?,
                function: borrow_str(function, "function")?,
                // A stranger chose these bytes, so wrong ones are no error of the host's.
                token: optional_str(token, "token").unwrap_or_default(),
                is_public: is_public != 0,
                direct: None,
            };
            verdict.write(admit(manager, request, timeout_ms)?);
            Ok(())
        })
    }
}

/// As `nsw_admit_call`, for a call to /fission-function/ that has no signature. `source` is the IP
/// address of the connection's peer, and `default_pod_namespace` is FISSION_FUNCTION_NAMESPACE, or
/// null. It never waits. The status is also `NSW_ERR_TIMEOUT` while the source may be a pod whose
/// address has not been reported: ask again, and after some seconds set `has_waited`. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_admit_direct_call(
    manager: u64,
    tenant: *const c_char,
    function: *const c_char,
    token: *const c_char,
    source: *const c_char,
    default_pod_namespace: *const c_char,
    has_waited: u32,
    verdict: *mut nsw_verdict,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let verdict = output(verdict, "verdict")?;
            let request = CallRequest {
                tenant: borrow_str(tenant, "tenant")?,
                function: borrow_str(function, "function")?,
                token: optional_str(token, "token").unwrap_or_default(),
                is_public: false,
                direct: Some(DirectCall {
                    address: borrow_str(source, "source")?.parse().ok(),
                    default_pod_namespace: optional_str(
                        default_pod_namespace,
                        "default_pod_namespace",
                    )?,
                    has_waited: has_waited != 0,
                }),
            };
            verdict.write(admit(manager, request, 0)?);
            Ok(())
        })
    }
}

fn admit(manager: u64, request: CallRequest<'_>, timeout_ms: u32) -> Call<nsw_verdict> {
    let mut answer = nsw_verdict::of(None);
    match handles::manager(manager)?.admit(request, timeout(timeout_ms))? {
        Ok(call) => {
            let name = call.caller().unwrap_or_default();
            // A part of one caller's name could be another's.
            if name.len() >= answer.text.len() || name.contains('\0') {
                return Err(invalid("the caller's name does not fit a verdict"));
            }
            write_text(&mut answer.text, name);
            if call.needs_finish() {
                answer.call = handles::add_call(manager, call)?;
            }
        }
        Err(refusal) => answer = nsw_verdict::of(Some(&refusal)),
    }
    Ok(answer)
}

fn write_text(zeroed: &mut [c_char], text: &str) {
    let length = text.floor_char_boundary(zeroed.len() - 1);
    for (to, byte) in zeroed.iter_mut().zip(text[..length].bytes()) {
        *to = byte as c_char;
    }
}

/// Ends an admitted call, with the response's HTTP status and the sizes of both bodies. Call it
/// exactly once for each, however it ended. It does nothing if `call` is 0. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_finish_call(
    call: u64,
    http_status: u32,
    bytes_in: u64,
    bytes_out: u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            if call != 0 {
                handles::take_call(call)?.finish(http_status, bytes_in, bytes_out);
            }
            Ok(())
        })
    }
}

/// Takes the place of `nsw_finish_call` for an admitted call that the host then refuses, as when the
/// tenant's quota admits no pod for it. It counts as a refusal, and is not billed. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_refuse_call(
    call: u64,
    http_status: u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            if call != 0 {
                handles::take_call(call)?.refuse(http_status.clamp(400, 599) as u16);
            }
            Ok(())
        })
    }
}

/// For a trigger role, before each call to the router. `path` is as it goes on the wire. Gives a
/// result with TOKEN and FOLLOWS_REDIRECTS. A path that could lead to another function is
/// `NSW_ERR_REFUSED`. While this process has no token yet, the status is `NSW_ERR_TIMEOUT`.
/// Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_prepare_trigger_call(
    manager: u64,
    path: *const c_char,
    timeout_ms: u32,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let path = borrow_str(path, "path")?;
            give(manager, result, |manager: &Manager| {
                let call = manager.prepare_trigger_call(path, timeout(timeout_ms))?;
                Ok(object::trigger_call(&call))
            })
        })
    }
}

/// Judges a Fission object by the rules between tenants, given its kind, such as "HTTPTrigger", and
/// its JSON. Gives a result with VIOLATIONS and REFUSED. The rules bind only tenants that have or
/// had the label. When they change, every tenant is resynced. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_check_object(
    manager: u64,
    kind: *const c_char,
    json: *const c_char,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let (kind, json) = (borrow_str(kind, "kind")?, borrow_str(json, "json")?);
            give(manager, result, |manager: &Manager| {
                Ok(object::object_check(&manager.check_object(kind, json)?))
            })
        })
    }
}

/// Adds to this process's announcement that its host has put something in place, such as "calls".
/// `nswatch doctor` reports a role that lacks what the chart has turned on. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_announce_feature(
    manager: u64,
    name: *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            Ok(handles::manager(manager)?.announce_feature(borrow_str(name, "name")?)?)
        })
    }
}
