//! `wait`: returns once a tenant is provisioned, or served.

use std::time::Duration;

use nswatch::internals::{Cluster, Query, load_chart, retry_after, survey};
use serde_json::json;

use crate::{
    args::{Common, Goal},
    output::{
        Format, {self},
    },
    poll::{
        Obstacle, {self},
    },
    served::Roles,
    stop::Stop,
    tenant::{Row, ServedRow, State, Tenant},
};

pub async fn run(common: &Common, name: &str, goal: Goal, timeout: Duration) -> Result<(), Stop> {
    let cluster = common.cluster("wait")?;
    let state = if goal == Goal::Served {
        "served"
    } else {
        "provisioned"
    };
    let row = poll::until(timeout, async || look(common, &cluster, name, goal).await).await;
    let row = row.map_err(|obstacle| match obstacle {
        Obstacle::Lasting(cause) => Stop::Failed(cause),
        Obstacle::Passing(cause, _) => {
            let timeout = humantime::format_duration(timeout);
            Stop::Failed(format!(
                "{name} is not {state} after {timeout}: {cause}; run `nswatch doctor {name}`"
            ))
        }
    })?;
    Ok(output::line(match (common.output, goal) {
        (Format::Json, Goal::Provisioned) => json!(row).to_string(),
        (Format::Json, Goal::Served) => json!(ServedRow {
            row,
            served: Some(true)
        })
        .to_string(),
        (Format::Text, _) => match row.withheld() {
            Some(cause) => format!("{name} is {state}, but {cause}"),
            None => format!("{name} is {state}"),
        },
    })?)
}

/// The tenant's row, if it has reached the goal.
pub async fn look(
    common: &Common,
    cluster: &Cluster,
    name: &str,
    goal: Goal,
) -> Result<Row, Obstacle> {
    let found = Tenant::list(cluster, Query::namespaces().named(name))
        .await?
        .pop();
    let tenant = found.ok_or_else(|| Obstacle::passing("it does not exist"))?;
    let home = common.fission_namespace()?;
    let chart = load_chart(cluster, &home).await;
    let selector = common.selector(chart.as_ref().ok());
    if !selector.matches(&tenant.meta.labels) && !tenant.meta.terminating {
        let pause = chart
            .err()
            .map(|error| retry_after(&error))
            .unwrap_or_default();
        return Err(Obstacle::Passing(
            format!("it does not match {selector}"),
            pause,
        ));
    }
    let chart = chart?;
    if goal == Goal::Served && chart.settings.is_none() {
        let cause = "the chart is that of nswatch 0.1, under which no role can confirm a tenant: upgrade it, or leave out --for served";
        return Err(Obstacle::Lasting(cause.to_owned()));
    }
    let fingerprints = survey(cluster, &chart.desired, Some(name)).await?;
    let row = Row::new(&tenant.meta, &chart.desired, fingerprints.get(name));
    if let Some(cause) = row.withheld().filter(|_| goal == Goal::Served) {
        return Err(Obstacle::passing(cause));
    }
    let obstacle =
        match (row.state, goal) {
            (State::Terminating | State::Refused, _) => {
                return Err(Obstacle::Lasting(format!("{name} {}", row.detail())));
            }
            (State::Pending, _) => Some(format!("it {}", row.detail())),
            (State::Provisioned, Goal::Provisioned) => None,
            (State::Provisioned, Goal::Served) => Roles::read(cluster, &home)
                .await?
                .alive()
                .obstacle(&tenant, &row, &chart.desired),
        };
    obstacle.map_or(Ok(row), |cause| Err(Obstacle::passing(cause)))
}
