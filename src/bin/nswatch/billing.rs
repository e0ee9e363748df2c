//! `billing`: the events that wait in the cluster, and those that the receiver has refused.

use nswatch::internals::{Pages, Treatment, printable};
use serde_json::{Value, json};

use crate::{
    args::Common,
    output::{self, Format},
    stop::Stop,
};

pub async fn run(common: &Common, treatment: Treatment) -> Result<(), Stop> {
    let (cluster, namespace) = (&common.cluster("billing")?, &common.fission_namespace()?);
    let (pages, mut waiting, mut refused) = (Pages { cluster, namespace }, 0, Vec::new());
    for (name, page) in pages.summaries().await? {
        waiting += page.waiting;
        if page.refused > 0 {
            refused.extend(pages.treat_refused(&name, treatment).await?);
        }
    }
    if common.output == Format::Json {
        let refused = refused
            .iter()
            .map(|it| json!({"cause": it.cause, "event": it.event.json.parse::<Value>().ok()}));
        return Ok(output::line(
            json!({"waiting": waiting, "refused": Vec::from_iter(refused)}),
        )?);
    }
    for it in &refused {
        output::line(format_args!(
            "{}\n  {}",
            printable(&it.cause),
            it.event.json
        ))?;
    }
    let fate = match treatment {
        Treatment::Keep => "are set aside",
        Treatment::Resend => "that were set aside will be sent again",
        Treatment::Discard => "that were set aside are deleted",
    };
    Ok(output::line(format_args!(
        "{waiting} event(s) wait for the receiver, and {} {fate}.",
        refused.len()
    ))?)
}
