//! `status` and `wait`: whether tenants are provisioned, as the cluster has it now.

use std::time::Duration;

use nswatch::{
    ErrorKind, Result,
    internals::{
        Cluster, Fingerprints, Meta, Object, Plan, Query, is_denied, load_plan, printable, survey,
    },
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Common,
    output::{self, BAD, Format, GOOD},
    stop::Stop,
};

const POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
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
    let mut obstacle = "the API server has not answered".to_owned();
    let poll = async {
        let started = std::time::Instant::now();
        loop {
            obstacle = match look(common, &cluster, name).await {
                Ok(Ok(row)) if row.provisioned => return Ok(row),
                Ok(Ok(row)) if row.state == State::Pending => format!("it {}", row.detail()),
                Ok(Ok(row)) => return Err(Stop::Failed(format!("{name} {}", row.detail()))),
                Ok(Err(obstacle)) => obstacle,
                Err(error) if error.kind() == ErrorKind::Cluster && !is_denied(&error) => {
                    error.to_string()
                }
                Err(error) => return Err(error.into()),
            };
            if timeout.is_zero() {
                return Err(give_up(name, timeout, &obstacle));
            }
            tokio::time::sleep((started.elapsed() / 10).clamp(POLL, SLOWEST_POLL)).await;
        }
    };
    // As in kubectl, a timeout of zero means "look once".
    let limit = if timeout.is_zero() {
        Duration::MAX
    } else {
        timeout
    };
    let row = tokio::time::timeout(limit, poll)
        .await
        .map_err(|_| give_up(name, timeout, &obstacle))??;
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

/// The namespace's row, or why it has none yet.
async fn look(common: &Common, cluster: &Cluster, name: &str) -> Result<Result<Row, String>> {
    let Some(namespace) = namespaces(cluster, Query::namespaces().named(name))
        .await?
        .pop()
    else {
        return Ok(Err("it does not exist".to_owned()));
    };
    if !common.selector.matches(&namespace.labels) && !namespace.terminating {
        return Ok(Err(format!("it does not match {}", common.selector)));
    }
    let plan = load_plan(cluster, &common.fission_namespace()?).await?;
    Ok(Ok(Row::new(
        &namespace,
        &plan,
        survey(cluster, &plan, Some(name)).await?.get(name),
    )))
}
