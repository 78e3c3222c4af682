//! Keeps a site from growing for ever: drops old history, and collects the images that nothing uses.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use undercroft_image::{ChunkStore, Collected};
use undercroft_store::{Error, Snapshot, Store};

use crate::config::Retention;

const INTERVAL: Duration = Duration::from_secs(60 * 60);

/// Runs until it is dropped.
pub(crate) async fn run(store: Store, chunks: ChunkStore, retention: Retention) {
    loop {
        if let Err(error) = expire(&store, retention, Timestamp::now()).await {
            tracing::error!(%error, "cannot drop old history");
        }
        if retention.collect_images {
            match collect(&chunks, store.snapshot()).await {
                Ok(Collected { files: 0, .. }) => {}
                Ok(Collected { files, bytes }) => tracing::info!(files, bytes, "removed unused image data"),
                Err(error) => tracing::error!("cannot collect unused images: {error:#}"),
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn expire(store: &Store, retention: Retention, now: Timestamp) -> Result<(), Error> {
    if let Some(cutoff) = retention.event_days.cutoff(now) {
        store.expire_events(cutoff).await?;
    }
    if let Some(cutoff) = retention.stack_event_days.cutoff(now) {
        store.expire_stack_events(cutoff).await?;
    }
    if let Some(cutoff) = retention.console_days.cutoff(now) {
        store.expire_consoles(cutoff).await?;
    }
    if let Some(cutoff) = retention.audit_days.cutoff(now) {
        store.expire_audit_trail(cutoff).await?;
    }
    Ok(())
}

/// The snapshot is awaited only once imports are kept out, so it names every image that has been imported.
pub(crate) async fn collect(
    chunks: &ChunkStore,
    snapshot: impl Future<Output = Result<Snapshot, Error>>,
) -> Result<Collected> {
    let collector = chunks.collector().await?;
    let mut snapshot = snapshot.await?;
    let (site, mentioned) = (snapshot.identity().await?, snapshot.digests().await?);
    drop(snapshot);
    Ok(tokio::task::spawn_blocking(move || collector.collect(site, &mentioned)).await??)
}
