//! Follows the pods' addresses, for a router whose `/fission-function/` asks for no signature.

use std::{future::pending, sync::Arc};

use super::{
    chart::while_set,
    reflector::{Reflector, Update},
};
use crate::{
    admission::{
        decision::judges_sources,
        sources::{Pod, Pods},
    },
    cluster::{client::Cluster, query::Query},
    state::shared::Shared,
};

pub(crate) async fn follow(shared: &Shared, cluster: &Cluster) {
    shared.calls.needs_sources.notified().await;
    let follow = async |is_on| {
        if is_on {
            Box::pin(follow_pods(shared, cluster)).await;
        }
        shared.calls.sources.store(None);
        pending().await
    };
    while_set(shared, judges_sources, follow).await;
}

/// The last addresses outlast a broken watch, so that triggers go on firing in an outage.
async fn follow_pods(shared: &Shared, cluster: &Cluster) {
    let (query, extract) = (Query::new("/api/v1", None, "pods"), |pod| {
        Some(Pod::of(pod))
    });
    let mut reflector = Reflector::new(shared, cluster, None, query, extract).never_cached();
    let (mut pods, mut has_warned) = (Pods::default(), false);
    loop {
        match reflector.step().await {
            Ok(None) => continue,
            Ok(Some(Update::Listed(all))) => {
                pods = Pods::default();
                all.into_iter().for_each(|pod| pods.insert(pod));
            }
            Ok(Some(Update::Applied(pod))) => pods.insert(pod),
            Ok(Some(Update::Deleted(pod))) => pods.remove(&pod),
            Err((verb, failure)) => {
                if !std::mem::replace(&mut has_warned, true) {
                    let error = failure.explain(format_args!("{verb} pods"));
                    tracing::warn!("no new pod may call /fission-function/ for now: {error}");
                }
                reflector.rest(&failure).await;
                continue;
            }
        }
        has_warned = false;
        let sources = Arc::new(pods.sources.clone());
        shared.calls.sources.store(Some(sources));
    }
}
