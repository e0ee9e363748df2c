//! `reclaim`: gives a namespace the archives that its Packages name, and that no other owns.

use nswatch::internals::printable;

use crate::{
    args::Common,
    output::{self, Format},
    stop::Stop,
    storage::Storage,
};

pub async fn run(common: &Common, namespace: &str) -> Result<(), Stop> {
    let (cluster, home) = (common.cluster("reclaim")?, common.fission_namespace()?);
    let storage = Storage::find(&cluster, &home).await.map_err(Stop::Failed)?;
    let storage = storage.ok_or_else(|| {
        Stop::Failed(format!(
            "storagesvc has no ready pod in {home}: nswatch doctor says why"
        ))
    })?;
    let given = storage.reclaim(namespace).await.map_err(Stop::Failed)?;
    if common.output == Format::Json {
        return Ok(output::line(serde_json::json!({"reclaimed": given}))?);
    }
    for one in &given {
        output::line(printable(&format!(
            "{} (Package {})",
            one.archive, one.package
        )))?;
    }
    Ok(output::line(format_args!(
        "Gave {} archive(s) to {namespace}.",
        given.len()
    ))?)
}
