//! Lists and watches of a collection.

use std::time::{Duration, Instant};

use super::{
    client::{Answer, Cluster},
    failure::Failure,
    wire::{ListDecoder, WatchDecoder, message::WatchEvent},
};
use crate::base::object::Object;

const JSON: &str = "application/json";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const PAGE: &str = "500";
const MAX_EMPTY_PAGES: usize = 100;
const LIST_DEADLINE: Duration = Duration::from_secs(300);

/// A collection, and which of its objects are wanted.
#[derive(Clone, Debug)]
pub struct Query {
    path: String,
    /// Such as `pods`.
    pub resource: &'static str,
    labels: Option<String>,
    fields: Option<String>,
    accept: &'static str,
    max_objects: usize,
}

/// How fresh a list must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    Latest,
    /// From the server's cache: several times faster, but it may lag, so it must remove nobody.
    Cached,
}

impl Query {
    /// Every object of a resource, under a prefix such as `/api/v1`, in one namespace or in all.
    pub fn new(prefix: &str, namespace: Option<&str>, resource: &'static str) -> Self {
        let scope = namespace
            .map(|name| format!("/namespaces/{name}"))
            .unwrap_or_default();
        // Our protobuf decoder knows only metadata and a binding's subjects and role.
        let compact = matches!(
            resource,
            "namespaces" | "serviceaccounts" | "rolebindings" | "clusterrolebindings"
        );
        Self {
            path: format!("{prefix}{scope}/{resource}"),
            resource,

            labels: None,
            fields: None,
            accept: if compact { PROTOBUF_OR_JSON } else { JSON },
            max_objects: 4_000_000,
        }
    }

    /// Every namespace.
    pub fn namespaces() -> Self {
        Self::new("/api/v1", None, "namespaces")
    }

    /// Only those that match a label selector.
    pub fn labelled(self, selector: impl ToString) -> Self {
        Self {
            labels: Some(selector.to_string()),
            ..self
        }
    }

    /// Only those with this name, which must be a valid one.
    pub fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }

    /// As JSON, so that objects come with their spec, status and all their metadata.
    pub fn whole(self) -> Self {
        Self {
            accept: JSON,
            ..self
        }
    }

    /// Only those that match a field selector.
    pub(crate) fn with_fields(self, selector: String) -> Self {
        Self {
            fields: Some(selector),
            ..self
        }
    }

    pub(crate) fn at_most(self, max_objects: usize) -> Self {
        Self {
            max_objects,
            ..self
        }
    }

    fn url(&self, parameters: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(
            self.labels
                .iter()
                .map(|selector| ("labelSelector", selector)),
        );
        query.extend_pairs(
            self.fields
                .iter()
                .map(|selector| ("fieldSelector", selector)),
        );
        format!("{}?{}", self.path, query.extend_pairs(parameters).finish())
    }
}

pub(crate) struct Watch<'a> {
    answer: Answer<'a>,
    decoder: WatchDecoder,
}

impl Watch<'_> {
    /// The next event, or `None` once the server has ended the watch cleanly.
    pub async fn next(&mut self) -> Result<Option<WatchEvent>, Failure> {
        loop {
            if let Some(event) = self.decoder.next_event()? {
                return Ok(Some(event));
            }
            match self.answer.chunk().await? {
                Some(chunk) => self.decoder.push(&chunk),
                None => return self.decoder.finish().map(|()| None),
            }
        }
    }
}

impl Cluster {
    /// Every object that the query matches, as of now.
    pub async fn list(&self, query: &Query) -> Result<Vec<Object>, Failure> {
        let mut objects = Vec::new();
        self.list_each(query, &mut |object| objects.push(object))
            .await?;
        Ok(objects)
    }

    /// As [`Self::list`], but holding one object at a time.
    pub async fn list_each(
        &self,
        query: &Query,
        each: &mut dyn FnMut(Object),
    ) -> Result<(), Failure> {
        self.list_pages(query, Freshness::Latest, each)
            .await
            .map(drop)
    }

    /// Returns the list's resourceVersion.
    pub(crate) async fn list_pages(
        &self,
        query: &Query,
        freshness: Freshness,
        each: &mut dyn FnMut(Object),
    ) -> Result<String, Failure> {
        let started = Instant::now();
        let (mut count, mut empty_pages) = (0, 0);
        let mut url = match freshness {
            Freshness::Cached => query.url(&[("limit", PAGE), ("resourceVersion", "0")]),
            Freshness::Latest => query.url(&[("limit", PAGE)]),
        };
        loop {
            let is_later_page = count + empty_pages > 0;
            let mut answer = self.stream(&url, query.accept, is_later_page).await?;
            let mut decoder = ListDecoder::new(answer.encoding);
            let before = count;
            while let Some(chunk) = answer.chunk().await? {
                decoder.push(&chunk, &mut |object| {
                    count += 1;
                    each(object);
                })?;
                if count > query.max_objects {
                    let (limit, resource) = (query.max_objects, query.resource);
                    return Err(Failure::TooLarge(format!(
                        "the list is over the limit of {limit} {resource}: narrow the selector, or raise max_tenants"
                    )));
                }
                if started.elapsed() > LIST_DEADLINE {
                    return Err(Failure::TooLarge(format!(
                        "the list is over the limit of {LIST_DEADLINE:?}"
                    )));
                }
            }
            let page = decoder.finish()?;
            if page.next.is_empty() {
                return Ok(page.resource_version);
            }
            empty_pages = if count == before { empty_pages + 1 } else { 0 };
            if empty_pages > MAX_EMPTY_PAGES {
                return Err(Failure::TooLarge(format!(
                    "the list is over the limit of {MAX_EMPTY_PAGES} empty pages"
                )));
            }
            url = query.url(&[("limit", PAGE), ("continue", &page.next)]);
        }
    }

    /// The store's resourceVersion now, at the cost of one object.
    pub(crate) async fn current_version(&self, query: &Query) -> Result<String, Failure> {
        // A selector would make the server scan, but RBAC may allow a query only by name.
        let any = Query {
            labels: None,
            fields: query.fields.clone().filter(|_| query.labels.is_none()),
            ..query.clone()
        };
        let mut answer = self
            .stream(&any.url(&[("limit", "1")]), query.accept, false)
            .await?;
        let mut decoder = ListDecoder::new(answer.encoding);
        let read = async {
            while let Some(chunk) = answer.chunk().await? {
                decoder.push(&chunk, &mut drop)?;
            }
            Ok(decoder.finish()?.resource_version)
        };
        let late = || {
            Err(Failure::Transport(
                "a list of one object did not end".to_owned(),
            ))
        };
        tokio::time::timeout(self.stale_after, read)
            .await
            .unwrap_or_else(|_| late())
    }

    pub(crate) async fn watch(
        &self,
        query: &Query,
        version: &str,
        seconds: u64,
    ) -> Result<Watch<'_>, Failure> {
        let url = query.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let answer = self.stream(&url, query.accept, false).await?;
        Ok(Watch {
            decoder: WatchDecoder::new(answer.encoding),
            answer,
        })
    }
}
