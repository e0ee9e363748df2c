//! `status`: whether each tenant is provisioned and served.

use nswatch::internals::{Query, load_chart, printable, survey};
use serde_json::json;

use crate::{
    args::Common,
    output::{
        BAD, Format, GOOD, NOTABLE, {self},
    },
    parked::{count_pods, is_parked},
    served::Roles,
    stop::Stop,
    tenant::{Row, ServedRow, Tenant},
};

pub async fn run(common: &Common) -> Result<(), Stop> {
    let (cluster, home) = (common.cluster("status")?, common.fission_namespace()?);
    let chart = load_chart(&cluster, &home).await;
    let selector = common.selector(chart.as_ref().ok());
    let tenants = Tenant::list(&cluster, Query::namespaces().labelled(&selector)).await?;
    let chart = chart?;
    let fingerprints = survey(&cluster, &chart.desired, None).await?;
    // `status` needs no right to read the Leases, and under the chart of 0.1 no role can write one.
    let roles = match chart.settings {
        Some(_) => Roles::read(&cluster, &home).await.ok(),
        None => None,
    };
    let alive = roles.as_ref().map(Roles::alive);
    let pods = count_pods(&cluster, None).await.ok();
    let rows = tenants.iter().map(|tenant| {
        let row = Row::new(
            &tenant.meta,
            &chart.desired,
            fingerprints.get(&tenant.meta.name),
        );
        let obstacle = alive
            .as_ref()
            .map(|alive| alive.obstacle(tenant, &row, &chart.desired));
        let served = obstacle.as_ref().map(Option::is_none);
        let detail = match (row.withheld(), obstacle.flatten()) {
            (Some(cause), _) if row.provisioned => cause,
            (Some(cause), _) => format!("{cause}, and it {}", row.detail()),
            (_, Some(obstacle)) if row.provisioned => printable(&obstacle),
            _ => row.detail(),
        };
        let pods = (pods.as_ref()).map(|all| all.get(&row.name).copied().unwrap_or_default());
        let parked = is_parked(&row, chart.settings.as_ref(), pods);
        let detail = match parked {
            Some(true) if detail.is_empty() => "parked".to_owned(),
            _ => detail,
        };
        (ServedRow { row, served }, parked, detail)
    });
    if common.output == Format::Json {
        let rows: Vec<_> = rows
            .map(|(row, parked, _)| {
                let mut row = json!(row);
                row["parked"] = parked.into();
                row
            })
            .collect();
        return Ok(output::line(json!({"tenants": rows}))?);
    }
    if tenants.is_empty() {
        return Ok(output::line(format_args!(
            "No namespace matches {selector}."
        ))?);
    }
    let width = tenants
        .iter()
        .map(|tenant| tenant.meta.name.len())
        .fold("NAMESPACE".len(), usize::max);
    let rows: Vec<_> = rows.collect();
    let plans = rows
        .iter()
        .filter_map(|(served, ..)| served.row.plan.as_deref());
    let plan_width = plans.map(str::len).fold("PLAN".len(), usize::max);
    output::line(format_args!(
        "{:width$}   PROVISIONED   SERVED    {:plan_width$}   DETAIL",
        "NAMESPACE", "PLAN"
    ))?;
    for (ServedRow { row, served }, _, detail) in rows {
        let (provisioned, served) = (cell(Some(row.provisioned), 14), cell(served, 10));
        let (name, plan) = (&row.name, row.plan.as_deref().unwrap_or("-"));
        output::line(
            format!("{name:width$}   {provisioned}{served}{plan:plan_width$}   {detail}")
                .trim_end(),
        )?;
    }
    Ok(())
}

fn cell(answer: Option<bool>, width: usize) -> String {
    let (style, word) = match answer {
        Some(true) => (GOOD, "yes"),
        Some(false) => (BAD, "no"),
        None => (NOTABLE, "unknown"),
    };
    format!("{style}{word}{style:#}{:1$}", "", width - word.len())
}
