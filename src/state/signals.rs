//! Keeps a reset connection from killing the host.

/// Blocks SIGPIPE on this thread and on those that it starts. A Go host dies of one that is raised
/// on a thread which it did not start; blocked, the write just fails.
pub(crate) fn block_sigpipe() {
    let mut set = std::mem::MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises `set` before the other two read it.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        libc::sigaddset(set.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), std::ptr::null_mut());
    }
}
