//! Who sent a request to the storage service, and whether it is served.

use super::{
    addresses::Addresses,
    requests::{ArchiveRequest, ArchiveVerdict, Isolation, namespace_of, owner},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        names::is_dns_label,
    },
    keys::{Keys, Master},
};

/// The owner that asks, or `None` for a caller that may do anything.
type Identified = Result<Option<String>, ArchiveVerdict>;

fn not_yet(message: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Timeout, message)
}

fn refused(status: u16, text: impl Into<String>) -> Identified {
    Err(ArchiveVerdict::Refused(status, text.into()))
}

/// What a request is judged by. What is not known yet is an error only for a request that needs it.
pub(crate) struct Evidence<'a> {
    pub isolation: Result<Isolation>,
    pub keys: &'a Keys,
    pub addresses: &'a Addresses,
}

impl Evidence<'_> {
    pub fn decide(&self, request: &ArchiveRequest<'_>) -> Result<ArchiveVerdict> {
        let target = match request.target() {
            Ok(target) => target,
            Err(refusal) => return Ok(refusal),
        };
        let sender = match Master::new(request.master, request.old_master) {
            Some(master) => self.signer(request, &master)?,
            None => self.sender(request)?,
        };
        let caller = match (sender, target.tenant) {
            (Ok(None), Some(tenant)) => self.owner_named(tenant, !request.master.is_empty())?,
            (Ok(Some(own)), Some(tenant)) if namespace_of(&own) != tenant => {
                refused(403, "only an administrator may act as another tenant")
            }
            (sender, _) => sender,
        };
        Ok(match caller {
            Ok(caller) => target.verdict(caller, request.id_prefix),
            Err(refusal) => refusal,
        })
    }

    fn signer(&self, request: &ArchiveRequest<'_>, master: &Master) -> Result<Identified> {
        let Some(signature) = request.parsed_signature() else {
            let text = "the request has no signature, or one that is over a minute old";
            return Ok(refused(401, text));
        };
        if master.has_signed(&signature, None) {
            return Ok(Ok(None));
        }
        let no_keys = Default::default();
        let ring = self.keys.ring()?.unwrap_or(&no_keys);
        // The master may have changed since the host started.
        let is_masters = |namespace| {
            (ring.master.iter().chain([master]))
                .any(|master| master.has_signed(&signature, namespace))
        };
        if is_masters(None) {
            return Ok(Ok(None));
        }
        let named = request.namespace;
        if is_dns_label(named) && (ring.is_signed_by(named, &signature) || is_masters(Some(named)))
        {
            let uid = ring.tenant_key(named).map_or("", |key| &key.uid);
            return Ok(Ok(Some(owner(named, uid))));
        }
        if let Some((name, uid)) = ring.signer(&signature) {
            return Ok(Ok(Some(owner(name, uid))));
        }
        let text = "the request is signed with neither the master nor a tenant's present key";
        Ok(refused(401, text))
    }

    fn sender(&self, request: &ArchiveRequest<'_>) -> Result<Identified> {
        if request.is_from_own_pod() || self.isolation.clone()? == Isolation::Off {
            return Ok(Ok(None));
        }
        let Some(peer) = request.peer else {
            return Ok(refused(403, "the request has no source address"));
        };
        let namespace = self.addresses.namespace_at(peer).map(|namespace| {
            let mut elsewhere = request.default_pod_namespaces.iter();
            let is_default = elsewhere.any(|name| name == namespace);
            if is_default { "default" } else { namespace }
        });
        // A pod runs for a moment before its address is reported.
        let found = namespace.and_then(|namespace| self.addresses.owner(namespace));
        found.map(|owner| Ok(Some(owner))).ok_or_else(|| {
            not_yet(format!(
                "no running pod is known to have the address {peer}: ask from a pod, or through a port-forward"
            ))
        })
    }

    fn owner_named(&self, tenant: &str, is_signed: bool) -> Result<Identified> {
        if self.isolation.clone()? == Isolation::Off {
            return Ok(Ok(None));
        }
        let found = if is_signed {
            let key = self.keys.ring()?.and_then(|ring| ring.tenant_key(tenant));
            key.map(|key| owner(tenant, &key.uid))
        } else if self.addresses.namespaces.is_none() {
            return Err(not_yet("the namespaces have not been listed yet"));
        } else {
            self.addresses.owner(tenant)
        };
        Ok(match found {
            Some(owner) => Ok(Some(owner)),
            None => refused(404, format!("{tenant} is no tenant, or has no key")),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        archives::{addresses::PodAddresses, requests::tests::request},
        keys::{
            KeyRing, tenant_key,
            tests::{hold, master, tag},
        },
    };

    const OWN: &str = "/v1/archive";
    const AS_ACME: &str = "/tenants/acme/v1/archive";
    const AS_BETA: &str = "/tenants/beta/v1/archive";

    /// The caller, the status of a refusal, or "later".
    fn outcome(evidence: &Evidence<'_>, request: &ArchiveRequest<'_>) -> String {
        match evidence.decide(request) {
            Ok(ArchiveVerdict::Admitted { caller, .. }) => caller.unwrap_or("admin".into()),
            Ok(ArchiveVerdict::Refused(status, _)) => status.to_string(),
            Err(error) if error.kind() == ErrorKind::Timeout => "later".into(),
            Err(error) => panic!("{error}"),
        }
    }

    #[test]
    fn a_signed_request_is_its_signers() {
        let mut ring = KeyRing::default();
        hold(&mut ring, "fission", "", master("rotated", "master"));
        hold(&mut ring, "acme", "1", json!(null));
        let (known, unknown) = (&Keys::Known(ring), &Keys::Unknown);
        let [acme, earlier] = ["1", "0"].map(|uid| tenant_key(b"master", "acme", uid));
        // Each has the key that signs, and the namespace that it signs for.
        for (keys, uri, key, namespace, want) in [
            (unknown, OWN, "master", None, "admin"),
            (unknown, OWN, &acme, None, "later"),
            (unknown, AS_ACME, "master", None, "later"),
            (&Keys::Off, OWN, &acme, None, "401"),
            (known, OWN, "rotated", None, "admin"),
            (known, OWN, "guess", None, "401"),
            (known, OWN, &earlier, None, "401"),
            (known, OWN, &acme, None, "acme/1"),
            (known, OWN, &acme, Some("acme"), "acme/1"),
            (known, OWN, &acme, Some("beta"), "401"),
            (known, OWN, "master", Some("static"), "static/"),
            (known, AS_ACME, "master", None, "acme/1"),
            (known, AS_BETA, "master", None, "404"),
            (known, AS_ACME, &acme, None, "acme/1"),
            (known, AS_BETA, &acme, None, "403"),
        ] {
            let evidence = Evidence {
                isolation: Ok(Isolation::Keys),
                keys,
                addresses: &Addresses::default(),
            };
            let request = ArchiveRequest {
                timestamp: "0",
                signature: &tag(key.as_bytes(), namespace, &format!("GET\n{uri}\n\n0")),
                namespace: namespace.unwrap_or_default(),
                master: b"master",
                ..request(uri)
            };
            assert_eq!(
                outcome(&evidence, &request),
                want,
                "{uri} {key} {namespace:?}"
            );
            let unsigned = ArchiveRequest {
                timestamp: "",
                ..request
            };
            assert_eq!(outcome(&evidence, &unsigned), "401");
        }
    }

    #[test]
    fn an_unsigned_request_is_that_of_the_pod_with_its_address() {
        let pods = [("acme", "10.0.0.1"), ("functions", "10.0.0.2")].map(|(namespace, ip)| {
            let pod = json!({"metadata": {"namespace": namespace, "uid": ip}, "status": {"podIPs": [{"ip": ip}]}});
            PodAddresses::of(serde_json::from_value(pod).unwrap())
        });
        let uids = [("acme", "1"), ("default", "2")].map(|(name, uid)| (name.into(), uid.into()));
        let known = &Addresses {
            pods: Some(pods.into_iter().collect()),
            namespaces: Some(uids.into_iter().collect()),
        };
        let (full, off) = (Some(Isolation::Full), Some(Isolation::Off));
        for (isolation, addresses, uri, peer, want) in [
            (None, known, OWN, "10.0.0.1", "later"),
            (None, known, OWN, "127.0.0.1", "admin"),
            (off, known, AS_BETA, "10.0.0.1", "admin"),
            (full, known, OWN, "10.0.0.1", "acme/1"),
            (full, known, OWN, "10.0.0.2", "default/2"),
            (full, known, OWN, "10.0.0.3", "later"),
            (full, known, OWN, "", "403"),
            (full, known, AS_BETA, "10.0.0.1", "403"),
            (full, known, AS_ACME, "127.0.0.1", "acme/1"),
            (full, known, AS_BETA, "127.0.0.1", "404"),
            (full, &Addresses::default(), AS_ACME, "127.0.0.1", "later"),
        ] {
            let isolation = isolation.ok_or_else(|| not_yet("the chart is not read"));
            let evidence = Evidence {
                isolation,
                keys: &Keys::Off,
                addresses,
            };
            let request = ArchiveRequest {
                peer: peer.parse().ok(),
                default_pod_namespaces: &["functions".to_owned()],
                ..request(uri)
            };
            assert_eq!(outcome(&evidence, &request), want, "{uri} from {peer}");
        }
    }
}
