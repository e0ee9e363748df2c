//! Bills the pods that Fission runs.
//!
//! A process first writes down how far it is about to bill, and only then makes the records. So
//! neither a second replica nor a restart bills any moment twice.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
};

use tokio::time::sleep;

use super::pages::Pages;
use crate::{
    base::{
        error::Result,
        labels::{BUILDER_PODS, FUNCTION_PODS},
    },
    cluster::{client::Cluster, query::Query},
    state::{
        billing::now,
        shared::{Condition, Shared},
    },
    tasks::reflector::{Reflector, Update},
    usage::{
        page::{PODS_PAGE, Page},
        pods::{PodMeter, Span},
        record::{HOUR, Millis, Payer},
    },
};

pub(super) const TROUBLE: &str = "pods-not-billed";
/// A node reports a pod's start and end this much later, at most.
const LAG: Millis = 3000;
/// How much of an outage is made up for.
const LOOK_BACK: Millis = HOUR;

#[derive(Default)]
struct Watched {
    meter: RefCell<PodMeter>,
    is_current: Cell<bool>,
}

struct Biller<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    process: &'a str,
    watched: [Watched; 2],
}

pub(super) async fn bill(shared: &Shared, cluster: &Cluster, process: &str) {
    let biller = Biller {
        shared,
        cluster,
        process,
        watched: Default::default(),
    };
    tokio::join!(
        biller.follow(&biller.watched[0], FUNCTION_PODS.to_owned()),
        biller.follow(
            &biller.watched[1],
            format!("{BUILDER_PODS},!{FUNCTION_PODS}")
        ),
        biller.end_intervals(),
    );
}

impl Biller<'_> {
    fn payer(&self, name: &str) -> Option<Payer> {
        Some(Payer::of(&*self.shared.tenant(name).ok()??))
    }

    async fn follow(&self, watched: &Watched, selector: String) {
        let variables = ["FISSION_FUNCTION_NAMESPACE", "FISSION_BUILDER_NAMESPACE"];
        let elsewhere = Vec::from_iter(
            variables
                .into_iter()
                .filter_map(|name| std::env::var(name).ok()),
        );
        let extract = |pod| {
            let (uid, mut span) = Span::of(&pod, &elsewhere)?;
            span.payer = self.payer(&span.tenant);
            Some((uid, span))
        };
        let query = Query::new("/api/v1", None, "pods").labelled(selector);
        let mut reflector = Reflector::new(self.shared, self.cluster, None, query, extract);
        loop {
            let step = reflector.step().await;
            watched.is_current.set(step.is_ok());
            let meter = &watched.meter;
            match step {
                Ok(None) => {}
                Ok(Some(Update::Listed(all))) => meter.borrow_mut().handle_listed(all, now()),
                Ok(Some(Update::Applied((uid, span)))) => {
                    meter.borrow_mut().handle_applied(uid, span, now())
                }
                Ok(Some(Update::Deleted((uid, span)))) => {
                    meter.borrow_mut().handle_deleted(uid, span, now())
                }
                Err((verb, failure)) => {
                    if failure.code() == Some(403) {
                        let error = failure.explain(format_args!("{verb} pods"));
                        self.shared.set_trouble(TROUBLE, Some(&error));
                    }
                    reflector.rest(&failure).await;
                }
            }
        }
    }

    async fn end_intervals(&self) {
        let (began, mut billed, mut attempts) = (now(), 0, BTreeMap::new());
        loop {
            let interval = self.shared.usage_settings().interval();
            tokio::select! {
                () = sleep(interval) => {}
                _ = self.shared.wait_for_chart(|chart| chart.usage.interval() != interval) => {}
            }
            let knows_tenants =
                self.shared.read(|state| state.meets(&Condition::Synced)) == Ok(true);
            if !knows_tenants || !self.watched.iter().all(|it| it.is_current.get()) {
                continue;
            }
            let until = now() - LAG;
            let is_due = |it: &Watched| {
                it.meter
                    .borrow_mut()
                    .update_payers(|name| self.payer(name), billed)
            };
            let result = match self.watched.each_ref().map(is_due).contains(&true) {
                true => self.advance(began, until, &mut attempts).await,
                false => Ok(()),
            };
            self.shared.set_trouble(TROUBLE, result.as_ref().err());
            billed = if result.is_ok() {
                until
            } else {
                until - LOOK_BACK
            };
            attempts.retain(|until, _| *until > billed);
            for it in &self.watched {
                it.meter
                    .borrow_mut()
                    .forget(billed, |name| self.payer(name).is_some());
            }
        }
    }

    /// `attempts` has the start of each stretch that this process has tried to take, by its end.
    async fn advance(
        &self,
        began: Millis,
        until: Millis,
        attempts: &mut BTreeMap<Millis, Millis>,
    ) -> Result<()> {
        let take = |page: &mut Page| {
            self.bill_taken(page, attempts);
            let start = page.marks.values().copied().max().unwrap_or(began);
            if start < until {
                attempts.insert(until, start.max(until - LOOK_BACK));
                page.mark(self.process, until);
            }
            start < until
        };
        let (cluster, namespace) = (self.cluster, &self.shared.settings.fission_namespace);
        let page = Pages { cluster, namespace }.modify(PODS_PAGE, take).await?;
        self.bill_taken(&page, attempts);
        Ok(())
    }

    fn bill_taken(&self, page: &Page, attempts: &mut BTreeMap<Millis, Millis>) {
        let taken = page
            .marks
            .get(self.process)
            .and_then(|until| attempts.remove_entry(until));
        if let Some((until, start)) = taken {
            let records = self
                .watched
                .iter()
                .flat_map(|it| it.meter.borrow().records(start, until));
            self.shared
                .billing
                .change(|delivery| records.for_each(|record| delivery.outbox.add(record)));
        }
    }
}
