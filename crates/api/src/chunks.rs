//! Manifests and chunks, by their hashes, for both listeners. Among nodes, only an agent with an order knows where
//! to begin.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use axum::body::Bytes;
use axum::extract::{Path, State};
use memmap2::MmapOptions;
use undercroft_model::Digest;

use crate::Site;
use crate::error::{ApiError, Result};

pub(crate) async fn manifest(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Bytes> {
    serve(site.chunks.manifest_path(digest), read).await
}

pub(crate) async fn chunk(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Bytes> {
    serve(site.chunks.chunk_path(digest), read).await
}

/// Only for plain HTTP, where the kernel alone reads the bytes. If NFS loses the file meanwhile, the kernel fails the
/// connection, whereas TLS would end the process with SIGBUS.
pub(crate) async fn mapped_chunk(State(site): State<Site>, Path(digest): Path<Digest>) -> Result<Bytes> {
    serve(site.chunks.chunk_path(digest), map).await
}

async fn serve(path: PathBuf, load: fn(&std::path::Path) -> io::Result<Bytes>) -> Result<Bytes> {
    let load = move || {
        load(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => ApiError::not_found("nothing has that digest"),
            _ => ApiError::internal(format!("{}: {error}", path.display())),
        })
    };
    tokio::task::spawn_blocking(load).await.map_err(ApiError::internal)?
}

fn read(path: &std::path::Path) -> io::Result<Bytes> {
    fs::read(path).map(Bytes::from)
}

/// The socket takes the bytes from the page cache, so any number of clients share one copy. They are read in here,
/// where waiting for the disk holds up no other request.
#[expect(unsafe_code, reason = "there is no safe way to map a file")]
fn map(path: &std::path::Path) -> io::Result<Bytes> {
    // SAFETY: the store never changes a file. It replaces or unlinks it, which leaves a mapping as it was.
    let mapped = unsafe { MmapOptions::new().map(&File::open(path)?) }?;
    // Unlike a page fault, this reports a disk's error. Kernels before 5.14 do not know it.
    match mapped.advise(memmap2::Advice::PopulateRead) {
        Err(error) if error.kind() != ErrorKind::InvalidInput => Err(error),
        _ => Ok(Bytes::from_owner(mapped)),
    }
}
