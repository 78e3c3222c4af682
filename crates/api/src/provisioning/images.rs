//! Manifests and chunks, by their hashes. Only an agent with an order knows where to begin.

use std::io::{self, ErrorKind};

use axum::body::Body;
use axum::extract::{Path, State};
use tokio_util::io::ReaderStream;
use undercroft_model::Digest;

use crate::Site;
use crate::error::{ApiError, Result};

const READ_BYTES: usize = 256 << 10;

/// Streamed, since a manifest can be large, and each client that is slow to read would hold a copy.
pub(super) async fn manifest(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Body> {
    let path = site.chunks.manifest_path(digest);
    let file = tokio::fs::File::open(&path).await.map_err(|error| unreadable(&path, &error))?;
    Ok(Body::from_stream(ReaderStream::with_capacity(file, READ_BYTES)))
}

pub(super) async fn chunk(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Vec<u8>> {
    let path = site.chunks.chunk_path(digest);
    tokio::fs::read(&path).await.map_err(|error| unreadable(&path, &error))
}

fn unreadable(path: &std::path::Path, error: &io::Error) -> ApiError {
    match error.kind() {
        ErrorKind::NotFound => ApiError::not_found("nothing has that digest"),
        _ => ApiError::internal(format!("{}: {error}", path.display())),
    }
}
