//! Reads and writes the pages of the backlog.

use std::time::Duration;

use http::Method;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    base::{
        error::{Error, Result},
        labels::BACKLOG_LABEL,
    },
    cluster::{client::Cluster, failure::Failure, query::Query},
    state::billing::now,
    usage::{
        outbox::Refused,
        page::{Page, Summary},
    },
};

const TRIES_AFTER_CONFLICTS: u64 = 20;

/// The backlog of billing events in Fission's namespace.
#[derive(Clone, Copy)]
pub struct Pages<'a> {
    /// Where they are.
    pub cluster: &'a Cluster,
    /// Fission's.
    pub namespace: &'a str,
}

/// What to do with the events that are set aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    /// Only read them.
    Keep,
    /// Have a router send them again.
    Resend,
    /// Delete them.
    Discard,
}

impl Pages<'_> {
    pub(super) fn query(self) -> Query {
        Query::new("/api/v1", Some(self.namespace), "configmaps").labelled(BACKLOG_LABEL)
    }

    /// Each page's name and summary.
    pub async fn summaries(self) -> Result<Vec<(String, Summary)>> {
        let pages = self.cluster.list(&self.query()).await;
        let pages =
            pages.map_err(|failure| failure.explain("list the backlog of billing events"))?;
        Ok(pages
            .into_iter()
            .map(|page| (page.metadata.name, Summary::of(&page.data)))
            .collect())
    }

    /// Returns the events that a page had set aside.
    pub async fn treat_refused(self, name: &str, treatment: Treatment) -> Result<Vec<Refused>> {
        let mut refused = Vec::new();
        let treat = |page: &mut Page| {
            refused = std::mem::take(&mut page.events.refused);
            if treatment == Treatment::Resend {
                page.events
                    .sealed
                    .extend(refused.iter().map(|it| it.event.clone()));
            }
            treatment != Treatment::Keep
        };
        self.modify(name, treat).await?;
        Ok(refused)
    }

    /// Runs `change` on the latest version, again if another process wrote first, and stores the
    /// result if it returns true. After an error without a status of 4xx, that may still happen.
    pub(super) async fn modify(
        self,
        name: &str,
        mut change: impl FnMut(&mut Page) -> bool,
    ) -> Result<Page> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.try_modify(name, &mut change).await {
                Err(failure) if failure.code() == Some(409) && tries < TRIES_AFTER_CONFLICTS => {
                    sleep(Duration::from_millis(fastrand::u64(..20 * tries))).await;
                }
                result => return result.map_err(|failure| self.explain(name, &failure)),
            }
        }
    }

    fn explain(self, name: &str, failure: &Failure) -> Error {
        failure.explain(format_args!(
            "update the ConfigMap {}/{name}",
            self.namespace
        ))
    }

    async fn try_modify(
        self,
        name: &str,
        change: &mut impl FnMut(&mut Page) -> bool,
    ) -> Result<Page, Failure> {
        let path = format!("/api/v1/namespaces/{}/configmaps/{name}", self.namespace);
        let stored = match self.cluster.get(&path).await? {
            Some(stored) => stored,
            // RBAC can hold an apply to one name, and a POST to none.
            None => self.cluster.apply(&path, &Page::blank(name)).await?,
        };
        // A full page takes some milliseconds, for which calls would wait on this thread.
        let ended = |error: tokio::task::JoinError| Failure::Transport(error.to_string());
        let decoded = spawn_blocking(move || (Page::decode(&stored), stored));
        let (page, stored) = decoded.await.map_err(ended)?;
        let mut page = page.map_err(Failure::Malformed)?;
        if !change(&mut page) {
            return Ok(page);
        }
        let encoded = spawn_blocking(move || (page.encode(stored, now()), page));
        let (config_map, page) = encoded.await.map_err(ended)?;
        self.cluster
            .call(Method::PUT, &path, Some(&config_map))
            .await?;
        Ok(page)
    }
}
