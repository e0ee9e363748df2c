//! Who may use which archive of the storage service.
//!
//! An owner is the text `NAME/UID` of a namespace. An archive's record has one owner on each line.
//! `NAME/` is a namespace whose UID is not known, and no later namespace of that name.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::{SystemTime, UNIX_EPOCH},
};

use crate::{
    base::{names::is_dns_label, object::Object},
    keys::Signature,
    settings::chart::ArchiveSettings,
};

const PATH: &str = "/v1/archive";
/// Each tenant's key may be tried on a request, so its length multiplies.
const LONGEST_URI: usize = 1024;
/// From Fission v1.27, each namespace has a folder in this one.
const FOLDERS: &str = "_tenant_/";
/// Ends a marker once the archives in those folders have got their owners' UIDs.
const PINNED: &str = " pinned";

/// A request to the storage service, and what its host knows.
#[derive(Clone, Copy)]
pub struct ArchiveRequest<'a> {
    /// Such as `GET`.
    pub method: &'a str,
    /// The path and query, as they were sent.
    pub uri: &'a str,
    /// The connection's other end. Never take it from a header.
    pub peer: Option<IpAddr>,
    /// When its headers arrived.
    pub received: SystemTime,
    /// The header `X-Fission-Auth-Timestamp`, or empty.
    pub timestamp: &'a str,
    /// The header `X-Fission-Auth-Signature`, or empty.
    pub signature: &'a str,
    /// The header `X-Fission-Auth-Namespace`, or empty.
    pub namespace: &'a str,
    /// In lowercase hex. It is needed only with a master.
    pub body_sha256: &'a str,
    /// The host's master key, or empty if requests are not signed.
    pub master: &'a [u8],
    /// The one before it, or empty.
    pub old_master: &'a [u8],
    /// What comes before an archive's name in its id.
    pub id_prefix: &'a str,
    /// Where Fission runs the pods of the namespace `default`, if elsewhere.
    pub default_pod_namespaces: &'a [String],
}

/// What to do with an [`ArchiveRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ArchiveVerdict {
    /// Answer with this HTTP status and body.
    Refused(u16, String),
    /// Serve it, as far as the caller may use the archive.
    Admitted {
        /// The path and query to serve, in a form that has one reading.
        uri: String,
        /// The owner that asks, and the record of what it uploads. `None` may do anything.
        caller: Option<String>,
        /// The name of the archive that it asks for.
        archive: Option<String>,
    },
}

/// What a caller wants of an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveUse {
    /// To download it, or ask whether it exists.
    Read,
    /// To see it in the list.
    List,
    /// To delete it.
    Delete,
}

/// What must be stored before tenants are served: each record, and then the marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchiveMigration {
    /// By the archive's name. Skip an archive that does not exist, or has a record with a UID.
    pub records: BTreeMap<String, String>,
    /// Says that this was done.
    pub marker: String,
}

/// How far archives are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Isolation {
    Off,
    /// Tenants are told apart by their keys, and may read an archive that has no owner.
    Keys,
    Full,
}

impl Isolation {
    pub fn new(settings: &ArchiveSettings, is_signed: bool) -> Self {
        match (settings.isolate, settings.keys && is_signed) {
            (true, _) => Self::Full,
            (false, true) => Self::Keys,
            (false, false) => Self::Off,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Off => "",
            Self::Keys => "keys",
            Self::Full => "isolate",
        }
    }

    pub fn marker(self) -> String {
        let pinned = if self == Self::Off { "" } else { PINNED };
        format!("{}{pinned}", self.name())
    }

    /// Packages give owners only when isolation becomes stricter than the stored marker. Until
    /// then, whoever could name such an archive in a Package could also read it.
    pub fn migration_from(self, marker: &str) -> Option<Migration> {
        let level = marker.strip_suffix(PINNED);
        let stored = [Self::Off, Self::Keys]
            .into_iter()
            .find(|known| known.name() == level.unwrap_or(marker));
        if self > stored.unwrap_or(Self::Full) {
            return Some(Migration::All);
        }
        (self != Self::Off && level.is_none()).then_some(Migration::Folders)
    }
}

/// Which archives get their owners from the Packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Migration {
    All,
    /// Those in a namespace's folder, which release 0.2 gave to any namespace of that name.
    Folders,
}

impl Migration {
    pub fn covers(self, archive: &str) -> bool {
        self == Self::All || archive.starts_with(FOLDERS)
    }
}

pub(crate) fn owner(name: &str, uid: &str) -> String {
    format!("{name}/{uid}")
}

pub(crate) fn namespace_of(owner: &str) -> &str {
    owner.split_once('/').map_or(owner, |(name, _)| name)
}

/// Fission names each archive with a UUID. On local storage an id is a path, and this keeps it
/// from naming any other file.
fn archive_name(id: &str) -> Option<&str> {
    let name = id.rsplit('/').next()?;
    let is_hex = |part: &str| part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let lengths = name.split('-').map(str::len);
    (lengths.eq([8, 4, 4, 4, 12]) && name.split('-').all(is_hex)).then_some(name)
}

/// Whether a name is an archive's, either bare or, from Fission v1.27, in its namespace's folder.
fn is_stored_name(name: &str) -> bool {
    let in_folder = (name.strip_prefix(FOLDERS)).and_then(|rest| rest.split_once('/'));
    let bare = match in_folder {
        Some((namespace, bare)) if is_dns_label(namespace) => bare,
        _ => name,
    };
    archive_name(bare) == Some(bare)
}

fn id_in(query: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs.find_map(|(key, value)| (key == "id").then(|| value.into_owned()))
}

/// Also for another's archive, so that a caller learns nothing of it.
fn not_found() -> ArchiveVerdict {
    ArchiveVerdict::Refused(404, "there is no such archive".to_owned())
}

/// What a request's URI asks for.
pub(crate) struct Target<'a> {
    /// From the path `/tenants/NAME/v1/archive`, by which an administrator acts as that tenant.
    pub tenant: Option<&'a str>,
    /// From the path `/customers/NAME/v1/archive`, where only that tenant's customer is admitted.
    pub customer: Option<&'a str>,
    id: Option<String>,
}

impl<'a> ArchiveRequest<'a> {
    pub(crate) fn target(&self) -> Result<Target<'a>, ArchiveVerdict> {
        if self.uri.len() > LONGEST_URI {
            let text = format!("the path and query may have at most {LONGEST_URI} bytes");
            return Err(ArchiveVerdict::Refused(414, text));
        }
        let (path, query) = self.uri.split_once('?').unwrap_or((self.uri, ""));
        let unknown = || {
            let text = format!("there is no such path: use {PATH} or /tenants/NAME{PATH}");
            ArchiveVerdict::Refused(404, text)
        };
        let prefix = path.strip_suffix(PATH).ok_or_else(unknown)?;
        let after = |folder| {
            prefix
                .strip_prefix(folder)
                .filter(|name| is_dns_label(name))
        };
        let (tenant, customer) = (after("/tenants/"), after("/customers/"));
        if !prefix.is_empty() && tenant.or(customer).is_none() {
            return Err(unknown());
        }
        let id = id_in(query).filter(|_| self.method != "POST");
        Ok(Target {
            tenant,
            customer,
            id,
        })
    }

    pub(crate) fn parsed_signature(&self) -> Option<Signature> {
        let now = self.received.duration_since(UNIX_EPOCH).ok()?.as_secs();
        let lines = [self.method, self.uri, self.body_sha256];
        Signature::new(lines, self.timestamp, self.signature, now)
    }

    /// A port-forward arrives so. Istio's sidecar comes from 127.0.0.6, and must not count.
    pub(crate) fn is_from_own_pod(&self) -> bool {
        let peer = self.peer.map(|peer| peer.to_canonical());
        peer.is_some_and(|peer| {
            peer.is_loopback() && (peer.is_ipv6() || peer == IpAddr::from([127, 0, 0, 1]))
        })
    }
}

impl Target<'_> {
    pub fn verdict(&self, caller: Option<String>, id_prefix: &str) -> ArchiveVerdict {
        let mut uri = PATH.to_owned();
        let archive = match &self.id {
            None => None,
            Some(id) => {
                let exact = id
                    .strip_prefix(id_prefix)
                    .filter(|name| is_stored_name(name));
                let name = exact.or(archive_name(id).filter(|_| caller.is_none()));
                let Some(name) = name else { return not_found() };
                uri += "?id=";
                uri.extend(form_urlencoded::byte_serialize(id.as_bytes()));
                Some(name.to_owned())
            }
        };
        ArchiveVerdict::Admitted {
            uri,
            caller,
            archive,
        }
    }
}

/// What a caller may read besides its own.
pub(crate) struct Allowance<'a> {
    pub shared_namespaces: &'a [String],
    pub reads_unowned: bool,
    /// As in stock Fission, static namespaces read each other's archives, and keep their own when
    /// they are made anew.
    pub is_static: &'a dyn Fn(&str) -> bool,
}

impl Allowance<'_> {
    /// `record` is `None` for an archive that has none.
    pub fn permits(&self, caller: &str, wanted: ArchiveUse, record: Option<&str>) -> bool {
        let Some(record) = record else {
            return wanted == ArchiveUse::Read && self.reads_unowned;
        };
        let is_static = (self.is_static)(namespace_of(caller));
        let is_shared = |owner| {
            let (mut shared, name) = (self.shared_namespaces.iter(), namespace_of(owner));
            shared.any(|shared| shared == name) || is_static && (self.is_static)(name)
        };
        let is_caller =
            |one: &str| one == caller || is_static && namespace_of(one) == namespace_of(caller);
        let mut owners = record.lines();
        match wanted {
            ArchiveUse::Read => owners.any(|owner| is_caller(owner) || is_shared(owner)),
            ArchiveUse::List => owners.any(is_caller),
            ArchiveUse::Delete => owners.map(is_caller).eq([true]),
        }
    }
}

/// The namespaces whose Packages name each archive.
#[derive(Default)]
pub(crate) struct References(BTreeMap<String, BTreeSet<String>>);

impl References {
    pub fn add(&mut self, package: &Object) {
        for kind in ["source", "deployment"] {
            let url = package.spec[kind]["url"].as_str().unwrap_or_default();
            let url = url.split('#').next().and_then(|url| url.split_once('?'));
            let id = url.and_then(|(_, query)| id_in(query));
            let Some((id, bare)) = id.as_deref().zip(id.as_deref().and_then(archive_name)) else {
                continue;
            };
            let namespace = &package.metadata.namespace;
            let in_own_folder = format!("{FOLDERS}{namespace}/{bare}");
            let name = match id.ends_with(&in_own_folder) {
                true => in_own_folder,
                false => bare.to_owned(),
            };
            self.0.entry(name).or_default().insert(namespace.clone());
        }
    }

    /// `uids` has each namespace's.
    pub fn records(self, uids: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let records = self.0.into_iter().map(|(archive, namespaces)| {
            let owners = namespaces.iter();
            let owners = owners.filter_map(|name| Some(owner(name, uids.get(name)?)));
            (archive, Vec::from_iter(owners).join("\n"))
        });
        records.filter(|(_, record)| !record.is_empty()).collect()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::json;

    use super::*;

    const NAME: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";

    pub fn request(uri: &str) -> ArchiveRequest<'_> {
        ArchiveRequest {
            method: "GET",
            uri,
            peer: None,
            received: UNIX_EPOCH,
            timestamp: "",
            signature: "",
            namespace: "",
            body_sha256: "",
            master: b"",
            old_master: b"",
            id_prefix: "/store/",
            default_pod_namespaces: &[],
        }
    }

    /// The URI that is served, or the status.
    fn judge(uri: &str, caller: Option<&str>) -> Result<String, u16> {
        let target = request(uri).target();
        let verdict = target.map(|target| target.verdict(caller.map(str::to_owned), "/store/"));
        match verdict.unwrap_or_else(|refusal| refusal) {
            ArchiveVerdict::Refused(status, _) => Err(status),
            ArchiveVerdict::Admitted { uri, .. } => Ok(uri),
        }
    }

    #[test]
    fn an_id_names_only_an_archive() {
        let exact = Ok(format!("/v1/archive?id=%2Fstore%2F{NAME}"));
        for caller in [None, Some("acme/1")] {
            let get = |query: String| judge(&format!("/v1/archive?{query}"), caller);
            assert_eq!(get(format!("id=/store/{NAME}")), exact);
            assert_eq!(get(format!("%69d=/store/{NAME}&id=/etc/passwd")), exact);
            for id in [
                "",
                "/etc/passwd",
                "/store/nswatch-migrated",
                &format!("/store/{NAME}.owners"),
            ] {
                assert_eq!(get(format!("id={id}")), Err(404), "{id}");
            }
            assert_eq!(get("a=b;id=/etc/passwd".into()), Ok("/v1/archive".into()));
        }
        for alias in [
            "",
            "/store/./",
            "/store/../store/",
            "/proc/self/root/store/",
            "/store/_tenant_/../",
            "/store/_tenant_/acme/../beta/",
        ] {
            let uri = format!("/v1/archive?id={alias}{NAME}");
            assert_eq!(judge(&uri, Some("acme/1")), Err(404), "{alias}");
        }
    }

    #[test]
    fn an_archive_may_be_in_a_namespaces_folder_which_gives_a_namesake_nothing() {
        let name = format!("_tenant_/acme/{NAME}");
        let uri = format!("/v1/archive?id=/store/{name}");
        let verdict = request(&uri)
            .target()
            .unwrap()
            .verdict(Some("acme/1".into()), "/store/");
        assert!(
            matches!(verdict, ArchiveVerdict::Admitted { archive, .. } if archive == Some(name))
        );

        for wanted in [ArchiveUse::Read, ArchiveUse::List, ArchiveUse::Delete] {
            for is_static in [false, true] {
                let allowance = Allowance {
                    shared_namespaces: &[],
                    reads_unowned: true,
                    is_static: &|_| is_static,
                };
                let permits = |caller, record| allowance.permits(caller, wanted, Some(record));
                assert_eq!(permits("acme/1", "acme/"), is_static);
                assert_eq!(permits("acme/", "acme/1"), is_static);
                let may_read = is_static && wanted == ArchiveUse::Read;
                assert_eq!(permits("acme-b/1", "acme/"), may_read);
            }
        }
    }

    #[test]
    fn a_path_may_name_a_tenant() {
        let tenant = |uri| request(uri).target().ok().map(|target| target.tenant);
        assert_eq!(tenant("/tenants/acme/v1/archive?x"), Some(Some("acme")));
        assert_eq!(tenant("/v1/archive"), Some(None));
        for uri in [
            "/",
            "//v1/archive",
            "/tenants//v1/archive",
            "/tenants/a/b/v1/archive",
        ] {
            assert_eq!(tenant(uri), None, "{uri}");
        }
        assert_eq!(judge(&format!("/v1/archive?{:1024}", ""), None), Err(414));
    }

    #[test]
    fn only_localhost_is_the_own_pod() {
        let is_own = |peer: &str| {
            let peer = peer.parse().ok();
            ArchiveRequest {
                peer,
                ..request("")
            }
            .is_from_own_pod()
        };
        assert!(is_own("127.0.0.1") && is_own("::1") && is_own("::ffff:127.0.0.1"));
        assert!(!is_own("127.0.0.6") && !is_own("10.0.0.1") && !is_own(""));
    }

    #[test]
    fn owners_decide_each_use() {
        let uses = |record, reads_unowned| {
            let allowance = Allowance {
                shared_namespaces: &["common".to_owned()],
                reads_unowned,
                is_static: &|name| name == "static",
            };
            [ArchiveUse::Read, ArchiveUse::List, ArchiveUse::Delete]
                .map(|wanted| allowance.permits("acme/1", wanted, record))
        };
        assert_eq!(uses(Some("acme/1"), false), [true; 3]);
        assert_eq!(uses(Some("acme/1\nbeta/2"), false), [true, true, false]);
        assert_eq!(uses(Some("common/3"), false), [true, false, false]);
        assert_eq!(uses(None, true), [true, false, false]);
        assert_eq!(uses(None, false), [false; 3]);
        for record in [
            "beta/2",
            "static/5",
            "acme/earlier",
            "acme/11",
            "common-b/4",
            "",
        ] {
            assert_eq!(uses(Some(record), true), [false; 3], "{record}");
        }
    }

    #[test]
    fn only_stricter_isolation_migrates() {
        let needs = |marker| {
            [Isolation::Off, Isolation::Keys, Isolation::Full].map(|to| to.migration_from(marker))
        };
        let (all, folders) = (Some(Migration::All), Some(Migration::Folders));
        let (keys, full) = (Isolation::Keys.marker(), Isolation::Full.marker());
        assert_eq!(needs(""), [None, all, all]);
        assert_eq!(needs(&keys), [None, None, all]);
        assert_eq!(needs(&full), [None; 3]);
        // These are from release 0.2.
        assert_eq!(needs("keys"), [None, folders, all]);
        assert_eq!(needs("isolate"), [None, folders, folders]);
        assert_eq!(needs("garbled"), [None, folders, folders]);
    }

    #[test]
    fn every_namespace_that_names_an_archive_owns_it() {
        let mut references = References::default();
        let url = format!("http://storagesvc.fission/v1/archive?id=%2Fstore%2F{NAME}");
        let in_folder = url.replace("store%2F", "store%2F_tenant_%2Facme%2F");
        for (namespace, kind, url) in [
            ("acme", "source", &*in_folder),
            ("beta", "deployment", &in_folder),
            ("beta", "source", &*url),
            ("acme", "deployment", &url),
            ("gone", "deployment", &url),
            ("other", "deployment", "https://example.com/a.zip?id=7"),
        ] {
            let package =
                json!({"metadata": {"namespace": namespace}, "spec": {kind: {"url": url}}});
            references.add(&serde_json::from_value(package).unwrap());
        }
        let uids = [("acme", "1"), ("beta", "2"), ("other", "3")];
        let uids = uids.map(|(name, uid)| (name.to_owned(), uid.to_owned()));
        let want = [
            (NAME.to_owned(), "acme/1\nbeta/2".to_owned()),
            (format!("_tenant_/acme/{NAME}"), "acme/1".to_owned()),
        ];
        assert_eq!(references.records(&uids.into()), want.into());
    }
}
