//! `status`: how each tenant is doing, or one in full.

mod detail;
mod gauges;

use std::collections::HashMap;

use gauges::Gauges;
use nswatch::{
    Role,
    internals::{Query, load_chart, printable, survey},
};
use serde_json::json;
use summary::Summary;

use crate::{
    args::Common,
    output::{self, Format},
    parked::{count_pods, is_parked},
    served::Roles,
    stop::Stop,
    tenant::{Row, ServedRow, Tenant},
};

mod summary;

pub async fn run(common: &Common, only: Option<&str>) -> Result<(), Stop> {
    let (cluster, home) = (common.cluster("status")?, common.fission_namespace()?);
    let chart = load_chart(&cluster, &home).await;
    let selector = common.selector(chart.as_ref().ok());
    let labelled = Query::namespaces().labelled(&selector);
    let tenants = Tenant::list(
        &cluster,
        only.map_or(labelled.clone(), |name| labelled.named(name)),
    )
    .await?;
    let chart = chart?;
    if let Some(name) = only.filter(|_| tenants.is_empty()) {
        return Err(Stop::Failed(format!(
            "no namespace {name} matches {selector}: run `nswatch doctor {name}`"
        )));
    }
    let fingerprints = survey(&cluster, &chart.desired, only).await?;
    // `status` needs no right to read the Leases, and under the chart of 0.1 no role can write one.
    let roles = match chart.settings {
        Some(_) => Roles::read(&cluster, &home).await.ok(),
        None => None,
    };
    let alive = roles.as_ref().map(Roles::alive);
    let (pods, routers, storage) = tokio::join!(
        count_pods(&cluster, only),
        Gauges::of(Role::Router, "customers", &cluster, &home, alive.as_ref()),
        Gauges::of(
            Role::Storagesvc,
            "customers",
            &cluster,
            &home,
            alive.as_ref()
        ),
    );
    let recent = |metric| Some(routers.as_ref()?.by_tenant(metric, u64::saturating_add));
    let (calls, refusals) = (
        recent("nswatch_tenant_recent_calls"),
        recent("nswatch_tenant_recent_refusals"),
    );
    let storage = storage
        .as_ref()
        .map(|it| it.by_tenant("nswatch_tenant_storage_bytes", u64::max));
    let summaries = Vec::from_iter(tenants.iter().map(|tenant| {
        let name = tenant.meta.name.as_str();
        let row = Row::new(&tenant.meta, &chart.desired, fingerprints.get(name));
        let obstacle = alive
            .as_ref()
            .map(|alive| alive.obstacle(tenant, &row, &chart.desired));
        let served = obstacle.as_ref().map(Option::is_none);
        let pods = pods
            .as_ref()
            .ok()
            .map(|all| all.get(name).copied().unwrap_or_default());
        let parked = is_parked(&row, chart.settings.as_ref(), pods);
        let detail = match (row.withheld(), obstacle.flatten()) {
            (Some(cause), _) if row.provisioned => cause,
            (Some(cause), _) => format!("{cause}, and it {}", row.detail()),
            (_, Some(obstacle)) if row.provisioned => printable(&obstacle),
            _ if parked == Some(true) => "parked".to_owned(),
            _ => row.detail(),
        };
        let own = |all: &Option<HashMap<&str, u64>>| {
            Some(all.as_ref()?.get(name).copied().unwrap_or_default())
        };
        Summary {
            standing: ServedRow { row, served },
            parked,
            pods,
            storage_bytes: own(&storage),
            recent_calls: own(&calls),
            recent_refusals: own(&refusals),
            detail,
        }
    }));
    match (only, common.output) {
        (Some(_), _) => {
            detail::print(common, &cluster, &summaries[0], chart.settings.as_ref()).await
        }
        (None, Format::Json) => Ok(output::line(json!({"tenants": summaries}))?),
        (None, _) if tenants.is_empty() => Ok(output::line(format_args!(
            "No namespace matches {selector}."
        ))?),
        (None, _) => Ok(summary::print_table(&summaries)?),
    }
}
