//! `backup`, `restore`, `rotate-key` and `collect`, which work on the server's own files and database.

mod archive;
mod hold;
mod restore;
mod save;

use anyhow::{Context, Result, bail};
use indicatif::HumanBytes;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use undercroft_image::{ChunkStore, Collected};
use undercroft_model::Secret;
use undercroft_store::{SiteKey, Snapshot, Store};

pub(super) use self::restore::Restore;
pub(super) use self::save::Backup;
use super::output::Output;
use crate::config::Location;
use crate::data_dir::DataDir;
use crate::upkeep;

/// Does `work` as the server's user. A signal drops it, so that it clears up after itself.
fn as_server<T: Send, F: Future<Output = Result<T>>>(
    data_dir: &DataDir,
    work: impl FnOnce() -> F + Send,
) -> Result<T> {
    data_dir.as_owner(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            tokio::select! {
                done = work() => return done,
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            bail!("interrupted")
        })
    })
}

fn site_key(secret: &Secret) -> SiteKey {
    SiteKey::new(secret.expose().as_bytes())
}

/// The key file holds both keys for as long as the database may need either, so a crash loses nothing.
pub(super) fn rotate_key(location: Location, out: Output) -> Result<()> {
    let (config, data_dir) = location.load()?;
    let url = config.database_url(&data_dir, "rw");
    let values = as_server(&data_dir, || async {
        let old = data_dir.existing_site_key()?;
        let _lock = data_dir.lock().context("stop the server first")?;
        // Unlike opening the store, this refuses a database that is not yet a site's.
        Snapshot::take(&url, site_key(&old)).await.context("cannot open the database")?;
        let store = Store::open(&url, site_key(&old)).await?;
        data_dir.mark_format()?;
        store.read().await?.require_no_server().await?;
        store.close().await;

        let store = Store::open(&url, site_key(&data_dir.add_site_key()?)).await?;
        let values = store.reseal().await.context("the site still works, with both keys")?;
        store.close().await;
        data_dir.drop_former_site_keys().map(|()| values)
    })?;
    out.show(&json!({ "values": values }), || {
        format!(
            "encrypted {values} values with a new key; earlier backups keep the old one, so make a new backup"
        )
    })
}

pub(super) fn collect(location: Location, out: Output) -> Result<()> {
    let (config, data_dir) = location.load()?;
    let url = config.database_url(&data_dir, "rw");
    let Collected { files, bytes } = as_server(&data_dir, || async {
        let key = site_key(&data_dir.existing_site_key()?);
        upkeep::collect(&ChunkStore::open(&data_dir.images())?, Snapshot::take(&url, key)).await
    })?;
    out.show(&json!({ "files": files, "bytes": bytes }), || {
        format!("removed {files} unused chunks and manifests, which took {}", HumanBytes(bytes))
    })
}
