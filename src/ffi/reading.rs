//! Reading a manager, and the objects that it gives.

use std::{ffi::c_char, sync::Arc};

use super::{
    boundary::*,
    codes::*,
    handles,
    object::{
        Value, nsw_object, {self},
    },
};
use crate::{base::error::ErrorKind, manager::Manager, state::shared::Condition};

/// # Safety
/// `result` is null or writable.
pub(super) unsafe fn give(
    manager: u64,
    result: *mut u64,
    read: impl FnOnce(&Manager) -> Call<nsw_object>,
) -> Call {
    // SAFETY: the caller's promise.
    let handle = unsafe { output(result, "result") }?;
    handle.write(handles::add_result(read(&*handles::manager(manager)?)?));
    Ok(())
}

/// Finds a field, picks a value from it, and writes that out.
///
/// # Safety
/// `object` is null or alive, and `out` is null or writable.
unsafe fn get<T>(
    object: *const nsw_object,
    field: nsw_field,
    out: *mut T,
    pick: impl FnOnce(&nsw_object, &Value) -> Call<T>,
) -> Call {
    // SAFETY: the caller's promise.
    let (object, out) = unsafe { (object.as_ref(), output(out, "the output")?) };
    let object = object.ok_or_else(|| invalid("object must not be null"))?;
    out.write(pick(
        object,
        object
            .field(field)
            .ok_or_else(|| not_found(format!("this object has no field {field}")))?,
    )?);
    Ok(())
}

fn not_found(message: String) -> Fault {
    Fault {
        status: NSW_ERR_NOT_FOUND,
        message,
    }
}

fn at<T>(items: &[T], index: usize) -> Call<&T> {
    items.get(index).ok_or_else(|| {
        not_found(format!(
            "the index {index} is not below the length, {}",
            items.len()
        ))
    })
}

fn mistyped<T>(field: nsw_field, value: &Value) -> Call<T> {
    let accessor = match value {
        Value::Number(_) => "nsw_get_number",
        Value::Text(_) => "nsw_get_text",
        Value::Texts(_) => "nsw_get_text_at",
        Value::Objects(_) => "nsw_get_object_at",
    };
    Err(invalid(format!("read the field {field} with {accessor}")))
}

/// Writes 1 to `is_tenant` if the namespace is served now, and 0 if not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_is_tenant(
    manager: u64,
    name: *const c_char,
    is_tenant: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let answer = output(is_tenant, "is_tenant")?;
            answer.write(
                handles::manager(manager)?
                    .is_tenant(borrow_str(name, "name")?)?
                    .into(),
            );
            Ok(())
        })
    }
}

/// Gives a result with TENANTS: the names that are served, sorted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_snapshot(
    manager: u64,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager| {
                Ok(object::snapshot(&manager.snapshot()?))
            })
        })
    }
}

/// Gives a result with TENANTS: the namespaces that lost their label while this process was down and
/// still hold the RoleBinding of `wait_for_role`, so that it may delete what it made there. Call it
/// once synced. It reads the cluster afresh, and gives none under track-only. Since 0.2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_former_tenants(
    manager: u64,
    timeout_ms: u32,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    let read = |manager: &Manager| {
        Ok(object::snapshot(
            &manager.former_tenants(timeout(timeout_ms))?,
        ))
    };
    // SAFETY: the pointers are as the header asks.
    unsafe { guard(err, || give(manager, result, read)) }
}

/// For a caller that keeps its own copy of the snapshot. Waits up to `timeout_ms` for it to differ
/// from that of the generation `since`, which is 0 the first time. Then it gives a result with
/// GENERATION, WHOLE, TENANTS and LEFT, which is empty if nothing changed. A name may be listed twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_changes(
    manager: u64,
    since: u64,
    timeout_ms: u32,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager| {
                match manager.wait(&Condition::ChangedSince(since), timeout(timeout_ms)) {
                    Err(error) if error.kind() != ErrorKind::Timeout => Err(error.into()),
                    _ => Ok(object::changes(&manager.changes_since(since)?)),
                }
            })
        })
    }
}

/// Gives a result with RECORDS: that of the tenant `name` or, if that is null, all of them, sorted.
/// The last 1,024 removals are included. Each has NAME, UID, TIME, PHASE, REASON, SOURCES, LABELS,
/// PLAN, SUSPENDED and SUBSCRIBERS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_records(
    manager: u64,
    name: *const c_char,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let name = optional_str(name, "name")?;
            give(manager, result, |manager| {
                Ok(object::records(&match name {
                    Some(name) => vec![manager.record(name)?],
                    None => manager.records()?,
                }))
            })
        })
    }
}

/// Gives a result with SYNCED, HEALTHY, ERROR, STALENESS, RELISTS, PHASES, SUBSCRIBERS and PROBLEMS.
/// It works after a panic in the core too, and ERROR then reports that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_status(
    manager: u64,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager| {
                Ok(object::status(&manager.status()))
            })
        })
    }
}

/// Gives a result's object. It, and every text and object read from it, lives until
/// `nsw_result_free`, even past `nsw_close`, and may be read from any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_result_object(
    result: u64,
    object: *mut *const nsw_object,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            output(object, "object")?.write(Arc::as_ptr(&handles::result(result)?));
            Ok(())
        })
    }
}

/// Frees a result. A second call is `NSW_ERR_CLOSED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_result_free(result: u64, err: *mut nsw_error) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe { guard(err, || handles::take_result(result).map(drop)) }
}

/// Reads a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_number(
    object: *const nsw_object,
    field: nsw_field,
    value: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            get(object, field, value, |_, found| match found {
                Value::Number(number) => Ok(*number),
                other => mistyped(field, other),
            })
        })
    }
}

/// Reads a text: UTF-8, never null, and alive as long as the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_text(
    object: *const nsw_object,
    field: nsw_field,
    value: *mut *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            get(object, field, value, |object, found| match found {
                Value::Text(offset) => Ok(object.text_at(*offset)),
                other => mistyped(field, other),
            })
        })
    }
}

/// Reads how many texts or objects a field holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_length(
    object: *const nsw_object,
    field: nsw_field,
    value: *mut usize,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            get(object, field, value, |_, found| match found {
                Value::Texts(texts) => Ok(texts.len()),
                Value::Objects(objects) => Ok(objects.len()),
                other => mistyped(field, other),
            })
        })
    }
}

/// Reads one of a field's texts: UTF-8, never null, and alive as long as the object.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_text_at(
    object: *const nsw_object,
    field: nsw_field,
    index: usize,
    value: *mut *const c_char,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            get(object, field, value, |object, found| match found {
                Value::Texts(offsets) => Ok(object.text_at(*at(offsets, index)?)),
                other => mistyped(field, other),
            })
        })
    }
}

/// Reads one of a field's objects, which is alive as long as its parent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_get_object_at(
    object: *const nsw_object,
    field: nsw_field,
    index: usize,
    value: *mut *const nsw_object,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            get(object, field, value, |_, found| match found {
                Value::Objects(objects) => Ok(std::ptr::from_ref(at(objects, index)?)),
                other => mistyped(field, other),
            })
        })
    }
}
