//! Whether each of a manager's watches is alive.

use std::{collections::BTreeMap, time::Instant};

use crate::base::{
    error::{Error, ErrorKind},
    model::Status,
};

/// A watch, or something else that can be broken. The first broken one explains the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum HealthCheck {
    Namespaces,
    Rights,
    Profile,
    ProfileWatch,
    Provisioned(usize),
}

impl std::fmt::Display for HealthCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Rights => "this role's RoleBindings",
            Self::Profile | Self::ProfileWatch => "the provisioning profile",
            Self::Provisioned(_) => "provisioned objects",
        })
    }
}

enum CheckState {
    Starting,
    Alive,
    Broken(Error),
}

pub(crate) struct Health {
    checks: BTreeMap<HealthCheck, CheckState>,
    /// The checks whose first list "synced" still waits for.
    unlisted: Vec<HealthCheck>,
    heard: Instant,
    lists: u64,
}

impl Health {
    pub fn new(needed_for_sync: Vec<HealthCheck>, now: Instant) -> Self {
        let checks = needed_for_sync
            .iter()
            .map(|check| (*check, CheckState::Starting))
            .collect();
        Self {
            checks,
            unlisted: needed_for_sync,
            heard: now,
            lists: 0,
        }
    }

    pub fn expect(&mut self, check: HealthCheck) {
        self.checks.insert(check, CheckState::Starting);
    }

    pub fn forget_provisioned(&mut self) {
        self.checks
            .retain(|check, _| !matches!(check, HealthCheck::Provisioned(_)));
    }

    pub fn handle_listed(&mut self, check: HealthCheck) {
        self.unlisted.retain(|waiting| *waiting != check);
        self.lists += u64::from(check == HealthCheck::Namespaces);
    }

    /// Returns whether the check was broken until now.
    pub fn handle_alive(&mut self, check: HealthCheck, now: Instant) -> bool {
        if check == HealthCheck::Namespaces {
            self.heard = now;
        }
        matches!(
            self.checks.insert(check, CheckState::Alive),
            Some(CheckState::Broken(_))
        )
    }

    /// Returns whether this is news.
    pub fn handle_broken(&mut self, check: HealthCheck, error: &Error) -> bool {
        !matches!(self.checks.insert(check, CheckState::Broken(error.clone())), Some(CheckState::Broken(old)) if old == *error)
    }

    pub fn has_listed(&self, check: HealthCheck) -> bool {
        !self.unlisted.contains(&check)
    }

    pub fn is_synced(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn is_healthy(&self) -> bool {
        self.is_synced()
            && self
                .checks
                .values()
                .all(|state| matches!(state, CheckState::Alive))
    }

    pub fn problem(&self) -> Option<Error> {
        let broken = self.checks.values().find_map(|state| match state {
            CheckState::Broken(error) => Some(error.clone()),
            _ => None,
        });
        let starting = self
            .checks
            .iter()
            .find(|(_, state)| matches!(state, CheckState::Starting))
            .map(|(check, _)| check);
        broken.or_else(|| {
            let check = starting.or(self.unlisted.first())?;
            Some(Error::new(
                ErrorKind::Cluster,
                format!("waiting for the API server's first answer about {check}"),
            ))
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
