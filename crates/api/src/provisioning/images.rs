//! Manifests and chunks, by their hashes. Only an agent with an order knows where to begin.

use std::io::ErrorKind;
use std::path::PathBuf;

use axum::extract::{Path, State};
use undercroft_model::Digest;

use crate::Site;
use crate::error::{ApiError, Result};

pub(super) async fn manifest(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Vec<u8>> {
    read(site.chunks.manifest_path(digest)).await
}

pub(super) async fn chunk(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Vec<u8>> {
    read(site.chunks.chunk_path(digest)).await
}

async fn read(path: PathBuf) -> Result<Vec<u8>> {
    tokio::fs::read(&path).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => ApiError::not_found("nothing has that digest"),
        _ => ApiError::internal(format!("{}: {error}", path.display())),
    })
}
