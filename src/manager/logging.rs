//! Forwards one manager's `tracing` events to the host, without ever waiting for the host.

use std::{
    fmt::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use crossbeam_channel::Sender;
use tracing::{Dispatch, Level, Metadata, field::Field, span, subscriber::Interest};

use crate::{
    base::error::{Result, printable},
    state::threads::{
        Threads, {self},
    },
};

const MAX_QUEUED_LINES: usize = 1024;

/// How much a line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LogLevel {
    /// Each list, watch and write.
    Debug,
    /// Changes of health, and provisioning.
    Info,
    /// Failures that are retried.
    Warn,
    /// Failures that are not.
    Error,
}

type WriteLine = Box<dyn FnMut(LogLevel, &str) + Send>;

/// Where a manager's logs go.
pub struct LogSink {
    least: LogLevel,
    write: WriteLine,
}

impl LogSink {
    /// `write` gets each line at or above `least`. A line has no control characters. If `write`
    /// falls 1,024 lines behind, newer ones are dropped and counted.
    pub fn new(least: LogLevel, write: impl FnMut(LogLevel, &str) + Send + 'static) -> Self {
        Self {
            least,
            write: Box::new(write),
        }
    }
}

/// Ends the log thread when dropped, after the lines before it.
pub(super) struct LogThread(Sender<Option<(LogLevel, String)>>);

impl Drop for LogThread {
    fn drop(&mut self) {
        let _ = self.0.send(None);
    }
}

pub(super) fn start(
    sink: Option<LogSink>,
    group: &Arc<Threads>,
) -> Result<(Dispatch, Option<LogThread>)> {
    let Some(LogSink { least, mut write }) = sink else {
        return Ok((tracing::dispatcher::get_default(Dispatch::clone), None));
    };
    let (lines, queue) = crossbeam_channel::unbounded::<Option<(LogLevel, String)>>();
    let dropped = Arc::new(AtomicU64::new(0));
    let forwarder = Forwarder {
        least,
        lines: lines.clone(),
        dropped: dropped.clone(),
    };
    threads::spawn("nswatch-log", &[group], move || {
        let mut write =
            |level, line: &str| drop(catch_unwind(AssertUnwindSafe(|| write(level, line))));
        while let Ok(Some((level, line))) = queue.recv() {
            write(level, &line);
            if queue.is_empty()
                && let count @ 1.. = dropped.swap(0, Ordering::Relaxed)
            {
                write(
                    LogLevel::Warn,
                    &format!("dropped {count} log lines, because the logger is slow"),
                );
            }
        }
    })?;
    Ok((Dispatch::new(forwarder), Some(LogThread(lines))))
}

struct Forwarder {
    least: LogLevel,
    lines: Sender<Option<(LogLevel, String)>>,
    dropped: Arc<AtomicU64>,
}

fn level_of(metadata: &Metadata<'_>) -> LogLevel {
    match *metadata.level() {
        Level::ERROR => LogLevel::Error,
        Level::WARN => LogLevel::Warn,
        Level::INFO => LogLevel::Info,
        _ => LogLevel::Debug,
    }
}

impl tracing::Subscriber for Forwarder {
    // The answer differs between managers, so it must not be cached.
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    // Dependencies' events are left out: we report their failures ourselves, and theirs may hold
    // headers.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && metadata.target().starts_with("nswatch")
            && level_of(metadata) >= self.least
    }

    fn event(&self, event: &tracing::Event<'_>) {
        if self.lines.len() >= MAX_QUEUED_LINES {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let _ = self
            .lines
            .send(Some((level_of(event.metadata()), printable(&line))));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
