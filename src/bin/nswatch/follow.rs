//! The commands that run until interrupted: `watch` and `provision`.

use std::{
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, SystemTime},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use nswatch::{
    Condition, ErrorKind, EventKind, Manager, Outcome, Reason, Removal, SubscribeOptions,
};
use serde::Serialize;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    args::Common,
    output::{
        BAD, Format, GOOD, NOTABLE, {self},
    },
    stop::Stop,
};

const HEALTH_CHECK: Duration = Duration::from_millis(100);
const LAST_LINES: Duration = Duration::from_secs(1);

type Ending = Result<(), Stop>;

#[derive(Serialize)]
struct Line<'a> {
    event: &'a str,
    name: &'a str,
    uid: &'a str,
    reason: &'a str,
    time: String,
}

impl Line<'_> {
    fn print(&self, format: Format) -> std::io::Result<()> {
        let Self {
            event,
            name,
            reason,
            time,
            ..
        } = self;
        let style = match *event {
            "added" => GOOD,
            "removed" => BAD,
            _ => NOTABLE,
        };
        match format {
            Format::Json => output::line(serde_json::to_string(self)?),
            Format::Text if name.is_empty() => {
                output::line(format_args!("{time} {style}{event}{style:#}"))
            }
            Format::Text => {
                output::line(format!("{time} {style}{event:7}{style:#} {name} {reason}").trim_end())
            }
        }
    }
}

pub fn watch(common: &Common) -> Ending {
    let (end, ended) = until_interrupted()?;
    let mut options = common.options("watch");
    options.removal = Removal::DispatchRemove;
    let manager = Arc::new(Manager::open(options)?);
    let format = common.output;
    let print = move |line: Line<'_>| {
        if let Err(error) = line.print(format) {
            let _ = end.send(Err(error.into()));
        }
    };

    let mut subscriber = SubscribeOptions::new("watch");
    subscriber.kinds = vec![EventKind::Added, EventKind::Removed];
    let print_event = print.clone();
    manager.subscribe(subscriber, move |delivery| {
        let event = delivery.event();
        print_event(Line {
            event: event.kind.as_str(),
            name: event.tenant.name(),
            uid: event.tenant.uid(),
            reason: event.reason.map_or("", Reason::as_str),
            time: output::timestamp(event.tenant.updated_at()),
        });
        delivery.complete(Outcome::Done);
    })?;
    let waiter = manager.clone();
    thread::spawn(move || {
        // Settled too, so that the first list's tenants come before this line.
        if [Condition::Synced, Condition::Settled]
            .iter()
            .all(|step| waiter.wait(step, Duration::MAX).is_ok())
        {
            print(Line {
                event: "synced",
                name: "",
                uid: "",
                reason: "",
                time: output::timestamp(SystemTime::now()),
            });
        }
    });
    supervise(&manager, &ended)
}

pub fn provision(common: &Common, profile: Option<&Path>, removal: Option<Removal>) -> Ending {
    let (_end, ended) = until_interrupted()?;
    let read = |path: &Path| {
        std::fs::read_to_string(path).map_err(|error| {
            Stop::Failed(format!(
                "cannot read the profile {}: {error}",
                path.display()
            ))
        })
    };
    let mut options = common.options("provision");
    options.provision = true;
    options.announce = true;
    options.profile = profile.map(read).transpose()?;
    options.selector_from_chart = !common.has_selector();
    options.removal_from_chart = removal.is_none();
    options.removal = removal.unwrap_or(Removal::DispatchRemove);
    supervise(&Manager::open(options)?, &ended)
}

/// As process 1 of a container we would otherwise ignore both signals.
fn until_interrupted() -> std::io::Result<(Sender<Ending>, Receiver<Ending>)> {
    let (end, ended) = crossbeam_channel::unbounded();
    let (mut signals, interrupt) = (Signals::new([SIGINT, SIGTERM])?, end.clone());
    thread::spawn(move || {
        signals
            .forever()
            .next()
            .map(|_| interrupt.send(Ok(())).is_ok())
    });
    Ok((end, ended))
}

/// Outages are waited out. A panic ends the command, and so does a profile that is bad from the start.
fn supervise(manager: &Manager, ended: &Receiver<Ending>) -> Ending {
    let mut started = false;
    let ending = loop {
        match ended.recv_timeout(HEALTH_CHECK) {
            Ok(ending) => break ending,
            Err(RecvTimeoutError::Disconnected) => break Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        match manager.wait(&Condition::Healthy, Duration::ZERO) {
            Ok(()) => started = true,
            Err(error) if error.kind() == ErrorKind::Panic => break Err(error.into()),
            Err(_) if started => {}
            Err(_) => {
                if let Some(error) = manager
                    .status()
                    .error
                    .filter(|error| error.kind() == ErrorKind::Config)
                {
                    break Err(error.into());
                }
            }
        }
    };
    manager.close();
    let _ = manager.join(LAST_LINES);
    ending
}
