//! Talks to the store that all routers share, for as long as the chart names one.

use std::{
    future::pending,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use redis::{Cmd, aio::MultiplexedConnection};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::secrets::read_secret;
use crate::{
    admission::limits::{Excess, rate_of},
    base::{
        error::{Error, ErrorKind, Result},
        roles::Role,
    },
    cluster::{
        client::Cluster,
        limit_store::{self, Connection},
    },
    settings::chart::StoreSettings,
    state::{
        billing::random_id,
        limit_store::{PATIENCE, Request},
        shared::Shared,
    },
};

const TROUBLE: &str = "limit-store-down";
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn serve(shared: &Shared, cluster: &Cluster) {
    if shared
        .settings
        .own
        .role
        .is_some_and(|role| role != Role::Router)
    {
        return;
    }
    let (process, mut settings) = (random_id() as u64, StoreSettings::default());
    loop {
        let stay_connected = async {
            if settings.url.is_empty() {
                return pending().await;
            }
            loop {
                let Err(error) = Box::pin(talk(shared, cluster, &settings, process)).await;
                note_health(shared, Some(&error));
                sleep(RECONNECT_AFTER).await;
            }
        };
        settings = tokio::select! {
            chart = shared.wait_for_chart(|chart| chart.limits.store != settings) => chart.limits.store,
            () = stay_connected => return,
        };
        shared.calls.store.is_up.store(false, Relaxed);
        shared.set_trouble(TROUBLE, None);
    }
}

fn note_health(shared: &Shared, error: Option<&Error>) {
    shared.calls.store.is_up.store(error.is_none(), Relaxed);
    shared.set_trouble(TROUBLE, error);
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Cluster,
        format!("cannot use limits.store.url: {cause}"),
    )
}

fn slow() -> Error {
    failed(format_args!("no answer within {PATIENCE:?}"))
}

/// Commands reach the store in the order in which this is first polled.
async fn run(mut commands: MultiplexedConnection, command: Cmd) -> Result<i64> {
    command.query_async(&mut commands).await.map_err(failed)
}

async fn talk(
    shared: &Shared,
    cluster: &Cluster,
    settings: &StoreSettings,
    process: u64,
) -> Result<std::convert::Infallible> {
    let password = (
        "limits.store.passwordSecret",
        settings.password_secret.as_str(),
    );
    let password = read_secret(shared, cluster, password, "password").await?;
    let authorities = ("limits.store.caSecret", settings.ca_secret.as_str());
    let authorities = read_secret(shared, cluster, authorities, "ca.crt").await?;
    let connection = limit_store::connect(&settings.url, password, authorities).await;
    let Connection {
        commands,
        mut driver,
    } = connection.map_err(failed)?;

    let store = &shared.calls.store;
    let (mut inbox, mut renewals) = (store.inbox.lock().await, interval(RENEW_EVERY));
    renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut under_way = FuturesUnordered::<LocalBoxFuture<'_, Result<()>>>::new();
    let name = |permit: u64| format!("{process:x}-{permit}");
    let tell = |command| {
        run(commands.clone(), command)
            .map(|answer| answer.map(drop))
            .boxed_local()
    };
    loop {
        tokio::select! {
            () = &mut driver => return Err(failed("it closed the connection")),
            Some(result) = under_way.next() => result?,
            Some(request) = inbox.recv() => match request {
                Request::Admit { uid, limits, permit, reply } if store.is_up.load(Relaxed) => {
                    let most = limits.concurrent_calls.map(u32::from);
                    let command = limit_store::admit(&uid, rate_of(limits), most, &name(permit));
                    under_way.push(run(commands.clone(), command).map(move |answer| {
                        let _ = reply.send(match answer? {
                            0 => Ok(()),
                            ..0 => Err(Excess::Concurrency),
                            wait => Err(Excess::Rate(Duration::from_micros(wait as u64))),
                        });
                        Ok(())
                    }).boxed_local());
                }
                Request::Admit { .. } => {}
                Request::Release(uid, permit) => under_way.push(tell(limit_store::release(&uid, &name(permit)))),
                Request::ReportSlow => note_health(shared, Some(&slow())),
            },
            _ = renewals.tick() => {
                for (uid, permits) in store.to_renew() {
                    under_way.push(tell(limit_store::renew(&uid, &Vec::from_iter(permits.into_iter().map(name)))));
                }
                // A call of nobody's, since a replica or a full store still answers PING.
                let probe = limit_store::admit("probe", Some((Duration::from_micros(1), 1000)), None, "");
                let asked = Instant::now();
                under_way.push(run(commands.clone(), probe).map(move |answer| {
                    answer.map(|_| note_health(shared, (asked.elapsed() > PATIENCE).then(slow).as_ref()))
                }).boxed_local());
            }
        }
    }
}
