//! The `nswatch` command.

mod args;
mod billing;
mod doctor;
mod fields;
mod follow;
mod forward;
mod output;
mod parked;
mod pod;
mod poll;
mod reclaim;
mod served;
mod smoke;
mod status;
mod stop;
mod storage;
mod tenant;
mod wait;

use std::{io::Write, process::ExitCode};

use args::{Args, Command};
use clap::{CommandFactory, Parser};
use nswatch::internals::{Treatment, printable, share_terminal_with_plugins};
use stop::Stop;

fn main() -> ExitCode {
    share_terminal_with_plugins();
    match run(Args::parse()) {
        Ok(()) | Err(Stop::PipeClosed) => ExitCode::SUCCESS,
        Err(Stop::Findings) => ExitCode::FAILURE,
        Err(Stop::Failed(message)) => {
            let _ = writeln!(std::io::stderr(), "nswatch: {}", printable(&message));
            ExitCode::FAILURE
        }
    }
}

fn run(Args { common, command }: Args) -> Result<(), Stop> {
    let block_on = |work| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map(|runtime| {
                let result = runtime.block_on(work);
                // A hung credential plugin must not keep us from exiting.
                runtime.shutdown_background();
                result
            })
    };
    let work: std::pin::Pin<Box<dyn Future<Output = Result<(), Stop>>>> = match &command {
        Command::Watch => return follow::watch(&common),
        Command::Provision { profile, removal } => {
            return follow::provision(&common, profile.as_deref(), *removal);
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "nswatch", &mut script);
            return Ok(std::io::stdout().write_all(&script)?);
        }
        Command::Status { namespace } => Box::pin(status::run(&common, namespace.as_deref())),
        Command::Wait {
            namespace,
            goal,
            timeout,
        } => Box::pin(wait::run(&common, namespace, *goal, *timeout)),
        Command::Reclaim { namespace } => Box::pin(reclaim::run(&common, namespace)),
        Command::Billing { resend: true, .. } => Box::pin(billing::run(&common, Treatment::Resend)),
        Command::Billing { discard: true, .. } => {
            Box::pin(billing::run(&common, Treatment::Discard))
        }
        Command::Billing { .. } => Box::pin(billing::run(&common, Treatment::Keep)),
        Command::Smoke(smoke) => Box::pin(smoke::run(&common, smoke)),
        Command::Doctor { namespace } => Box::pin(doctor::run(&common, namespace.as_deref())),
    };
    block_on(work)?
}
