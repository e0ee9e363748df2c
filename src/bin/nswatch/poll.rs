//! Trying something until it works.

use std::time::{Duration, Instant};

use nswatch::{
    Error, ErrorKind,
    internals::{is_denied, retry_after},
};

const FASTEST: Duration = Duration::from_millis(50);
const SLOWEST: Duration = Duration::from_secs(1);
/// A try that has taken longer than this says more than the one before it.
const HUNG: Duration = Duration::from_secs(3);

/// Why a try failed.
pub enum Obstacle {
    /// It may pass, though not sooner than this.
    Passing(String, Duration),
    Lasting(String),
}

impl Obstacle {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing(cause.into(), Duration::ZERO)
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::Cluster && !is_denied(&error) {
            Self::Passing(error.to_string(), retry_after(&error))
        } else {
            Self::Lasting(error.to_string())
        }
    }
}

/// Tries less often as time passes, and returns the last obstacle if it runs out.
/// As in kubectl, a timeout of zero means one try.
pub async fn until<T>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, Obstacle>,
) -> Result<T, Obstacle> {
    if timeout.is_zero() {
        return attempt().await;
    }
    let (started, mut last, mut asked) = (Instant::now(), None, None);
    let tries = async {
        loop {
            asked = Some(Instant::now());
            match attempt().await {
                Err(Obstacle::Passing(cause, least)) => {
                    (last, asked) = (Some(cause), None);
                    let pause = (started.elapsed() / 10).clamp(FASTEST, SLOWEST);
                    tokio::time::sleep(pause.max(least)).await;
                }
                other => return other,
            }
        }
    };
    let ended = tokio::time::timeout(timeout, tries).await;
    ended.unwrap_or_else(|_| {
        let has_hung = asked.is_some_and(|asked| asked.elapsed() > HUNG);
        Err(Obstacle::passing(match last {
            None => "no answer has come".to_owned(),
            Some(last) if has_hung => format!("the last try got no answer; before that, {last}"),
            Some(last) => last,
        }))
    })
}
