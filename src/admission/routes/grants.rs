//! Which tenant each granted host belongs to. Of two grants that cover a host, the older holds.

use std::{collections::BTreeMap, sync::Arc};

use super::claims::Host;

/// Two tenants were granted one host.
#[derive(Debug, PartialEq)]
pub struct Clash {
    /// As the annotation of `loser` has it.
    pub host: String,
    /// The tenant with the newer grant.
    pub loser: Arc<str>,
    /// The tenant that holds what they share.
    pub holder: Arc<str>,
}

#[derive(Clone, Debug)]
struct Grant {
    rank: usize,
    host: Host,
    tenant: Arc<str>,
}

/// By their names backwards, so that those below a wildcard follow it.
#[derive(Clone, Debug, Default)]
pub struct Grants(BTreeMap<String, Vec<Grant>>);

fn backwards(name: &str) -> String {
    name.chars().rev().collect()
}

impl Grants {
    /// Takes them from the oldest on.
    pub(super) fn new(oldest_first: impl Iterator<Item = (Host, Arc<str>)>) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (rank, (host, tenant)) in oldest_first.enumerate() {
            all.entry(backwards(&host.name))
                .or_default()
                .push(Grant { rank, host, tenant });
        }
        Self(all)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The oldest grant that covers all of it.
    fn covering(&self, host: &Host) -> Option<&Grant> {
        let names = host.suffixes().chain([host.name.as_str()]);
        let found = names.filter_map(|name| self.0.get(&backwards(name))?.first());
        found.min_by_key(|grant| grant.rank)
    }

    /// The tenant that a call with this `Host` header must reach.
    pub(crate) fn holder_of(&self, header: &str) -> Option<&str> {
        let grant = (!self.is_empty()).then(|| self.covering(&Host::exact(header)))??;
        Some(&grant.tenant)
    }

    /// Another tenant that holds some of it.
    pub(super) fn rival(&self, tenant: &str, host: &Host) -> Option<&Arc<str>> {
        let (whole, start) = (self.covering(host), backwards(&host.name));
        let below = self
            .0
            .range(start.clone()..)
            .take_while(|(name, _)| host.is_suffix && name.starts_with(&start));
        let holding = below.filter_map(|(_, grants)| self.covering(&grants[0].host));
        let mut holders = whole.into_iter().chain(holding).map(|grant| &grant.tenant);
        holders.find(|holder| ***holder != *tenant)
    }

    pub(super) fn gives(&self, tenant: &str, host: &Host) -> bool {
        !self.is_empty() && self.covering(host).is_some() && self.rival(tenant, host).is_none()
    }

    /// The grants that do not hold, wholly or in part.
    pub fn clashes(&self) -> impl Iterator<Item = Clash> {
        self.0
            .values()
            .flatten()
            .filter_map(|Grant { host, tenant, .. }| {
                let holder = self.rival(tenant, host)?.clone();
                let host = format!("{}{}", if host.is_suffix { "*" } else { "" }, host.name);
                Some(Clash {
                    host,
                    loser: tenant.clone(),
                    holder,
                })
            })
    }
}
