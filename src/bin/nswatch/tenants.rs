//! `status` and `wait`: whether tenants are provisioned, as the cluster has it now.

use std::time::Duration;

use nswatch::{
    Result,
    internals::{Cluster, Fingerprints, Meta, Object, Plan, Query, load_plan, printable, survey},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Common,
    output::{self, BAD, Format, GOOD},
    poll::{self, Obstacle},
    stop::Stop,
};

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
pub struct Row {
    name: String,
    uid: String,
    provisioned: bool,
    pub state: State,
    lacking: Vec<String>,
}

impl Row {
    pub fn new(namespace: &Meta, plan: &Plan, fingerprints: Option<&Fingerprints>) -> Self {
        let mut lacking =
            plan.lacking(namespace.into(), &fingerprints.copied().unwrap_or_default());
        let state = match () {
            () if namespace.terminating => State::Terminating,
            () if plan.protects(&namespace.name) => State::Refused,
            () if lacking.is_empty() => State::Provisioned,
            () => State::Pending,
        };
        lacking.retain(|_| state == State::Pending);
        let (name, uid) = (printable(&namespace.name), printable(&namespace.uid));
        Self {
            name,
            uid,
            provisioned: state == State::Provisioned,
            state,
            lacking,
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

async fn namespaces(cluster: &Cluster, query: Query) -> Result<Vec<Meta>> {
    let mut found = Vec::new();
    let mut keep = |Object { mut metadata, .. }| {
        metadata.annotations.clear();
        found.push(metadata);
    };
    let listed = cluster.list_each(&query, &mut keep).await;
    listed.map_err(|failure| failure.explain("list namespaces"))?;
    found.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

pub async fn status(common: &Common) -> Result<(), Stop> {
    let cluster = common.cluster("status")?;
    let tenants = namespaces(&cluster, Query::namespaces().labelled(&common.selector)).await?;
    let plan = load_plan(&cluster, &common.fission_namespace()?).await?;
    let fingerprints = survey(&cluster, &plan, None).await?;
    let rows: Vec<_> = tenants
        .iter()
        .map(|tenant| Row::new(tenant, &plan, fingerprints.get(&tenant.name)))
        .collect();
    if common.output == Format::Json {
        return Ok(output::line(json!({"tenants": rows}))?);
    }
    if rows.is_empty() {
        return Ok(output::line(format_args!(
            "No namespace matches {}.",
            common.selector
        ))?);
    }
    let width = rows
        .iter()
        .map(|row| row.name.len())
        .fold("NAMESPACE".len(), usize::max);
    output::line(format_args!(
        "{:width$}   PROVISIONED   DETAIL",
        "NAMESPACE"
    ))?;
    for row in &rows {
        output::line(match row.provisioned {
            true => format!("{:width$}   {GOOD}yes{GOOD:#}", row.name),
            false => format!(
                "{:width$}   {BAD}no{BAD:#}            {}",
                row.name,
                row.detail()
            ),
        })?;
    }
    Ok(())
}

pub async fn wait(common: &Common, name: &str, timeout: Duration) -> Result<(), Stop> {
    let cluster = common.cluster("wait")?;
    let row = poll::until(timeout, async || look(common, &cluster, name).await).await;
    let row = row.map_err(|obstacle| match obstacle {
        Obstacle::Lasting(cause) => Stop::Failed(cause),
        Obstacle::Passing(cause, _) => give_up(name, timeout, &cause),
    })?;
    Ok(output::line(match common.output {
        Format::Json => json!(row).to_string(),
        Format::Text => format!("{name} is provisioned"),
    })?)
}

fn give_up(name: &str, timeout: Duration, obstacle: &str) -> Stop {
    let timeout = humantime::format_duration(timeout);
    Stop::Failed(format!(
        "{name} is not provisioned after {timeout}: {obstacle}; run `nswatch doctor {name}`"
    ))
}

async fn look(common: &Common, cluster: &Cluster, name: &str) -> Result<Row, Obstacle> {
    let found = namespaces(cluster, Query::namespaces().named(name))
        .await?
        .pop();
    let namespace = found.ok_or_else(|| Obstacle::passing("it does not exist"))?;
    if !common.selector.matches(&namespace.labels) && !namespace.terminating {
        return Err(Obstacle::passing(format!(
            "it does not match {}",
            common.selector
        )));
    }
    let plan = load_plan(cluster, &common.fission_namespace()?).await?;
    let row = Row::new(
        &namespace,
        &plan,
        survey(cluster, &plan, Some(name)).await?.get(name),
    );
    match row.state {
        State::Provisioned => Ok(row),
        State::Pending => Err(Obstacle::passing(format!("it {}", row.detail()))),
        _ => Err(Obstacle::Lasting(format!("{name} {}", row.detail()))),
    }
}
