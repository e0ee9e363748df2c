//! What every exported function does: stop panics, check pointers, and report errors.

use std::{
    ffi::{CStr, c_char, c_void},
    mem::MaybeUninit,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::codes::*;
use crate::base::error::{Error, ErrorKind};

/// Receives a failure's message. It is the caller's own, and is written only on failure.
#[repr(C)]
pub struct nsw_error {
    /// UTF-8 with no control characters, ended by a NUL.
    pub message: [c_char; 1024],
}

/// Called exactly once, when the library will use `user_data` no more.
pub type nsw_release_fn = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

pub(super) struct Fault {
    pub status: nsw_status,
    pub message: String,
}

pub(super) type Call<T = ()> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument => NSW_ERR_INVALID_ARGUMENT,
            ErrorKind::Config => NSW_ERR_CONFIG,
            ErrorKind::Closed => NSW_ERR_CLOSED,
            ErrorKind::NotFound => NSW_ERR_NOT_FOUND,
            ErrorKind::Conflict => NSW_ERR_CONFLICT,
            ErrorKind::Limit => NSW_ERR_LIMIT,
            ErrorKind::Timeout => NSW_ERR_TIMEOUT,
            ErrorKind::WouldDeadlock => NSW_ERR_WOULD_DEADLOCK,
            ErrorKind::Cluster => NSW_ERR_CLUSTER,
            ErrorKind::Refused => NSW_ERR_REFUSED,
            ErrorKind::Late => NSW_ERR_LATE,
            ErrorKind::Panic => NSW_ERR_PANIC,
        };
        Self {
            status,
            message: error.to_string(),
        }
    }
}

pub(super) fn invalid(message: impl AsRef<str>) -> Fault {
    Error::invalid(message).into()
}

/// # Safety
/// `err` is null or writable.
pub(super) unsafe fn guard(err: *mut nsw_error, call: impl FnOnce() -> Call) -> nsw_status {
    let result = catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|payload| Err(Error::from_panic(&*payload).into()));
    let Err(Fault { status, message }) = result else {
        return NSW_OK;
    };
    if !err.is_null() {
        let length = message.floor_char_boundary(size_of::<nsw_error>() - 1);
        // SAFETY: `err` is writable, and `length` leaves room in it for the NUL.
        unsafe {
            err.cast::<u8>()
                .copy_from_nonoverlapping(message.as_ptr(), length);
            err.cast::<u8>().add(length).write(0);
        }
    }
    status
}

/// Checks an out-parameter before any work is done.
///
/// # Safety
/// `pointer` is null or writable for `'a`.
pub(super) unsafe fn output<'a, T>(pointer: *mut T, name: &str) -> Call<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise; `MaybeUninit` asks nothing of the contents.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }
        .ok_or_else(|| invalid(format!("{name} must not be null")))
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
pub(super) unsafe fn optional_bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
pub(super) unsafe fn optional_str<'a>(text: *const c_char, name: &str) -> Call<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { optional_bytes(text) };
    bytes
        .map(str::from_utf8)
        .transpose()
        .map_err(|_| invalid(format!("{name} must be UTF-8")))
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
pub(super) unsafe fn borrow_str<'a>(text: *const c_char, name: &str) -> Call<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { optional_str(text, name) }?.ok_or_else(|| invalid(format!("{name} must not be null")))
}

/// # Safety
/// `items` is null or points to `count` values that live for `'a`.
pub(super) unsafe fn borrow_slice<'a, T>(
    items: *const T,
    count: usize,
    name: &str,
) -> Call<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if items.is_null() => Err(invalid(format!(
            "{name} must not be null when its length is not 0"
        ))),
        _ if count > isize::MAX.unsigned_abs() / size_of::<T>() => {
            Err(invalid(format!("{name} cannot be {count} long")))
        }
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
    }
}

/// # Safety
/// `texts` is null or points to `count` pointers, each null or a C string.
pub(super) unsafe fn copy_strs(
    texts: *const *const c_char,
    count: usize,
    name: &str,
) -> Call<Vec<String>> {
    // SAFETY: the caller's promise, for the array and for each text.
    unsafe {
        borrow_slice(texts, count, name)?
            .iter()
            .map(|text| Ok(borrow_str(*text, name)?.to_owned()))
            .collect()
    }
}

/// Reads a struct that begins with its size. A later release's fields are zero, and so their
/// defaults, for an earlier caller; a later caller must leave those that we lack at zero.
///
/// # Safety
/// `options` is null or points to as many bytes as its first `size_t` says. All zeros is a valid `T`.
pub(super) unsafe fn read_sized<T>(options: *const T, first_size: usize) -> Call<T> {
    const LARGEST: usize = 4096;
    let mut copy = MaybeUninit::<T>::zeroed();
    if !options.is_null() {
        // SAFETY: the struct begins with its size.
        let size = unsafe { options.cast::<usize>().read() };
        if !(first_size..=LARGEST).contains(&size) {
            return Err(invalid(format!(
                "options.size is {size}: set it to the sizeof of the struct"
            )));
        }
        let known = size.min(size_of::<T>());
        // SAFETY: `size` bytes are readable, and `known` fits both structs.
        let unknown = unsafe {
            copy.as_mut_ptr()
                .cast::<u8>()
                .copy_from_nonoverlapping(options.cast(), known);
            std::slice::from_raw_parts(options.cast::<u8>().add(known), size - known)
        };
        if unknown.iter().any(|byte| *byte != 0) {
            return Err(invalid(
                "an option is set that this library is too old to know: upgrade libnswatch",
            ));
        }
    }
    // SAFETY: zeros and the caller's bytes are both valid for `T`.
    Ok(unsafe { copy.assume_init() })
}

pub(super) fn timeout(milliseconds: u32) -> Duration {
    if milliseconds == NSW_FOREVER {
        Duration::MAX
    } else {
        Duration::from_millis(milliseconds.into())
    }
}

/// Replaces a default, unless the caller left the option at zero.
pub(super) fn set_duration(setting: &mut Duration, milliseconds: u32) {
    if milliseconds != 0 {
        *setting = Duration::from_millis(milliseconds.into());
    }
}

/// The host's pointer. It is released on drop, once the call that brought it has succeeded.
pub(super) struct UserData {
    pointer: *mut c_void,
    release: nsw_release_fn,
    adopted: crossbeam_channel::Receiver<()>,
    is_adopted: bool,
    origin: std::thread::ThreadId,
}

// SAFETY: the header says that callbacks and `release` run on a thread of ours.
unsafe impl Send for UserData {}

/// Held by the call that brought a [`UserData`]. Dropping it leaves the pointer to the caller.
pub(super) struct Adoption(crossbeam_channel::Sender<()>);

impl Adoption {
    pub fn confirm(self) {
        let _ = self.0.send(());
    }
}

impl UserData {
    pub fn new(pointer: *mut c_void, release: nsw_release_fn) -> (Self, Adoption) {
        let (confirm, adopted) = crossbeam_channel::bounded(1);
        (
            Self {
                pointer,
                release,
                adopted,
                is_adopted: false,
                origin: std::thread::current().id(),
            },
            Adoption(confirm),
        )
    }

    /// The pointer, once its call has written its outputs; `None` if that call failed.
    pub fn get(&mut self) -> Option<*mut c_void> {
        // Only a call that is failing drops this on its own thread, and it must not wait for itself.
        if !self.is_adopted && std::thread::current().id() != self.origin {
            self.is_adopted = self.adopted.recv().is_ok();
        }
        self.is_adopted.then_some(self.pointer)
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let (Some(pointer), Some(release)) = (self.get(), self.release) {
            // SAFETY: the host gave us this function for this pointer, and this runs once.
            unsafe { release(pointer) }
        }
    }
}
