//! Finds another namespace's claim that overlaps a given one, without looking at the rest.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound::{Excluded, Included, Unbounded},
    sync::Arc,
};

use super::claims::{Claim, Kind};

/// An HTTPTrigger's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct TriggerName {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

/// How the claims on one shelf relate to the host that names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shelf {
    At,
    AllEndingWith,
    SomeEndingWith,
}

struct Holder {
    trigger: TriggerName,
    is_open: bool,
    methods: u16,
}

type Paths = BTreeMap<Vec<u8>, Vec<Holder>>;

#[derive(Default)]
pub(super) struct Index(HashMap<(Kind, Shelf), HashMap<String, Paths>>);

impl Index {
    pub fn insert(&mut self, trigger: &TriggerName, claim: &Claim) {
        let own = match claim.host.is_suffix {
            true => Shelf::AllEndingWith,
            false => Shelf::At,
        };
        let wider = claim.host.suffixes();
        let wider = wider.map(|suffix| (Shelf::SomeEndingWith, suffix));
        for (shelf, host) in wider.chain([(own, claim.host.name.as_str())]) {
            let hosts = self.0.entry((claim.kind, shelf)).or_default();
            let paths = hosts.entry(host.to_owned()).or_default();
            let holders = paths.entry(claim.path.clone().into()).or_default();
            // Two namespaces are enough, since one of them is always another's.
            let alike = |holder: &&Holder| {
                (holder.is_open, holder.methods) == (claim.is_open, claim.methods)
            };
            let mut alike = holders.iter().filter(alike);
            let first = alike.next().map(|holder| &holder.trigger.namespace);
            if first != Some(&trigger.namespace) && alike.next().is_none() {
                holders.push(Holder {
                    trigger: trigger.clone(),
                    is_open: claim.is_open,
                    methods: claim.methods,
                });
            }
        }
    }

    /// `with_wider` also finds the claims that have more paths than this one.
    pub fn rival(&self, namespace: &str, claim: &Claim, with_wider: bool) -> Option<&TriggerName> {
        let own = match claim.host.is_suffix {
            true => Shelf::SomeEndingWith,
            false => Shelf::At,
        };
        let path = claim.path.as_bytes();
        let is_rival = |holder: &&Holder| {
            holder.methods & claim.methods != 0 && *holder.trigger.namespace != *namespace
        };
        let wider = claim.host.suffixes();
        let wider = wider.map(|suffix| (Shelf::AllEndingWith, suffix));
        let shelves = wider.chain([(own, claim.host.name.as_str())]);
        let mut shelves = shelves.flat_map(|(shelf, host)| {
            let kinds = claim.kind.rivals().iter();
            kinds.filter_map(move |&kind| self.0.get(&(kind, shelf))?.get(host))
        });
        let found = shelves.find_map(|paths| {
            let within = paths.range::<[u8], _>((Included(path), Unbounded));
            let within = within
                .take_while(|(held, _)| *held == path || claim.is_open && held.starts_with(path))
                .flat_map(|(_, holders)| holders)
                .filter(|holder| with_wider || claim.is_open || !holder.is_open);
            let above = beginnings(paths, if with_wider { path } else { &[] });
            within
                .chain(above.filter(|holder| holder.is_open))
                .find(is_rival)
        });
        found.map(|holder| &holder.trigger)
    }
}

/// The holders of each shorter path that this one starts with.
fn beginnings<'a>(paths: &'a Paths, path: &[u8]) -> impl Iterator<Item = &'a Holder> {
    let mut end = Excluded(path);
    let found = std::iter::from_fn(move || {
        loop {
            let (held, holders) = paths.range::<[u8], _>((Unbounded, end)).next_back()?;
            let shared = held.iter().zip(path).take_while(|(a, b)| a == b).count();
            if shared == held.len() {
                end = Excluded(&path[..shared]);
                return Some(holders);
            }
            end = Included(&path[..shared]);
        }
    });
    found.flatten()
}
