//! Importing and exporting node lists.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use jiff::Timestamp;
use serde::Deserialize;
use undercroft_client::wire::ImportOptions;
use undercroft_inventory::{Import, NodeList, export_nodes};
use undercroft_model::Node;
use undercroft_model::import::{Action, Format, Note, Report};
use undercroft_store::Writer;

use crate::Site;
use crate::error::{ApiError, Result};

pub(super) async fn import(
    State(site): State<Site>,
    Query(ImportOptions { dry_run, only_new }): Query<ImportOptions>,
    file: Bytes,
) -> Result<Json<Report>> {
    let is_one_line = !file.trim_ascii().iter().any(|byte| b"\r\n".contains(byte));
    let list =
        tokio::task::spawn_blocking(move || NodeList::read(&file)).await.map_err(ApiError::internal)?;
    if dry_run {
        let enrolled = site.store.read().await?.nodes().await?;
        return Ok(Json(list.compare(&enrolled, only_new, Timestamp::now()).report));
    }
    let mut writer = site.store.write().await?;
    let Import { mut report, nodes } = list.compare(&writer.nodes().await?, only_new, Timestamp::now());
    if !report.problems.is_empty() {
        let line =
            |Note { line, message }| if is_one_line { message } else { format!("line {line}: {message}") };
        return Err(ApiError::bad(Vec::from_iter(report.problems.into_iter().map(line)).join("\n")));
    }
    for (shown, node) in report.nodes.iter_mut().zip(nodes) {
        shown.uuid = Some(node.id);
        match shown.action {
            Action::Add => writer.add_node(&node).await?,
            Action::Change => save(&mut writer, node).await?,
            Action::Keep => {}
        }
    }
    writer.commit().await?;
    Ok(Json(Report { applied: true, ..report }))
}

async fn save(writer: &mut Writer, mut node: Node) -> Result<()> {
    let old_ports = writer.node(node.id).await?.map(|old| old.ports).unwrap_or_default();
    writer.save_node(&mut node).await?;
    for port in node.ports.iter().filter(|port| !old_ports.contains(port)) {
        if old_ports.iter().any(|old| old.id == port.id) {
            writer.save_port(port).await?;
        } else {
            writer.add_port(port).await?;
        }
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExportOptions {
    #[serde(default)]
    format: Format,
}

pub(super) async fn export(
    State(site): State<Site>,
    Query(ExportOptions { format }): Query<ExportOptions>,
) -> Result<impl IntoResponse> {
    let nodes = site.store.read().await?.nodes().await?;
    let media_type = match format {
        Format::Json => "application/json",
        Format::Yaml => "application/yaml",
        Format::Csv => "text/csv; charset=utf-8",
    };
    let disposition = format!("attachment; filename=\"nodes.{format}\"");
    let headers = [(CONTENT_TYPE, media_type.to_owned()), (CONTENT_DISPOSITION, disposition)];
    Ok((headers, export_nodes(&nodes, format).map_err(ApiError::internal)?))
}
