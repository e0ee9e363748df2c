//! The I/O thread.

use std::{
    future::pending,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::sync::mpsc;

use super::logging::LogThread;
use crate::{
    base::error::{Error, ErrorKind, Result},
    cluster::client::Cluster,
    state::{
        shared::{Notice, Shared},
        threads,
    },
    tasks::{
        namespaces,
        provision::{self, EnsureRequest},
        rights,
    },
};

/// What the thread needs to talk to a cluster.
pub(super) struct Io {
    pub cluster: Cluster,
    pub requests: mpsc::UnboundedReceiver<EnsureRequest>,
    pub notices: Option<mpsc::UnboundedReceiver<Notice>>,
}

pub(super) fn start(
    shared: &Arc<Shared>,
    io: Option<Io>,
    log_thread: Option<LogThread>,
) -> Result<()> {
    let core = shared.clone();
    let (built, outcome) = crossbeam_channel::bounded(1);
    // The runtime is built and dropped on its own thread, since the caller's may be inside another.
    threads::spawn("nswatch-io", &[&shared.threads], move || {
        let _log_thread = log_thread;
        let _logs = tracing::dispatcher::set_default(&core.logs);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("nswatch-blocking")
            .build();
        let _ = built.send(runtime.as_ref().err().map(ToString::to_string));
        let Ok(runtime) = runtime else { return };
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| {
            runtime.block_on(Box::pin(run(&core, io)))
        })) {
            core.fail(&Error::from_panic(&*payload));
        }
        // A hung DNS lookup or credential plugin must not hold up the close.
        runtime.shutdown_background();
    })?;
    match outcome
        .recv()
        .unwrap_or_else(|_| Some("its thread ended".to_owned()))
    {
        None => Ok(()),
        Some(cause) => Err(Error::new(
            ErrorKind::Limit,
            format!(
                "cannot start the I/O runtime: {cause}; raise the process's limit of open files"
            ),
        )),
    }
}

/// All tasks are one future, so a panic in any of them is seen, and closing drops them all.
async fn run(shared: &Shared, io: Option<Io>) {
    let cluster_tasks = async {
        let Some(Io {
            cluster,
            requests,
            notices,
        }) = io
        else {
            return pending().await;
        };
        tokio::join!(
            namespaces::follow(shared, &cluster),
            rights::follow(shared, &cluster),
            provision::serve(shared, &cluster, requests, notices),
        );
    };
    tokio::select! {
        biased;
        () = shared.stop.notified() => {}
        () = shared.run_alarm() => {}
        () = cluster_tasks => {}
    }
}
