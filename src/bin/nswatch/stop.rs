//! How a command ends.

/// Why a command ends early.
pub enum Stop {
    /// Whoever read our output has gone, which is no error.
    PipeClosed,
    Failed(String),
    /// The output has said what is wrong.
    Findings,
}

impl From<nswatch::Error> for Stop {
    fn from(error: nswatch::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Failed(error.to_string()),
        }
    }
}
