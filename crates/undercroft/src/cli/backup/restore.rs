//! `undercroft restore`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use undercroft_image::ChunkStore;
use undercroft_store::SiteKey;

use super::archive::{self, ADMIN_TOKEN, DATABASE, IMAGES, Label, SITE_KEY};
use super::as_server;
use super::hold::{self, Held};
use crate::cli::output::Output;
use crate::config::Location;
use crate::data_dir::DataDir;

#[derive(clap::Args)]
pub(in crate::cli) struct Restore {
    /// What `undercroft backup` wrote
    file: PathBuf,
    #[command(flatten)]
    location: Location,
}

impl Restore {
    pub(in crate::cli) fn run(self, out: Output) -> Result<()> {
        let (config, data_dir) = self.location.load()?;
        let url = config.database_url(&data_dir, "rwc");
        let attempt = || -> Result<(Label, Held)> {
            let file = File::open(&self.file)?;
            let label = archive::verify(&file)?;
            let held = as_server(&data_dir, || restore(&file, &label, &data_dir, &url))?;
            Ok((label, held))
        };
        let (label, held) = attempt().with_context(|| format!("cannot restore {}", self.file.display()))?;
        let dir = data_dir.path().display().to_string();
        out.show(&json!({ "made_at": label.made_at, "data_dir": dir, "held": held }), || {
            let mut lines = vec![format!("restored the site of {:.0} into {dir}", label.made_at)];
            lines.extend(held.advice());
            lines.push("Tokens are as they were then: revoke again any that you have revoked since.".into());
            if !data_dir.boot().exists() {
                lines.push("A backup has no boot files: make them with `undercroft ramdisk build`.".into());
            }
            lines.push("Stop the old server for good before you start this one.".into());
            lines.join("\n\n")
        })
    }
}

/// The database's commit comes last. Any failure before it drops the transaction and the vacancy, which undoes both.
async fn restore(file: &File, label: &Label, data_dir: &DataDir, url: &str) -> Result<Held> {
    let mut archive = archive::open(file)?;
    let mut files = archive::files(&mut archive)?;
    let (name, key) = files.next().context("it is empty")??;
    ensure!(name == SITE_KEY, "it has no {SITE_KEY}");

    let vacancy = data_dir.vacancy()?;
    let mut database = undercroft_store::Restore::begin(url, SiteKey::new(&key), label.format).await?;
    vacancy.put_site_key(str::from_utf8(&key)?)?;
    let chunks = ChunkStore::open(&data_dir.images())?;
    for file in files {
        let (name, content) = file?;
        match name.split_once('/') {
            None if name == ADMIN_TOKEN => vacancy.put_admin_token(str::from_utf8(&content)?)?,
            Some((DATABASE, _)) => {
                let page = serde_json::from_slice(&content).with_context(|| format!("cannot read {name}"))?;
                database.add(page).await?;
            }
            Some((IMAGES, name)) => chunks.receive(name, &content)?,
            _ => bail!("it holds {name:?}, which is no part of a backup"),
        }
        // Lets a signal in.
        tokio::task::yield_now().await;
    }
    let (mut writer, store) = database.finish().await?;
    let held = hold::everything(&mut writer, label.made_at).await?;
    data_dir.mark_format()?;
    writer.commit().await?;
    vacancy.keep()?;
    // Or a first start on the wrong database would own the images, and collect them all.
    chunks.claim(store.identity().await?)?;
    store.close().await;
    Ok(held)
}
