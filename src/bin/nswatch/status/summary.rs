//! What `status` shows of every tenant.

use std::io;

use serde::Serialize;

use crate::{
    output::{self, BAD, GOOD, NOTABLE},
    tenant::ServedRow,
};

/// `None` is what could not be found out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub standing: ServedRow,
    pub parked: Option<bool>,
    pub pods: Option<u64>,
    pub storage_bytes: Option<u64>,
    pub recent_calls: Option<u64>,
    pub recent_refusals: Option<u64>,
    #[serde(skip)]
    pub detail: String,
}

pub fn count(number: Option<u64>) -> String {
    number.map_or("?".to_owned(), |number| number.to_string())
}

/// As Kubernetes writes a quantity.
pub fn size(bytes: Option<u64>) -> String {
    let Some(bytes @ 1024..) = bytes else {
        return count(bytes);
    };
    let steps = bytes.ilog2() / 10;
    let unit = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][steps as usize - 1];
    format!("{:.1}{unit}", bytes as f64 / (1_u64 << (10 * steps)) as f64)
}

pub fn answer(answer: Option<bool>, width: usize) -> String {
    let (style, word) = match answer {
        Some(true) => (GOOD, "yes"),
        Some(false) => (BAD, "no"),
        None => (NOTABLE, "unknown"),
    };
    format!(
        "{style}{word}{style:#}{:1$}",
        "",
        width.saturating_sub(word.len())
    )
}

pub fn print_table(all: &[Summary]) -> io::Result<()> {
    let rows = || all.iter().map(|it| &it.standing.row);
    let names = rows()
        .map(|row| row.name.len())
        .fold("NAMESPACE".len(), usize::max);
    let plans = rows()
        .filter_map(|row| row.plan.as_deref())
        .map(str::len)
        .fold("PLAN".len(), usize::max);
    output::line(format_args!(
        "{:names$}   PROVISIONED   SERVED    {:plans$}   PODS   STORAGE    CALLS      REFUSED    DETAIL",
        "NAMESPACE", "PLAN"
    ))?;
    all.iter().try_for_each(|it| {
        let ServedRow { row, served } = &it.standing;
        let line = format!(
            "{:names$}   {}{}{:plans$}   {:6} {:10} {:10} {:10} {}",
            row.name,
            answer(Some(row.provisioned), 14),
            answer(*served, 10),
            row.plan.as_deref().unwrap_or("-"),
            count(it.pods),
            size(it.storage_bytes),
            count(it.recent_calls),
            count(it.recent_refusals),
            it.detail
        );
        output::line(line.trim_end())
    })
}
