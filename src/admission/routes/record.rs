//! Which claims are being served, from the most senior. The routers share it through a ConfigMap.
//!
//! Nothing in a trigger says since when it has had its route, and a customer can write all of it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use aws_lc_rs::digest;
use data_encoding::BASE64;

use super::claims::Claim;

/// At ten bytes each, in base64, they fit a ConfigMap.
const MOST_STORED: usize = 75_000;
/// Another router may have recorded a trigger that this one has yet to hear of.
const UNSEEN_LASTS: Duration = Duration::from_secs(60);

/// Stands for a namespace's claim, without its methods.
pub(super) type Digest = u64;

#[derive(Clone)]
struct Place {
    rank: usize,
    methods: u16,
    /// The namespace, if this router serves it.
    owner: Option<Arc<str>>,
    read_at: Instant,
}

pub(super) struct Record {
    /// The route mode that it was made in, or empty.
    pub mode: String,
    /// Keeps a customer from finding two claims with one digest.
    salt: u128,
    places: HashMap<Digest, Place>,
    next_rank: usize,
    /// What this router has seen go, while the stored record still has it.
    released: HashSet<Digest>,
    stored: Option<String>,
    offered: Option<String>,
    may_differ: bool,
}

impl Record {
    pub fn new(salt: u128) -> Self {
        Self {
            mode: String::new(),
            salt,
            places: HashMap::new(),
            next_rank: 0,
            released: HashSet::new(),
            stored: None,
            offered: None,
            may_differ: false,
        }
    }

    pub fn digest(&self, namespace_uid: &str, claim: &Claim) -> Digest {
        let mut context = digest::Context::new(&digest::SHA256);
        context.update(&self.salt.to_be_bytes());
        let (host, kind) = (&claim.host, claim.kind as u8);
        context.update(&[kind, host.is_suffix.into(), claim.is_open.into()]);
        for part in [namespace_uid, &host.name, &claim.path] {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part.as_bytes());
        }
        let hash = context.finish();
        let first = hash.as_ref().first_chunk().copied();
        Digest::from_be_bytes(first.unwrap_or_default())
    }

    /// The rank of a claim that is held with all these methods.
    pub fn rank(&self, digest: Digest, methods: u16) -> Option<usize> {
        let place = self.places.get(&digest)?;
        (place.methods & methods == methods).then_some(place.rank)
    }

    pub fn is_unseen(&self, digest: Digest) -> bool {
        let place = self.places.get(&digest);
        place.is_some_and(|place| place.owner.is_none())
    }

    pub fn hold(&mut self, digest: Digest, methods: u16, owner: &Arc<str>, now: Instant) {
        let place = self.places.entry(digest).or_insert(Place {
            rank: self.next_rank,
            methods,
            owner: None,
            read_at: now,
        });
        place.methods |= methods;
        place.owner = Some(owner.clone());
        self.next_rank += 1;
        self.released.remove(&digest);
        self.may_differ = true;
    }

    /// Lets go of all that was served or is asked for, before the rest is held again.
    pub fn keep_only(&mut self, served: &HashSet<Digest>, asked: &HashSet<Digest>) {
        self.places.retain(|digest, place| {
            if served.contains(digest) {
                place.methods = 0;
            } else if place.owner.is_some() || asked.contains(digest) {
                self.released.insert(*digest);
                return false;
            }
            true
        });
        self.may_differ = true;
    }

    /// Drops what no trigger has asked for in time, or with `None` at all.
    pub fn drop_unseen(&mut self, now: Option<Instant>) {
        let before = self.places.len();
        self.places.retain(|digest, place| {
            let may_come = now.is_some_and(|now| now < place.read_at + UNSEEN_LASTS);
            let stays = place.owner.is_some() || may_come;
            if !stays {
                self.released.insert(*digest);
            }
            stays
        });
        self.may_differ |= self.places.len() != before;
    }

    /// Takes the stored record for this router's, unless that has come from it. Returns whether it did.
    pub fn read(&mut self, text: &str, now: Instant) -> bool {
        self.may_differ = true;
        let Some((mode, salt, places)) = parse(text) else {
            self.stored = None;
            return false;
        };
        self.stored = Some(text.to_owned());
        let listed: HashSet<_> = places.iter().map(|(digest, _)| *digest).collect();
        self.released.retain(|digest| listed.contains(digest));
        if self.offered.take() == self.stored {
            return false;
        }
        let before = std::mem::take(&mut self.places);
        (self.mode, self.salt, self.next_rank) = (mode.to_owned(), salt, places.len());
        for (rank, (digest, methods)) in places.into_iter().enumerate() {
            let known = before.get(&digest);
            let place = Place {
                rank,
                methods,
                owner: known.and_then(|place| place.owner.clone()),
                read_at: known.map_or(now, |place| place.read_at),
            };
            if !self.released.contains(&digest) {
                self.places.insert(digest, place);
            }
        }
        true
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// The text to store, if the stored one differs.
    pub fn offer(&mut self) -> Option<String> {
        let text = self.may_differ.then(|| self.text());
        let text = text.filter(|text| Some(text) != self.stored.as_ref());
        self.may_differ = text.is_some();
        self.offered.clone_from(&text);
        text
    }

    fn text(&self) -> String {
        let mut places = Vec::from_iter(&self.places);
        places.sort_unstable_by_key(|(_, place)| place.rank);
        if places.len() > MOST_STORED {
            // The namespaces with the most claims go without their latest.
            let mut counts = HashMap::new();
            let mut turns = Vec::from_iter(places.iter().map(|&(digest, place)| {
                let count = counts.entry(&place.owner).or_insert(0);
                *count += 1;
                (*count, place.rank, digest, place)
            }));
            turns.sort_unstable_by_key(|&(turn, rank, ..)| (turn, rank));
            turns.truncate(MOST_STORED);
            turns.sort_unstable_by_key(|&(_, rank, ..)| rank);
            places = Vec::from_iter(turns.into_iter().map(|(.., digest, place)| (digest, place)));
        }
        let bytes = places.into_iter().flat_map(|(digest, place)| {
            let digest = digest.to_be_bytes().into_iter();
            digest.chain(place.methods.to_be_bytes())
        });
        let places = BASE64.encode(&Vec::from_iter(bytes));
        format!("{} {:x} {places}", self.mode, self.salt)
    }
}

type Parsed<'a> = (&'a str, u128, Vec<(Digest, u16)>);

fn parse(text: &str) -> Option<Parsed<'_>> {
    let mut words = text.split_whitespace();
    let (mode, salt) = (words.next()?, u128::from_str_radix(words.next()?, 16).ok()?);
    let bytes = words.next().unwrap_or_default().as_bytes();
    let bytes = BASE64.decode(bytes).ok()?;
    let places = bytes.as_chunks::<10>().0.iter();
    let places = places.map(|&[digest @ .., high, low]| {
        (
            Digest::from_be_bytes(digest),
            u16::from_be_bytes([high, low]),
        )
    });
    Some((mode, salt, places.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_record_fits_a_config_map_and_keeps_a_small_tenants_late_claim() {
        let (mut record, now) = (Record::new(u128::MAX), Instant::now());
        let (large, small) = ("large".into(), "small".into());
        record.mode = "owned".into();
        (0..80_000).for_each(|digest| record.hold(digest, 1, &large, now));
        record.hold(90_000, 3, &small, now);
        let text = record.offer().unwrap();
        assert!(text.len() < (1 << 20) - 1024);

        let mut other = Record::new(0);
        assert!(other.read(&text, now));
        assert_eq!(other.rank(90_000, 3), Some(MOST_STORED - 1));
        assert_eq!((other.rank(0, 1), other.rank(0, 3)), (Some(0), None));
        assert!(!record.read(&text, now) && record.offer().is_none());
    }
}
