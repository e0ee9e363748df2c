//! Tenants' keys, and the decisions of the storage service.

use std::{
    ffi::c_char,
    mem::offset_of,
    time::{Duration, UNIX_EPOCH},
};

use super::{boundary::*, codes::*, handles, object::nsw_object, reading::give};
use crate::archives::requests::{ArchiveRequest, ArchiveUse, ArchiveVerdict};

/// Number: 0 if the request is admitted, and else the HTTP status to answer with.
pub const NSW_FIELD_HTTP_STATUS: nsw_field = 200;
/// Text: the path and query to serve, in place of those that came.
pub const NSW_FIELD_URI: nsw_field = 201;
/// Text: the owner that asks, or "" for a caller that may do anything.
pub const NSW_FIELD_CALLER: nsw_field = 202;
/// Number: 1 if the master is the key to use.
pub const NSW_FIELD_IS_MASTER: nsw_field = 203;

/// What a caller wants of an archive.
pub type nsw_archive_use = u32;
/// To download it, or ask whether it exists.
pub const NSW_ARCHIVE_READ: nsw_archive_use = 1;
/// To see it in the list.
pub const NSW_ARCHIVE_LIST: nsw_archive_use = 2;
/// To delete it.
pub const NSW_ARCHIVE_DELETE: nsw_archive_use = 3;

/// A request to the storage service, and what its host knows. A null text counts as empty. These
/// texts need not be UTF-8.
#[repr(C)]
pub struct nsw_archive_request {
    /// The sizeof of this struct.
    pub size: usize,
    /// Such as "GET".
    pub method: *const c_char,
    /// The path and query, as they were sent.
    pub uri: *const c_char,
    /// The IP address of the connection's other end, with no port. Never take it from a header.
    pub peer: *const c_char,
    /// When its headers arrived, in seconds since 1970.
    pub received: u64,
    /// The header X-Fission-Auth-Timestamp.
    pub timestamp: *const c_char,
    /// The header X-Fission-Auth-Signature.
    pub signature: *const c_char,
    /// In lowercase hex. It is needed only with a master.
    pub body_sha256: *const c_char,
    /// The host's master key, or empty if requests are not signed.
    pub master: *const c_char,
    /// The one before it.
    pub old_master: *const c_char,
    /// What comes before an archive's name in its id.
    pub id_prefix: *const c_char,
    /// Where Fission runs the pods of the namespace "default", if elsewhere.
    pub default_pod_namespaces: *const *const c_char,
    /// How many those are.
    pub default_pod_namespaces_len: usize,
    /// The header X-Fission-Auth-Namespace, which Fission sends from v1.27.
    pub signing_namespace: *const c_char,
    /// The header X-Fission-Tenant-Token, which a request under /customers/ needs. Since 0.3.
    pub token: *const c_char,
}

/// Gives a result that says what to sign with for a pod in a namespace: the master if IS_MASTER,
/// and else VALUE in its place, where "" means no signature. It never waits: on `NSW_ERR_TIMEOUT`,
/// ask again. A role that signs so must announce the feature "keys".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_pod_key(
    manager: u64,
    name: *const c_char,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager| {
                let key = manager.pod_key(borrow_str(name, "name")?)?;
                Ok(nsw_object::new()
                    .number(NSW_FIELD_IS_MASTER, key.is_none())
                    .text(NSW_FIELD_VALUE, &key.unwrap_or_default()))
            })
        })
    }
}

/// Finds who sent a request to the storage service. The result has HTTP_STATUS, and for a refusal
/// its body as ERROR. Otherwise it has URI, CALLER, and as NAME the archive that is asked for, or "".
/// With a CALLER, store that text as the record of an upload, and ask `nsw_may_use_archive` about
/// every other use. It never waits: on `NSW_ERR_TIMEOUT`, ask again, and in the end answer 503.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_admit_archive_request(
    manager: u64,
    request: *const nsw_archive_request,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks, and all zeros is a valid request.
    unsafe {
        guard(err, || {
            if request.is_null() {
                return Err(invalid("request must not be null"));
            }
            let given = read_sized(request, offset_of!(nsw_archive_request, signing_namespace))?;
            let bytes = |text| optional_bytes(text).unwrap_or_default();
            let text = |text| String::from_utf8_lossy(bytes(text));
            let request = ArchiveRequest {
                method: &text(given.method),
                uri: &text(given.uri),
                peer: text(given.peer).parse().ok(),
                received: UNIX_EPOCH
                    .checked_add(Duration::from_secs(given.received))
                    .ok_or_else(|| invalid("received must be in seconds"))?,
                timestamp: &text(given.timestamp),
                signature: &text(given.signature),
                namespace: &text(given.signing_namespace),
                body_sha256: &text(given.body_sha256),
                master: bytes(given.master),
                old_master: bytes(given.old_master),
                id_prefix: &text(given.id_prefix),
                default_pod_namespaces: &copy_strs(
                    given.default_pod_namespaces,
                    given.default_pod_namespaces_len,
                    "default_pod_namespaces",
                )?,
            };
            give(manager, result, |manager| {
                Ok(verdict(manager.admit_archive_request_with(
                    &request,
                    &text(given.token),
                )?))
            })
        })
    }
}

fn verdict(verdict: ArchiveVerdict) -> nsw_object {
    match verdict {
        ArchiveVerdict::Refused(status, text) => nsw_object::new()
            .number(NSW_FIELD_HTTP_STATUS, status)
            .text(NSW_FIELD_ERROR, &text),
        ArchiveVerdict::Admitted {
            uri,
            caller,
            archive,
        } => nsw_object::new()
            .number(NSW_FIELD_HTTP_STATUS, 0)
            .text(NSW_FIELD_URI, &uri)
            .text(NSW_FIELD_CALLER, &caller.unwrap_or_default())
            .text(NSW_FIELD_NAME, &archive.unwrap_or_default()),
    }
}

/// Writes 1 to `may` if an admitted caller may use an archive, and 0 if not. `record` is what is
/// stored of the archive's owners, or null if nothing is. On `NSW_ERR_TIMEOUT`, ask again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_may_use_archive(
    manager: u64,
    caller: *const c_char,
    wanted: nsw_archive_use,
    record: *const c_char,
    may: *mut u32,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            let answer = output(may, "may")?;
            let wanted = match wanted {
                NSW_ARCHIVE_READ => ArchiveUse::Read,
                NSW_ARCHIVE_LIST => ArchiveUse::List,
                NSW_ARCHIVE_DELETE => ArchiveUse::Delete,
                other => {
                    return Err(invalid(format!(
                        "wanted is {other}, which is no NSW_ARCHIVE_ value"
                    )));
                }
            };
            let (caller, record) = (
                borrow_str(caller, "caller")?,
                optional_str(record, "record")?,
            );
            let manager = handles::manager(manager)?;
            answer.write(manager.may_use_archive(caller, wanted, record)?.into());
            Ok(())
        })
    }
}

/// Gives what must be stored before a CALLER is served: RECORDS, each with an archive's NAME and its
/// record as VALUE, and then the marker VALUE. Skip an archive that does not exist, or has a record
/// with a UID. `marker` is the stored one, or "". Call it every second, so that a Package made after isolation
/// began gives nobody an archive. It waits for the cluster only when there is something to migrate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn nsw_archive_migration(
    manager: u64,
    is_signed: u32,
    marker: *const c_char,
    timeout_ms: u32,
    result: *mut u64,
    err: *mut nsw_error,
) -> nsw_status {
    // SAFETY: the pointers are as the header asks.
    unsafe {
        guard(err, || {
            give(manager, result, |manager| {
                let marker = borrow_str(marker, "marker")?;
                let due = manager.archive_migration(is_signed != 0, marker, timeout(timeout_ms))?;
                let records = due.records.iter().map(|(name, record)| {
                    nsw_object::new()
                        .text(NSW_FIELD_NAME, name)
                        .text(NSW_FIELD_VALUE, record)
                });
                Ok(nsw_object::new()
                    .objects(NSW_FIELD_RECORDS, records)
                    .text(NSW_FIELD_VALUE, &due.marker))
            })
        })
    }
}
