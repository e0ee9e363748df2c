//! A customer's own requests, and its tokens and hosts, from C.

use std::ffi::c_char;

use super::{boundary::*, calls::nsw_verdict, codes::*, handles};

/// Decides whether a token is that of a tenant's customer. There is no call to finish. It never
/// waits: on `NSW_ERR_TIMEOUT`, ask again. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_admit_customer(
    manager: u64,
    tenant: *const c_char,
    token: *const c_char,
    verdict: *mut nsw_verdict,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let (verdict, tenant) = (output(verdict, "verdict")?, borrow_str(tenant, "tenant")?);
            let token = optional_str(token, "token")
                .unwrap_or_default()
                .unwrap_or_default();
            let refusal = handles::manager(manager)?
                .admit_customer(tenant, token)?
                .err();
            verdict.write(nsw_verdict::of(refusal.as_ref()));
            Ok(())
        })
    }
}

/// Sets `is_ours` to 1 if a bearer token is meant for us, and so must not reach a function, and
/// otherwise to 0. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_is_our_token(
    manager: u64,
    token: *const c_char,
    is_ours: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let token = String::from_utf8_lossy(optional_bytes(token).unwrap_or_default());
            output(is_ours, "is_ours")?
                .write(handles::manager(manager)?.is_our_token(&token).into());
            Ok(())
        })
    }
}

/// Sets `may` to 0 if a call's header Host is granted to another tenant than this namespace, and
/// otherwise to 1. It goes by the last `nsw_judge_routes`. Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_may_serve_host(
    manager: u64,
    name: *const c_char,
    host: *const c_char,
    may: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let (name, host) = (
                borrow_str(name, "name")?,
                optional_bytes(host).unwrap_or_default(),
            );
            let answer =
                handles::manager(manager)?.may_serve_host(name, &String::from_utf8_lossy(host));
            output(may, "may")?.write(answer.into());
            Ok(())
        })
    }
}
