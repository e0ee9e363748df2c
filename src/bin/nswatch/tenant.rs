//! A tenant as the cluster has it now, and whether it is provisioned.

use nswatch::{
    Result,
    internals::{
        Cluster, DesiredState, Fingerprints, HOSTS_ANNOTATION, Meta, Object, PLAN_LABEL, Query,
        SUSPENDED_LABEL, ServedCondition, Terms, printable, served_condition,
    },
};
use serde::Serialize;

const LACKING_SHOWN: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Provisioned,
    Pending,
    Terminating,
    /// It belongs to Kubernetes or Fission.
    Refused,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    uid: String,
    pub provisioned: bool,
    pub state: State,
    pub lacking: Vec<String>,
    pub plan: Option<Box<str>>,
    pub unknown_plan: bool,
    pub suspended: bool,
}

impl Row {
    pub fn new(
        namespace: &Meta,
        desired: &DesiredState,
        fingerprints: Option<&Fingerprints>,
    ) -> Self {
        let mut lacking =
            desired.lacking(namespace.into(), &fingerprints.cloned().unwrap_or_default());
        let state = match () {
            () if namespace.terminating => State::Terminating,
            () if desired.protects(&namespace.name) => State::Refused,
            () if lacking.is_empty() => State::Provisioned,
            () => State::Pending,
        };
        lacking.retain(|_| state == State::Pending);
        let (name, uid) = (printable(&namespace.name), printable(&namespace.uid));
        let terms = Terms::of(namespace);
        Self {
            name,
            uid,
            provisioned: state == State::Provisioned,
            state,
            lacking,
            unknown_plan: has_unknown_plan(&terms, desired),
            plan: terms.plan,
            suspended: terms.is_suspended,
        }
    }

    /// Why its own labels keep it from being served, whatever it holds and whichever roles run.
    pub fn withheld(&self) -> Option<String> {
        match (self.state, &self.plan) {
            (State::Terminating | State::Refused, _) => None,
            _ if self.suspended => Some(format!("it is suspended by its label {SUSPENDED_LABEL}")),
            (_, Some(plan)) if self.unknown_plan => Some(format!(
                "its label {PLAN_LABEL} names the unknown plan {plan}"
            )),
            _ => None,
        }
    }

    pub fn detail(&self) -> String {
        match (self.state, self.lacking.len()) {
            (State::Provisioned, _) => String::new(),
            (State::Terminating, _) => "is terminating".to_owned(),
            (State::Refused, _) => {
                "belongs to Kubernetes or Fission, and cannot be a tenant".to_owned()
            }
            (State::Pending, ..=LACKING_SHOWN) => format!("lacks {}", self.lacking.join(", ")),
            (State::Pending, count) => {
                format!(
                    "lacks {} and {} more",
                    self.lacking[..LACKING_SHOWN].join(", "),
                    count - LACKING_SHOWN
                )
            }
        }
    }
}

pub fn has_unknown_plan(terms: &Terms, desired: &DesiredState) -> bool {
    let name = terms.plan.as_deref();
    name.is_some_and(|name| desired.plan_names().all(|known| known != name))
}

/// What `status` and `wait --for served` print.
#[derive(Serialize)]
pub struct ServedRow {
    #[serde(flatten)]
    pub row: Row,
    /// `None` if that cannot be known.
    pub served: Option<bool>,
}

pub struct Tenant {
    pub meta: Meta,
    pub condition: Option<ServedCondition>,
}

impl Tenant {
    pub fn of(namespace: Object) -> Self {
        let condition = served_condition(&namespace);
        let mut meta = namespace.metadata;
        meta.annotations.retain(|key, _| key == HOSTS_ANNOTATION);
        Self { meta, condition }
    }

    /// In the order of their names.
    pub async fn list(cluster: &Cluster, query: Query) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let listed = cluster
            .list_each(&query.whole(), &mut |namespace| {
                found.push(Self::of(namespace))
            })
            .await;
        listed.map_err(|failure| failure.explain("list namespaces"))?;
        found.sort_unstable_by(|a, b| a.meta.name.cmp(&b.meta.name));
        Ok(found)
    }
}
