//! Ends each interval of usage, and gets its events to the chart's URL.
//!
//! Only a router talks to the receiver. Other roles leave their events in the backlog, so that
//! they need neither its token nor a way to reach it.

mod backlog;
pub(crate) mod pages;
mod pods;
mod sender;

use std::{future::pending, time::Duration};

use futures_util::future::OptionFuture;
use tokio::time::sleep;

use super::chart::while_set;
use crate::{
    base::roles::Duty,
    cluster::client::Cluster,
    state::{billing::now, shared::Shared},
    usage::record::next_hour,
};

/// Also frees what is kept for tenants that have left.
pub(crate) async fn end_intervals(shared: &Shared) {
    loop {
        let (interval, started) = (shared.usage_settings().interval(), now());
        let to_the_hour = Duration::from_millis(next_hour(started) - started);
        tokio::select! {
            () = sleep(interval.min(to_the_hour)) => {}
            _ = shared.wait_for_chart(|chart| chart.usage.interval() != interval) => {}
        }
        shared.billing.end_interval();
        let mut names = Vec::from_iter(
            shared
                .calls
                .limiters()
                .names()
                .map(|name| Box::from(&**name)),
        );
        names.extend(shared.billing.meter().tenants().map(Box::<str>::from));
        for name in names.iter().filter(|name| shared.tenant(name) == Ok(None)) {
            shared.calls.limiters().forget(name);
            shared.billing.meter().forget(name);
        }
    }
}

pub(crate) async fn deliver(shared: &Shared, cluster: &Cluster) {
    let has = |duty| shared.settings.own.role.is_some_and(|role| role.has(duty));
    let (stores, sends) = (has(Duty::Bills), !has(Duty::Bills) || has(Duty::SendsBills));
    // It outlasts the settings, so that no event is lost on its way there.
    let backlog = backlog::Backlog::new(shared, cluster, sends);
    let work = async |has_receiver| {
        for trouble in [sender::TROUBLE, backlog::TROUBLE, pods::TROUBLE] {
            shared.set_trouble(trouble, None);
        }
        if has_receiver {
            let sender = sender::Sender::new(shared, cluster, &backlog);
            tokio::join!(
                OptionFuture::from(sends.then(|| Box::pin(sender.run()))),
                OptionFuture::from(stores.then(|| Box::pin(backlog.run()))),
                OptionFuture::from(has(Duty::BillsPods).then(|| Box::pin(pods::bill(
                    shared,
                    cluster,
                    &backlog.process
                )))),
            );
        }
        pending().await
    };
    while_set(shared, |chart| chart.usage.has_receiver(), work).await;
}
