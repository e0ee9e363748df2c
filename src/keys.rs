//! Each tenant's key for Fission's internal authentication, and whose key signed a request.
//!
//! A tenant's fetcher takes its key for the master, so it derives and signs as stock Fission does.
//! Fission v1.27's per-namespace keys are derived from the tenant's key too. From the master, they
//! would stay valid for a later namespace of the same name.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::{digest, hkdf, hmac};
use base64::{Engine, engine::general_purpose::STANDARD};
use data_encoding::HEXLOWER;
use serde_json::{Value, json};

use crate::base::{
    cow_map::CowMap,
    error::{Error, ErrorKind, Result},
    labels::{CHANGED_ANNOTATION, MANAGED_BY, OURS, UID_ANNOTATION},
    object::Object,
};

/// Fission's name for it, which its fetchers read in their own namespace.
pub(crate) const KEY_SECRET: &str = "fission-internal-auth";
/// The feature that a role announces if it signs for each tenant with that tenant's key.
pub(crate) const KEYS_FEATURE: &str = "keys";
/// As Fission allows.
const CLOCK_SKEW: u64 = 60;

fn derive(secret: &[u8], info: &str) -> [u8; 32] {
    let mut key = [0; 32];
    let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, &[]).extract(secret);
    extracted
        .expand(&[info.as_bytes()], hkdf::HKDF_SHA256)
        .and_then(|derived| derived.fill(&mut key))
        .expect("one block of SHA-256 has 32 bytes");
    key
}

/// As text, since it reaches a pod as an environment variable.
pub(crate) fn tenant_key(master: &[u8], name: &str, uid: &str) -> String {
    HEXLOWER.encode(&derive(master, &format!("nswatch-tenant-v1:{name}:{uid}")))
}

/// Fission's key for a service, which from v1.27 may be for one namespace.
fn service_key(secret: &[u8], service: &str, namespace: Option<&str>) -> [u8; 32] {
    let scope = namespace.map(|name| format!(":{name}")).unwrap_or_default();
    derive(secret, &format!("fission-internal-v1:{service}{scope}"))
}

fn storage_key(secret: &[u8], namespace: Option<&str>) -> hmac::Key {
    hmac::Key::new(
        hmac::HMAC_SHA256,
        &service_key(secret, "storagesvc", namespace),
    )
}

fn field(secret: &Object, name: &str) -> Vec<u8> {
    let text = secret.data[name].as_str().unwrap_or_default();
    STANDARD.decode(text).unwrap_or_default()
}

/// Fission's master key, and during a rotation the one before it.
#[derive(Clone, PartialEq)]
pub(crate) struct Master {
    current: Vec<u8>,
    old: Vec<u8>,
}

impl Master {
    pub fn new(current: &[u8], old: &[u8]) -> Option<Self> {
        (!current.is_empty()).then(|| Self {
            current: current.to_vec(),
            old: old.to_vec(),
        })
    }

    fn both(&self) -> impl Iterator<Item = &[u8]> {
        [&*self.current, &*self.old]
            .into_iter()
            .filter(|key| !key.is_empty())
    }

    /// The `data` of a tenant's Secret.
    pub fn secret_data(&self, name: &str, uid: &str) -> Value {
        let key = tenant_key(&self.current, name, uid);
        let of = |service| {
            STANDARD.encode(HEXLOWER.encode(&service_key(key.as_bytes(), service, Some(name))))
        };
        json!({
            "secret": STANDARD.encode(&key),
            "fetcherKey": of("fetcher"),
            "builderKey": of("builder"),
            "storageKey": of("storagesvc"),
        })
    }

    /// Whether it signed for a namespace, or with `None` in its own name.
    pub fn has_signed(&self, signature: &Signature, namespace: Option<&str>) -> bool {
        self.both()
            .any(|master| signature.is_by(&storage_key(master, namespace)))
    }
}

/// The headers with which the holder of a key signs a request to the storage service that has no body.
pub fn sign_for_storage(
    key: &[u8],
    method: &str,
    uri: &str,
    now: u64,
) -> [(&'static str, String); 2] {
    let empty = HEXLOWER.encode(digest::digest(&digest::SHA256, b"").as_ref());
    let text = signed_text([method, uri, &empty], now);
    let tag = hmac::sign(&storage_key(key, None), text.as_bytes());
    [
        ("x-fission-auth-timestamp", now.to_string()),
        ("x-fission-auth-signature", HEXLOWER.encode(tag.as_ref())),
    ]
}

fn signed_text([method, uri, body_sha256]: [&str; 3], timestamp: u64) -> String {
    let minute = timestamp - timestamp % 60;
    format!("{method}\n{uri}\n{body_sha256}\n{minute}")
}

/// A request to the storage service, as Fission signs it.
pub(crate) struct Signature {
    signed: String,
    tag: Vec<u8>,
}

impl Signature {
    /// `None` if it is missing, garbled or too old. `now` is in seconds since 1970.
    pub fn new(lines: [&str; 3], timestamp: &str, tag: &str, now: u64) -> Option<Self> {
        let timestamp: u64 = timestamp.trim().parse().ok()?;
        (now.abs_diff(timestamp) <= CLOCK_SKEW).then_some(Self {
            signed: signed_text(lines, timestamp),
            tag: HEXLOWER.decode(tag.as_bytes()).ok()?,
        })
    }

    fn is_by(&self, key: &hmac::Key) -> bool {
        hmac::verify(key, self.signed.as_bytes(), &self.tag).is_ok()
    }
}

/// A Secret with Fission's name for a key.
#[derive(Clone)]
pub(crate) enum KeySecret {
    /// In Fission's namespace.
    Master(Option<Master>),
    /// Someone else's, such as the copy of the master in a static namespace.
    Foreign,
    Tenant(TenantKey),
}

#[derive(Clone)]
pub(crate) struct TenantKey {
    pub uid: String,
    /// What the tenant's new pods get.
    pub value: String,
    /// When it was written, in Kubernetes' format.
    pub since: String,
    pub has_replaced_another: bool,
    /// From the master and not from `value`, so that writing this Secret proves nothing.
    accepted: OnceLock<Vec<hmac::Key>>,
}

impl KeySecret {
    pub fn of(secret: &Object, fission_namespace: &str) -> Self {
        let meta = &secret.metadata;
        if meta.namespace == fission_namespace {
            let (current, old) = (field(secret, "secret"), field(secret, "oldSecret"));
            return Self::Master(Master::new(&current, &old));
        }
        if meta.labels.get(MANAGED_BY).is_none_or(|by| by != OURS) {
            return Self::Foreign;
        }
        let changed = meta.annotations.get(CHANGED_ANNOTATION);
        let uid = meta.annotations.get(UID_ANNOTATION);
        Self::Tenant(TenantKey {
            uid: uid.cloned().unwrap_or_default(),
            value: String::from_utf8_lossy(&field(secret, "secret")).into_owned(),
            since: changed.unwrap_or(&meta.creation_timestamp).clone(),
            has_replaced_another: changed.is_some(),
            accepted: OnceLock::new(),
        })
    }
}

/// What a process knows of the keys.
#[derive(Default)]
pub(crate) enum Keys {
    /// The settings or the Secrets have not been read yet.
    #[default]
    Unknown,
    /// The chart gives tenants no keys, or the Secrets have never been readable.
    Off,
    Known(KeyRing),
}

impl Keys {
    /// `None` if there are none, and a timeout while that is not known.
    pub fn ring(&self) -> Result<Option<&KeyRing>> {
        match self {
            Self::Unknown => Err(Error::new(
                ErrorKind::Timeout,
                "the tenants' keys have not been read yet",
            )),
            Self::Off => Ok(None),
            Self::Known(ring) => Ok(Some(ring)),
        }
    }
}

/// Every such Secret, by its namespace.
#[derive(Clone, Default)]
pub(crate) struct KeyRing {
    pub master: Option<Master>,
    secrets: CowMap<(String, KeySecret)>,
}

impl KeyRing {
    pub fn get(&self, namespace: &str) -> Option<&KeySecret> {
        self.secrets.get(namespace).map(|entry| &entry.1)
    }

    pub fn tenant_key(&self, namespace: &str) -> Option<&TenantKey> {
        match self.get(namespace)? {
            KeySecret::Tenant(key) => Some(key),
            _ => None,
        }
    }

    pub fn insert(&mut self, namespace: &str, secret: KeySecret) {
        match secret {
            KeySecret::Master(master) => self.set_master(master),
            other => drop(self.secrets.insert(Arc::new((namespace.to_owned(), other)))),
        }
    }

    pub fn remove(&mut self, namespace: &str, secret: &KeySecret) {
        match secret {
            KeySecret::Master(_) => self.set_master(None),
            _ => self.secrets.remove(namespace),
        }
    }

    fn set_master(&mut self, master: Option<Master>) {
        self.master = master;
        let renewed = self.secrets.values().map(|entry| {
            let mut entry = (**entry).clone();
            if let KeySecret::Tenant(key) = &mut entry.1 {
                key.accepted.take();
            }
            entry
        });
        self.secrets = renewed.collect();
    }

    /// Whether this tenant signed with its per-namespace key.
    pub fn is_signed_by(&self, name: &str, signature: &Signature) -> bool {
        let (Some(master), Some(key)) = (&self.master, self.tenant_key(name)) else {
            return false;
        };
        let mut keys = master
            .both()
            .map(|master| tenant_key(master, name, &key.uid));
        keys.any(|key| signature.is_by(&storage_key(key.as_bytes(), Some(name))))
    }

    /// The name and UID of the tenant that signed a request that names none. Each key is tried.
    pub fn signer(&self, signature: &Signature) -> Option<(&str, &str)> {
        let master = self.master.as_ref()?;
        self.secrets.values().find_map(|entry| {
            let (name, KeySecret::Tenant(TenantKey { uid, accepted, .. })) = &**entry else {
                return None;
            };
            let derive = |master| storage_key(tenant_key(master, name, uid).as_bytes(), None);
            let accepted = accepted.get_or_init(|| master.both().map(derive).collect());
            let is_signer = accepted.iter().any(|key| signature.is_by(key));
            is_signer.then_some((&**name, &**uid))
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const LINES: [&str; 3] = ["GET", "/v1/archive", "00"];

    fn signed(secret: &[u8]) -> Signature {
        signed_for(secret, None)
    }

    fn signed_for(secret: &[u8], namespace: Option<&str>) -> Signature {
        let tag = tag(secret, namespace, "GET\n/v1/archive\n00\n600");
        Signature::new(LINES, "610", &tag, 650).unwrap()
    }

    pub fn tag(secret: &[u8], namespace: Option<&str>, text: &str) -> String {
        HEXLOWER.encode(hmac::sign(&storage_key(secret, namespace), text.as_bytes()).as_ref())
    }

    pub fn hold(ring: &mut KeyRing, namespace: &str, uid: &str, data: Value) {
        let metadata = json!({"namespace": namespace, "labels": {MANAGED_BY: OURS}, "annotations": {UID_ANNOTATION: uid}});
        let secret = serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap();
        ring.insert(namespace, KeySecret::of(&secret, "fission"));
    }

    pub fn master(current: &str, old: &str) -> Value {
        json!({"secret": STANDARD.encode(current), "oldSecret": STANDARD.encode(old)})
    }

    /// Pods hold these across an upgrade. The value is from Python's hmac module.
    #[test]
    fn the_derivation_is_fixed() {
        assert_eq!(
            tenant_key(b"master", "acme", "1"),
            "ac7d6c999836000fc73ffda7d54eb41722ba2d96ed38b66190fc28c4ed2b4030"
        );
        let data = Master::new(b"master", b"")
            .unwrap()
            .secret_data("acme", "1");
        assert_eq!(
            data["fetcherKey"],
            STANDARD.encode("72e8971a5183222215e2182e2e4c4a3b806a0d9e5510106969b0d1df181f2192")
        );
    }

    #[test]
    fn a_per_namespace_key_serves_only_its_namespace() {
        let mut ring = KeyRing::default();
        hold(&mut ring, "fission", "", master("one", ""));
        hold(&mut ring, "acme", "1", Value::Null);
        hold(&mut ring, "beta", "2", Value::Null);
        let by = |uid, name| signed_for(tenant_key(b"one", "acme", uid).as_bytes(), Some(name));
        assert!(ring.is_signed_by("acme", &by("1", "acme")));
        assert!(!ring.is_signed_by("acme", &by("earlier", "acme")));
        assert!(!ring.is_signed_by("beta", &by("1", "beta")));

        let (master, for_acme) = (ring.master.unwrap(), signed_for(b"one", Some("acme")));
        assert!(master.has_signed(&for_acme, Some("acme")));
        assert!(!master.has_signed(&for_acme, Some("beta")) && !master.has_signed(&for_acme, None));
    }

    #[test]
    fn a_signature_names_the_tenant_whose_key_made_it() {
        let mut ring = KeyRing::default();
        hold(&mut ring, "acme", "1", Value::Null);
        hold(&mut ring, "beta", "2", Value::Null);
        let by = |master: &[u8], name, uid| signed(tenant_key(master, name, uid).as_bytes());
        assert_eq!(ring.signer(&by(b"one", "beta", "2")), None);

        hold(&mut ring, "fission", "", master("one", ""));
        assert_eq!(ring.signer(&by(b"one", "beta", "2")), Some(("beta", "2")));
        assert_eq!(ring.signer(&by(b"one", "beta", "earlier")), None);
        assert_eq!(ring.signer(&by(b"", "beta", "2")), None);
        let held = ring.master.as_ref().unwrap();
        assert!(held.has_signed(&signed(b"one"), None));
        assert!(
            !held.has_signed(&by(b"one", "beta", "2"), None)
                && !held.has_signed(&signed(b""), None)
        );

        hold(&mut ring, "fission", "", master("two", "one"));
        assert!(ring.signer(&by(b"one", "acme", "1")).is_some());
        assert!(ring.signer(&by(b"two", "acme", "1")).is_some());
        hold(&mut ring, "fission", "", master("two", ""));
        assert_eq!(ring.signer(&by(b"one", "acme", "1")), None);
    }

    #[test]
    fn a_key_that_a_tenant_wrote_itself_proves_nothing() {
        let mut ring = KeyRing::default();
        hold(&mut ring, "fission", "", master("one", ""));
        hold(&mut ring, "acme", "1", master("chosen", ""));
        assert_eq!(ring.signer(&signed(b"chosen")), None);
    }

    #[test]
    fn a_timestamp_must_be_within_a_minute() {
        let at = |timestamp| Signature::new(LINES, timestamp, "00", 1000).is_some();
        assert!(at("940") && at("1060"));
        assert!(!at("939") && !at("1061") && !at("") && !at("-1000"));
    }
}
