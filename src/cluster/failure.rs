//! Why a request failed, and how users are told.

use std::time::Duration;

use crate::base::error::{Error, ErrorKind};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// The least time between two loads of credentials, and so the rest after a 401.
pub(super) const RELOAD_GAP: Duration = Duration::from_secs(1);

/// The server's reason for a refusal.
#[derive(Clone, Debug, Default)]
pub struct ApiStatus {
    pub code: u16,
    pub message: String,
    pub retry_after: Duration,
}

/// Why a request failed.
#[derive(Clone, Debug)]
pub enum Failure {
    /// No answer, or only part of one.
    Transport(String),
    /// The server said no.
    Status(ApiStatus),
    /// The answer makes no sense.
    Malformed(String),
    /// The answer is over a stated limit.
    TooLarge(String),
}

impl Failure {
    /// The HTTP status, if the server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            _ => None,
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.code(), Some(429 | 500..)) && !self.retry_after().is_zero()
    }

    pub(crate) fn retry_after(&self) -> Duration {
        match self {
            Self::Status(status) if status.code == 401 => RELOAD_GAP,
            Self::Status(status) if status.code == 429 => status
                .retry_after
                .clamp(Duration::from_secs(1), LONGEST_RETRY_AFTER),
            Self::Status(status) => status.retry_after.min(LONGEST_RETRY_AFTER),
            _ => Duration::ZERO,
        }
    }

    /// The error for users, given what was tried, such as "list namespaces".
    pub fn explain(&self, attempt: impl std::fmt::Display) -> Error {
        let kind = if matches!(self, Self::TooLarge(_)) {
            ErrorKind::Limit
        } else {
            ErrorKind::Cluster
        };
        let cause = match self {
            Self::Transport(cause) | Self::TooLarge(cause) => cause.clone(),
            Self::Malformed(cause) => format!("the answer is malformed: {cause}"),
            Self::Status(ApiStatus { code, message, .. }) => {
                let fix = match code {
                    401 => "; check the token or client certificate",
                    403 if message.contains(" cannot ") => {
                        "; grant that right, as the nswatch chart does"
                    }
                    _ => "",
                };
                format!("HTTP {code}: {message}{fix}")
            }
        };
        Error::new(kind, format!("cannot {attempt}: {cause}"))
            .with_code(self.code())
            .retrying_after(self.retry_after())
    }
}
