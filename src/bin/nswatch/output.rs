//! Standard output and standard error.

use std::{
    io::{
        Write, {self},
    },
    time::SystemTime,
};

use anstyle::{AnsiColor, Style};
use clap::ValueEnum;
use nswatch::{LogLevel, LogSink};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();

/// Writes and flushes one line. Colour is dropped unless this is a terminal that wants it.
pub fn line(text: impl std::fmt::Display) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(format!("{text}\n").as_bytes())?;
    stdout.flush()
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string()
}

pub fn log_sink(format: Format, least: LogLevel) -> LogSink {
    LogSink::new(least, move |level, message| {
        let (time, level) = (
            timestamp(SystemTime::now()),
            format!("{level:?}").to_lowercase(),
        );
        let text = match format {
            Format::Text => format!("{time} {level:5} {message}\n"),
            Format::Json => format!(
                "{}\n",
                serde_json::json!({"time": time, "level": level, "message": message})
            ),
        };
        // A log that nobody reads is no reason to stop.
        let _ = io::stderr().write_all(text.as_bytes());
    })
}
