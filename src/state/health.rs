//! Whether each of a manager's watches is alive.

use std::{collections::BTreeMap, time::Instant};

use crate::base::{
    error::{Error, ErrorKind},
    model::Status,
};

/// A watch, or something else that can be broken. The first broken one explains the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Namespaces,
    Rights,
    Profile,
    ProfileWatch,
    Provisioned(usize),
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Rights => "this role's RoleBindings",
            Self::Profile | Self::ProfileWatch => "the provisioning profile",
            Self::Provisioned(_) => "provisioned objects",
        })
    }
}

enum Pulse {
    Starting,
    Alive,
    Broken(Error),
}

pub(crate) struct Health {
    parts: BTreeMap<Part, Pulse>,
    /// The parts whose first list "synced" still waits for.
    unlisted: Vec<Part>,
    heard: Instant,
    lists: u64,
}

impl Health {
    pub fn new(needed_for_sync: Vec<Part>, now: Instant) -> Self {
        let parts = needed_for_sync.iter().map(|part| (*part, Pulse::Starting)).collect();
        Self { parts, unlisted: needed_for_sync, heard: now, lists: 0 }
    }

    pub fn expect(&mut self, part: Part) {
        self.parts.insert(part, Pulse::Starting);
    }

    pub fn forget_provisioned(&mut self) {
        self.parts.retain(|part, _| !matches!(part, Part::Provisioned(_)));
    }

    pub fn handle_listed(&mut self, part: Part) {
        self.unlisted.retain(|waiting| *waiting != part);
        self.lists += u64::from(part == Part::Namespaces);
    }

    /// Returns whether the part was broken until now.
    pub fn handle_alive(&mut self, part: Part, now: Instant) -> bool {
        if part == Part::Namespaces {
            self.heard = now;
        }
        matches!(self.parts.insert(part, Pulse::Alive), Some(Pulse::Broken(_)))
    }

    /// Returns whether this is news.
    pub fn handle_broken(&mut self, part: Part, error: &Error) -> bool {
        !matches!(self.parts.insert(part, Pulse::Broken(error.clone())), Some(Pulse::Broken(old)) if old == *error)
    }

    pub fn has_listed(&self, part: Part) -> bool {
        !self.unlisted.contains(&part)
    }

    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn is_healthy(&self) -> bool {
        self.is_synced() && self.parts.values().all(|pulse| matches!(pulse, Pulse::Alive))
    }

    pub fn problem(&self) -> Option<Error> {
        let broken = self.parts.values().find_map(|pulse| match pulse {
            Pulse::Broken(error) => Some(error.clone()),
            _ => None,
        });
        let starting = self.parts.iter().find(|(_, pulse)| matches!(pulse, Pulse::Starting)).map(|(part, _)| part);
        broken.or_else(|| {
            let part = starting.or(self.unlisted.first())?;
            Some(Error::new(ErrorKind::Cluster, format!("waiting for the API server's first answer about {part}")))
        })
    }

    pub fn status(&self, now: Instant) -> Status {
        Status {
            synced: self.is_synced(),
            healthy: self.is_healthy(),
            error: self.problem(),
            staleness: now.saturating_duration_since(self.heard),
            relists: self.lists.saturating_sub(1),
            ..Status::default()
        }
    }
}
