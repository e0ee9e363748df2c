//! The one error type of the crate.

use std::{fmt, time::Duration};

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller passed something invalid.
    InvalidArgument,
    /// The cluster's configuration, or the provisioning profile, cannot be used.
    Config,
    /// The manager or subscription has been closed.
    Closed,
    /// There is no such tenant, subscriber or field.
    NotFound,
    /// A subscriber's name is taken, or another source holds the tenant.
    Conflict,
    /// A stated limit was reached.
    Limit,
    /// The time ran out.
    Timeout,
    /// The call would wait for the callback that made it.
    WouldDeadlock,
    /// The API server failed or refused. A retry may help.
    Cluster,
    /// The namespace cannot be provisioned. A retry will not help.
    Refused,
    /// The delivery was answered already, or its subscriber has left.
    Late,
    /// The core has stopped after an internal error.
    Panic,
}

/// An error, with a message that names the cause and, where there is one, the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The HTTP status, if the API server gave one.
    code: Option<u16>,
    retry_after: Duration,
}

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self {
            kind,
            message: printable(message.as_ref()),
            code: None,
            retry_after: Duration::ZERO,
        }
    }

    pub(crate) fn with_code(self, code: Option<u16>) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.code
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether it lasts until someone installs or mends something.
    pub(crate) fn needs_operator(&self) -> bool {
        self.is_forbidden() || self.kind == ErrorKind::Config
    }

    pub(crate) fn retrying_after(self, retry_after: Duration) -> Self {
        Self {
            retry_after,
            ..self
        }
    }

    /// The least time to let pass before another try.
    pub(crate) fn retry_after(&self) -> Duration {
        self.retry_after
    }

    pub(crate) fn is_final(&self) -> bool {
        matches!(self.kind, ErrorKind::Refused | ErrorKind::Config)
    }

    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn config(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn from_panic(payload: &(dyn std::any::Any + Send)) -> Self {
        let cause = payload
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
            .unwrap_or("no message");
        Self::new(
            ErrorKind::Panic,
            format!(
                "nswatch panicked ({cause}); close this manager, open another, and report the bug"
            ),
        )
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Whether the API server answered 401 or 403, which waiting rarely mends.
pub fn is_denied(error: &Error) -> bool {
    matches!(error.code, Some(401 | 403))
}

/// How long the API server asked to be left alone.
pub fn retry_after(error: &Error) -> Duration {
    error.retry_after
}

const MAX_MESSAGE_BYTES: usize = 2048;

/// Makes foreign text safe for one line of a log or a terminal, and bounds its length.
pub fn printable(text: &str) -> String {
    if text.len() <= MAX_MESSAGE_BYTES && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let mut line = String::with_capacity(text.len().min(MAX_MESSAGE_BYTES));
    for c in text.chars() {
        if line.len() >= MAX_MESSAGE_BYTES {
            line.push_str("...");
            break;
        }
        let reorders_or_breaks = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_or_breaks {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// An error's message followed by those of its causes, which hyper and rustls keep apart.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut cause = error.source();
    while let Some(next) = cause {
        let message = next.to_string();
        if !text.contains(&message) {
            text = format!("{text}: {message}");
        }
        cause = next.source();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn foreign_text_cannot_steer_a_terminal_or_forge_a_log_line() {
        assert_eq!(
            printable("a\u{1b}[2J\nb\0\u{202e}é"),
            "a\\u{1b}[2J\\nb\\u{0}\\u{202e}é"
        );
        assert_eq!(printable(&"x".repeat(1 << 20)).len(), 2051);
    }
}
