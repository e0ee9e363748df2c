//! The I/O thread.

use std::{
    future::pending,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};

use super::logging::LogThread;
use crate::{
    base::error::{Error, ErrorKind, Result},
    cluster::client::Cluster,
    state::{
        shared::{Notice, Shared},
        threads,
    },
    tasks::{
        announcer::Announcer,
        archives::{
            RecordsRequest, {self},
        },
        billing, chart, keys,
        leftovers::former_tenants,
        limit_store, namespaces, own_token,
        provision::{
            EnsureRequest, {self},
        },
        reviews, rights, sources, stale_pods,
    },
};

/// A call that waits for the I/O thread's answer.
pub(super) struct FormerTenantsRequest {
    pub timeout: Duration,
    pub reply: crossbeam_channel::Sender<Result<Vec<Arc<str>>>>,
}

/// What the thread needs to talk to a cluster.
pub(super) struct Io {
    pub cluster: Cluster,
    pub ensure_requests: mpsc::UnboundedReceiver<EnsureRequest>,
    pub former_requests: mpsc::UnboundedReceiver<FormerTenantsRequest>,
    pub records_requests: mpsc::UnboundedReceiver<RecordsRequest>,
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
    let Some(Io {
        cluster,
        ensure_requests,
        mut former_requests,
        records_requests,
        notices,
    }) = io
    else {
        return until_stopped(shared, pending::<()>()).await;
    };
    let (cluster, announcer) = (&cluster, Announcer::new(shared, &cluster));
    let (profiles, latest_profile) = watch::channel(shared.settings.profile.clone());
    let answer_former = async {
        while let Some(FormerTenantsRequest { timeout, reply }) = former_requests.recv().await {
            let late = || {
                Err(Error::new(
                    ErrorKind::Timeout,
                    format!("the former tenants were not found within {timeout:?}"),
                ))
            };
            let found = tokio::time::timeout(timeout, former_tenants(shared, cluster)).await;
            let _ = reply.send(found.unwrap_or_else(|_| late()));
        }
    };
    let (key_sender, new_keys) = mpsc::unbounded_channel();
    // Boxed, since a debug build would otherwise copy them all on the thread's stack.
    let tasks: [LocalBoxFuture<'_, ()>; 14] = [
        chart::follow(shared, cluster, &profiles).boxed_local(),
        namespaces::follow(shared, cluster).boxed_local(),
        rights::follow(shared, cluster).boxed_local(),
        provision::serve(shared, cluster, ensure_requests, notices, latest_profile).boxed_local(),
        stale_pods::follow(shared, cluster, new_keys).boxed_local(),
        keys::follow(shared, cluster, key_sender).boxed_local(),
        archives::serve(shared, cluster, records_requests).boxed_local(),
        reviews::serve(shared, cluster).boxed_local(),
        sources::follow(shared, cluster).boxed_local(),
        own_token::follow(shared, cluster).boxed_local(),
        billing::deliver(shared, cluster).boxed_local(),
        limit_store::serve(shared, cluster).boxed_local(),
        announcer.run().boxed_local(),
        answer_former.boxed_local(),
    ];
    // Unlike a join, this polls only the task that was woken.
    until_stopped(shared, FuturesUnordered::from_iter(tasks).count()).await;
    announcer.withdraw().await;
}

async fn until_stopped(shared: &Shared, tasks: impl Future) {
    tokio::select! {
        biased;
        () = shared.stop.notified() => {}
        () = shared.run_alarm() => {}
        () = billing::end_intervals(shared) => {}
        _ = tasks => {}
    }
}
