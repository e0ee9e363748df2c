//! The owners of routes, from C.

use std::ffi::c_char;

use super::{boundary::*, codes::*, object::nsw_object, reading::give};
use crate::manager::Manager;

/// For a router, from one thread at a time: which HTTPTriggers may have their routes. `news` is a
/// JSON object of what has changed since the last call, and each key may be left out:
///   removed        the "namespace" and "name" of each trigger that has gone
///   triggers       each new or changed "object", and whether it "works", having its functions
///   record         the text of the stored record of owners, which is empty if there is none
///   features       Fission's file config.yaml as it is, with every call
///   decide         true once the router has told of all its first triggers
///   complete       true with the first decision, if no tenant's triggers are still to come
///   canStore       true if the router could store the record now
///   followSources  true if it will use `nsw_admit_direct_call`
/// Gives a result whose VALUE is a JSON object:
///   verdicts       for each trigger whose verdict has changed, its "namespace" and "name", a
///                  "reason" if it is refused, and "onlyIngress" if its route is still served
///   recordIn       the "namespace", "name" and "key" of the ConfigMap to follow, if there is one
///   record         the text to store there, unless the ConfigMap has changed meanwhile
/// Since 0.3.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_judge_routes(
    manager: u64,
    news: *const c_char,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let news = borrow_str(news, "news")?;
            give(manager, result, |manager: &Manager| {
                Ok(nsw_object::new().text(NSW_FIELD_VALUE, &manager.judge_routes(news)?))
            })
        })
    }
}
