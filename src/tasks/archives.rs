//! What the storage service reads of the cluster: whose each address is, and which Packages name
//! each archive.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use tokio::sync::mpsc;

use super::{
    chart::while_set,
    reflector::{Reflector, Update},
};
use crate::{
    archives::{
        addresses::{Addresses, Mirror, PodAddresses},
        requests::References,
    },
    base::{
        error::{Error, ErrorKind, Result},
        object::Object,
    },
    cluster::{client::Cluster, query::Query},
    state::shared::Shared,
};

/// Asks for the record of each archive that a Package names.
pub(crate) struct RecordsRequest {
    pub timeout: Duration,
    pub reply: crossbeam_channel::Sender<Result<BTreeMap<String, String>>>,
}

pub(crate) async fn serve(
    shared: &Shared,
    cluster: &Cluster,
    mut requests: mpsc::UnboundedReceiver<RecordsRequest>,
) {
    let answer = async {
        while let Some(RecordsRequest { timeout, reply }) = requests.recv().await {
            let found = tokio::time::timeout(timeout, Box::pin(records(cluster))).await;
            let message = format!("the Packages were not listed within {timeout:?}");
            let _ = reply.send(found.unwrap_or(Err(Error::new(ErrorKind::Timeout, message))));
        }
    };
    let addresses = async {
        shared.archives.needs_addresses.notified().await;
        let follow = async |is_on| {
            if is_on {
                Box::pin(follow_addresses(shared, cluster)).await;
            }
            shared.archives.addresses.store(Arc::default());
            pending().await
        };
        while_set(shared, |chart| chart.archives.isolate, follow).await;
    };
    tokio::join!(answer, addresses);
}

async fn records(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    // Namespaces first: one that is made anew meanwhile must not get its namesake's archives.
    let listed = cluster.list(&Query::namespaces()).await;
    let namespaces = listed.map_err(|failure| failure.explain("list namespaces"))?;
    let uids = namespaces.into_iter().map(name_and_uid).collect();
    let mut references = References::default();
    let packages = Query::new("/apis/fission.io/v1", None, "packages");
    let mut add = |package| references.add(&package);
    let listed = cluster.list_each(&packages, &mut add).await;
    listed.map_err(|failure| failure.explain("list packages"))?;
    Ok(references.records(&uids))
}

fn name_and_uid(namespace: Object) -> (String, String) {
    (namespace.metadata.name, namespace.metadata.uid)
}

async fn follow_addresses(shared: &Shared, cluster: &Cluster) {
    let pods = Query::new("/api/v1", None, "pods");
    tokio::join!(
        mirror(shared, cluster, pods, PodAddresses::of, |all| &mut all.pods),
        mirror(shared, cluster, Query::namespaces(), name_and_uid, |all| {
            &mut all.namespaces
        }),
    );
}

/// Keeps a map only while its watch works, since an address may pass to another tenant unseen.
async fn mirror<T>(
    shared: &Shared,
    cluster: &Cluster,
    query: Query,
    entry: fn(Object) -> (String, T),
    place: fn(&mut Addresses) -> &mut Mirror<T>,
) {
    let resource = query.resource;
    let extract = |object| Some(entry(object));
    let mut reflector = Reflector::new(shared, cluster, None, query, extract).never_cached();
    let mut has_warned = false;
    let mut map: Mirror<T> = None;
    let publish = |map: &Option<_>| {
        let mut all = Addresses::clone(&shared.archives.addresses.load());
        place(&mut all).clone_from(map);
        shared.archives.addresses.store(Arc::new(all));
    };
    loop {
        match reflector.step().await {
            Ok(None) => {}
            Ok(Some(update)) => {
                match (update, &mut map) {
                    (Update::Listed(all), map) => {
                        (*map, has_warned) = (Some(all.into_iter().collect()), false);
                    }
                    (Update::Applied(entry), Some(map)) => drop(map.insert(Arc::new(entry))),
                    (Update::Deleted((key, _)), Some(map)) => map.remove(&key),
                    (_, None) => {}
                }
                publish(&map);
            }
            Err((verb, failure)) => {
                map = None;
                publish(&map);
                if !std::mem::replace(&mut has_warned, true) {
                    let error = failure.explain(format_args!("{verb} {resource}"));
                    tracing::warn!("no pod gets an archive for now: {error}");
                }
                reflector.restart();
                reflector.rest(&failure).await;
            }
        }
    }
}
