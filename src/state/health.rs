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
    Chart,
    Provisioned(usize),
}

impl std::fmt::Display for HealthCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Namespaces => "namespaces",
            Self::Rights => "this role's RoleBindings",
            Self::Chart => "the chart's settings",
            Self::Profile => "the provisioning profile",
            Self::Provisioned(_) => "provisioned objects",
        })
    }
}

enum CheckState {
    Starting,
    Alive,
    Broken { error: Error, is_logged: bool },
}

pub(crate) struct Health {
    checks: BTreeMap<HealthCheck, CheckState>,
    /// The checks whose first list "synced" still waits for.
    unlisted: Vec<HealthCheck>,
    /// A refusal ends the wait for the first list, since static namespaces must not depend on it.
    pub tolerates_refusal: bool,
    was_refused: bool,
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
            tolerates_refusal: false,
            was_refused: false,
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
            Some(CheckState::Broken {
                is_logged: true,
                ..
            })
        )
    }

    /// Returns whether to log it. One missing chart refuses several watches, and is said once.
    pub fn handle_broken(&mut self, check: HealthCheck, error: &Error) -> bool {
        let waits = self.unlisted.contains(&check);
        self.was_refused |= self.tolerates_refusal && waits && error.needs_operator();
        let logged = |state: &CheckState| match state {
            CheckState::Broken {
                error,
                is_logged: true,
            } => Some(error.clone()),
            _ => None,
        };
        let is_known = self.checks.get(&check).and_then(logged).as_ref() == Some(error);
        let others = self.checks.iter().filter(|(other, _)| **other != check);
        let is_said = error.is_forbidden()
            && others
                .filter_map(|(_, state)| logged(state))
                .any(|other| other.is_forbidden());
        let is_logged = is_known || !is_said;
        self.checks.insert(
            check,
            CheckState::Broken {
                error: error.clone(),
                is_logged,
            },
        );
        is_logged && !is_known
    }

    pub fn has_all_lists(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn has_listed(&self, check: HealthCheck) -> bool {
        !self.unlisted.contains(&check)
    }

    pub fn is_synced(&self) -> bool {
        self.has_all_lists() || self.was_refused
    }

    pub fn is_healthy(&self) -> bool {
        self.has_all_lists()
            && self
                .checks
                .values()
                .all(|state| matches!(state, CheckState::Alive))
    }

    pub fn problem(&self) -> Option<Error> {
        let broken = self.checks.values().find_map(|state| match state {
            CheckState::Broken { error, .. } => Some(error.clone()),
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
