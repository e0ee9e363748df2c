//! Gives routes and Ingresses an owner: of two namespaces that ask for the same calls, the one that
//! is being served keeps them. The router and the doctor share it.

mod claims;
mod grants;
mod index;
mod record;
#[cfg(test)]
mod tests;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Instant,
};

use claims::Claim;
pub use grants::{Clash, Grants};
use index::Index;
pub use index::TriggerName;
use record::{Digest, Record};
pub use world::{RouteMode, Standing, World};

use crate::base::object::Object;

/// The ConfigMap in Fission's namespace that holds the record, and its key.
pub const ROUTE_RECORD: (&str, &str) = ("nswatch-routes", "record");

/// What stands in a claim's way.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// This path of the router's.
    RoutersOwn(String),
    /// This tenant's name.
    Name(Arc<str>),
    /// This trigger's path.
    Path(TriggerName),
    /// This trigger's host.
    Host(TriggerName),
    /// A host that this tenant is granted.
    Grant(Arc<str>),
}

/// Why a trigger lacks its route, or only its Ingress or HTTPRoute.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// The router still serves it.
    pub is_only_ingress: bool,
    /// The host and path that it asks for, with a `*` for any text.
    pub place: String,
    /// What has them.
    pub obstacle: Obstacle,
}

impl Loss {
    /// For the trigger's owner, who must not learn other tenants' names.
    pub fn reason(&self) -> String {
        let cause = match &self.obstacle {
            Obstacle::RoutersOwn(path) => &format!("overlaps the router's own path {path}"),
            Obstacle::Name(_) => "could lie under another tenant's name",
            Obstacle::Path(_) => "overlaps what another namespace has",
            Obstacle::Host(_) | Obstacle::Grant(_) => "is a host that another namespace has",
        };
        format!("it asks for {:?}, which {cause}", self.place)
    }
}

struct Trigger {
    /// Those of its route, and those of its Ingress.
    parts: [Vec<Claim>; 2],
    created: String,
    works: bool,
    standing: Standing,
    loss: Option<Loss>,
    /// How each part fared in the last decision.
    was: [Past; 2],
}

/// From the most senior.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Past {
    Served,
    ServedUntilEdited,
    NotServed,
}

/// All triggers, and which of them are served. Tell it what has changed, then let it decide.
pub struct RouteTable {
    triggers: BTreeMap<TriggerName, Trigger>,
    world: World,
    record: Record,
    grants: Arc<Grants>,
    statics: Index,
    tenants: Index,
    /// While triggers are only added, the others need no second look.
    added: BTreeSet<TriggerName>,
    is_outdated: bool,
}

impl RouteTable {
    /// The salt must be random. It is used only if no record is read.
    pub fn new(salt: u128) -> Self {
        Self {
            triggers: BTreeMap::new(),
            world: World::default(),
            record: Record::new(salt),
            grants: Arc::default(),
            statics: Index::default(),
            tenants: Index::default(),
            added: BTreeSet::new(),
            is_outdated: true,
        }
    }

    /// Adds or updates a trigger. One that lacks its function does not work, and so ranks lower.
    pub fn set(&mut self, trigger: &Object, works: bool) {
        let name = TriggerName {
            namespace: trigger.metadata.namespace.as_str().into(),
            name: trigger.metadata.name.as_str().into(),
        };
        let parts = [claims::of_route, claims::of_ingress].map(|of| of(&trigger.spec));
        if let Some(known) = self.triggers.get_mut(&name) {
            for (at, part) in parts.iter().enumerate() {
                if known.parts[at] != *part {
                    known.was[at] = known.was[at].max(Past::ServedUntilEdited);
                    self.is_outdated = true;
                }
            }
            (known.parts, known.works) = (parts, works);
            return;
        }
        let new = Trigger {
            parts,
            created: trigger.metadata.creation_timestamp.clone(),
            works,
            standing: Standing::default(),
            loss: None,
            was: [Past::NotServed; 2],
        };
        self.triggers.insert(name.clone(), new);
        self.added.insert(name);
    }

    /// Forgets a trigger, and frees what it held.
    pub fn remove(&mut self, name: &TriggerName) {
        self.is_outdated |= self.triggers.remove(name).is_some();
    }

    /// Takes the stored record, or an empty text if there is none.
    pub fn read_record(&mut self, text: &str, now: Instant) {
        self.is_outdated |= self.record.read(text, now);
    }

    /// The record to store, if the stored one differs.
    pub fn record_to_store(&mut self) -> Option<String> {
        let is_kept =
            self.world.mode != RouteMode::Any || !self.grants.is_empty() || self.record.is_stored();
        is_kept.then(|| self.record.offer()).flatten()
    }

    /// As of the last decision.
    pub fn grants(&self) -> &Arc<Grants> {
        &self.grants
    }

    /// Says that the last decision knew every trigger, so the rest of the record has no owner.
    pub fn handle_complete(&mut self) {
        self.record.drop_unseen(None);
    }

    /// Returns each trigger whose loss has changed.
    pub fn decide(&mut self, world: World, now: Instant) -> Vec<(TriggerName, Option<Loss>)> {
        let mut known = self.world.namespaces.iter();
        let is_new_grant = |(name, it): (_, &Standing)| {
            it.hosts.iter().next().is_some()
                && !self.world.namespaces.contains_key::<Arc<str>>(name)
        };
        self.is_outdated |= world.mode != self.world.mode
            || world.namespaces.iter().any(is_new_grant)
            || world.login_path != self.world.login_path
            || known.any(|(name, standing)| world.namespaces.get(name) != Some(standing));
        self.world = world;
        self.record.drop_unseen(Some(now));

        let mut names = Vec::from_iter(std::mem::take(&mut self.added));
        let is_whole = std::mem::take(&mut self.is_outdated) || {
            self.note_standings(&names);
            names.iter().any(|name| self.may_displace(name))
        };
        if is_whole {
            names = self.triggers.keys().cloned().collect();
            self.note_standings(&names);
            (self.statics, self.tenants) = Default::default();
        }
        let losses = self.admit(&names, is_whole, now);
        let changed = names.into_iter().zip(losses).filter(|(name, loss)| {
            self.triggers.get_mut(name).is_some_and(|trigger| {
                let has_route = loss.as_ref().is_none_or(|loss| loss.is_only_ingress);
                trigger.was = [has_route, loss.is_none()].map(|is_served| match is_served {
                    true => Past::Served,
                    false => Past::NotServed,
                });
                std::mem::replace(&mut trigger.loss, loss.clone()) != *loss
            })
        });
        changed.collect()
    }

    /// A tenant that has left keeps its standing for as long as it has triggers.
    fn note_standings(&mut self, names: &[TriggerName]) {
        for name in names {
            let standing = self.world.namespaces.get(&name.namespace);
            if let Some((trigger, standing)) = self.triggers.get_mut(name).zip(standing) {
                trigger.standing.clone_from(standing);
            }
        }
    }

    fn may_displace(&self, name: &TriggerName) -> bool {
        let Trigger {
            standing, parts, ..
        } = &self.triggers[name];
        let mut claims = parts.iter().flatten();
        standing.is_static
            || claims.any(|claim| {
                self.record
                    .is_unseen(self.record.digest(&standing.uid, claim))
            })
    }

    /// Gives each of these triggers what those before it have left.
    fn admit(&mut self, names: &[TriggerName], is_whole: bool, now: Instant) -> Vec<Option<Loss>> {
        let (mut turns, mut asked) = (Vec::new(), HashSet::new());
        let (mut losses, mut served) = (vec![None; names.len()], Vec::new());
        if is_whole {
            served = self.rank_grants();
        }
        for (at, name) in names.iter().enumerate() {
            let trigger = &self.triggers[name];
            let mut earliest = Seniority::default();
            for (part, claims) in trigger.parts.iter().enumerate() {
                if !trigger.standing.is_static && losses[at].is_none() {
                    losses[at] = self.loss_to_grant(&name.namespace, claims, part > 0);
                }
                // What lies on a tenant's own host is in nobody's way.
                let is_contested =
                    |claim: &&Claim| !self.grants.gives(&name.namespace, &claim.host);
                let claims = claims
                    .iter()
                    .filter(|claim| self.world.judges(claim))
                    .filter(is_contested);
                if trigger.standing.is_static {
                    claims.for_each(|claim| self.statics.insert(name, claim));
                    continue;
                }
                let digested = |claim| (claim, self.record.digest(&trigger.standing.uid, claim));
                let claims = Vec::from_iter(claims.map(digested));
                asked.extend(claims.iter().map(|(_, digest)| *digest));
                if !claims.is_empty() {
                    // An Ingress comes after its route, without which it is not made.
                    earliest = earliest.max(self.seniority(name, part, &claims));
                    turns.push((earliest, at, part, claims));
                }
            }
        }
        turns.sort_by_key(|&(seniority, at, part, _)| {
            (seniority, &self.triggers[&names[at]].created, at, part)
        });

        // With no record of this mode, whatever is there has been serving.
        let is_first = self.record.mode != self.world.mode.name();
        for (_, at, part, claims) in turns {
            if losses[at]
                .as_ref()
                .is_some_and(|loss| part > 0 || !loss.is_only_ingress)
            {
                continue;
            }
            let loss = claims.iter().find_map(|&(claim, digest)| {
                let is_held = is_first || self.record.rank(digest, claim.methods).is_some();
                Some(Loss {
                    obstacle: self.obstacle(&names[at].namespace, claim, is_held)?,
                    is_only_ingress: part > 0,
                    place: claim.shown(),
                })
            });
            for (claim, digest) in claims.into_iter().filter(|_| loss.is_none()) {
                self.tenants.insert(&names[at], claim);
                served.push((digest, claim.methods, names[at].namespace.clone()));
            }
            losses[at] = loss.or(losses[at].take());
        }
        if is_whole {
            let digests = served.iter().map(|&(digest, ..)| digest).collect();
            self.record.keep_only(&digests, &asked);
            self.record.mode = self.world.mode.name().to_owned();
        }
        for (digest, methods, owner) in served {
            self.record.hold(digest, methods, &owner, now);
        }
        losses
    }

    /// Returns them for the record to hold, whose order is what makes one older than another.
    fn rank_grants(&mut self) -> Vec<(Digest, u16, Arc<str>)> {
        let mut all = Vec::new();
        for (name, standing) in &self.world.namespaces {
            for claim in standing.hosts.iter().map(Claim::of_grant) {
                all.push((
                    self.record.digest(&standing.uid, &claim),
                    claim,
                    name.clone(),
                ));
            }
        }
        all.sort_by_key(|(digest, ..)| self.record.rank(*digest, 0).unwrap_or(usize::MAX));
        self.grants = Arc::new(Grants::new(
            all.iter()
                .map(|(_, claim, name)| (claim.host.clone(), name.clone())),
        ));
        all.into_iter()
            .map(|(digest, claim, name)| (digest, claim.methods, name))
            .collect()
    }

    fn loss_to_grant(
        &self,
        namespace: &str,
        claims: &[Claim],
        is_only_ingress: bool,
    ) -> Option<Loss> {
        let mut hosts = claims
            .iter()
            .filter(|claim| claim.kind.is_host() && !self.grants.is_empty());
        hosts.find_map(|claim| {
            let obstacle = Obstacle::Grant(self.grants.rival(namespace, &claim.host)?.clone());
            Some(Loss {
                obstacle,
                is_only_ingress,
                place: claim.shown(),
            })
        })
    }

    fn seniority(&self, name: &TriggerName, part: usize, claims: &[(&Claim, Digest)]) -> Seniority {
        let trigger = &self.triggers[name];
        let rank = claims.iter().try_fold(0, |latest, (claim, digest)| {
            Some(latest.max(self.record.rank(*digest, claim.methods)?))
        });
        // A trigger that was given another method while no router ran.
        let has_place = |(claim, digest): &(&Claim, Digest)| {
            !claim.kind.is_host() && self.record.rank(*digest, 0).is_some()
        };
        let past = match claims.iter().any(has_place) {
            true => trigger.was[part].min(Past::ServedUntilEdited),
            false => trigger.was[part],
        };
        let is_at_home = |(claim, _): &(&Claim, Digest)| {
            let first = claim.path.split('/').nth(1);
            first == Some(&name.namespace) || self.world.grants(&name.namespace, claim)
        };
        // What was served in the mode any has not been judged yet.
        let is_judged = self.record.mode == self.world.mode.name();
        Seniority {
            rank: rank.unwrap_or(usize::MAX),
            past: is_judged.then_some(past),
            is_broken: !trigger.works,
            is_abroad: !claims.iter().any(is_at_home),
        }
    }

    /// What came after a claim that is held does not displace it. Only the operator can, by a
    /// static route whose every call it would take.
    fn obstacle(&self, namespace: &str, claim: &Claim, is_held: bool) -> Option<Obstacle> {
        let is_host = claim.kind.is_host();
        if self.world.grants(namespace, claim) || is_held && is_host {
            return None;
        }
        if let Some(path) = self.world.routers_own(claim) {
            return Some(Obstacle::RoutersOwn(path.to_owned()));
        }
        let rival = self.statics.rival(namespace, claim, !is_held);
        match rival.or_else(|| self.tenants.rival(namespace, claim, true)) {
            Some(rival) if is_host => Some(Obstacle::Host(rival.clone())),
            Some(rival) => Some(Obstacle::Path(rival.clone())),
            None if is_held => None,
            None => self
                .world
                .name_in(namespace, claim)
                .cloned()
                .map(Obstacle::Name),
        }
    }
}

/// The least goes first. Among equals, that is the oldest trigger.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Seniority {
    rank: usize,
    past: Option<Past>,
    is_broken: bool,
    /// Its path is not under its own tenant's name.
    is_abroad: bool,
}
