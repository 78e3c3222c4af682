//! `undercroft backup`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde::Serialize;
use tempfile::NamedTempFile;
use undercroft_image::ChunkStore;
use undercroft_model::{Digest, Image};
use undercroft_store::Snapshot;

use super::archive::{self, ADMIN_TOKEN, DATABASE, IMAGES, Label, Packer, SITE_KEY};
use super::{as_server, site_key};
use crate::cli::output::{Output, warn};
use crate::config::Location;
use crate::data_dir::DataDir;

#[derive(clap::Args)]
pub(in crate::cli) struct Backup {
    /// The file to write; this site's earlier backup of that name is replaced
    file: PathBuf,
    #[command(flatten)]
    location: Location,
}

#[derive(Serialize)]
struct Saved {
    #[serde(flatten)]
    label: Label,
    bytes: u64,
    images: usize,
    /// Each by its name, or by its digest if it has none.
    damaged_images: Vec<String>,
}

impl Backup {
    pub(in crate::cli) fn run(self, out: Output) -> Result<()> {
        let (config, data_dir) = self.location.load()?;
        let (url, shown) = (config.database_url(&data_dir, "rw"), self.file.display());
        let saved = replace(&self.file, |file| as_server(&data_dir, || save(&data_dir, &url, file)));
        let saved = saved.with_context(|| format!("cannot back up to {shown}"))?;
        warn(saved.damaged_images.iter().map(|image| {
            format!("image {image} is damaged on the server, and so in the backup; import it again")
        }));
        out.show(&saved, || {
            format!(
                "saved the database, the keys and {} image(s) in {shown} ({})\n\
                 It opens every secret of the site, so guard it as you do the server.",
                saved.images,
                HumanBytes(saved.bytes)
            )
        })
    }
}

/// The file appears whole or not at all, with mode 0600.
fn replace(path: &Path, fill: impl FnOnce(&File) -> Result<Saved>) -> Result<Saved> {
    ensure!(path != "-", "a backup cannot go to standard output; name a file");
    let earlier = earlier_backup(path)?;
    let path = std::path::absolute(path)?;
    let (dir, name) = path.parent().zip(path.file_name()).context("it is not a file's name")?;
    ensure!(dir.is_dir(), "there is no folder {}", dir.display());
    // What a kill leaves behind holds the keys, so it must be easy to see.
    let file = NamedTempFile::with_prefix_in(format!("{}.partial-", name.display()), dir)?;
    let saved = fill(file.as_file())?;
    earlier.map_or(Ok(()), |earlier| saved.check_supersedes(&earlier))?;
    file.persist(&path)?;
    File::open(dir)?.sync_all()?;
    Ok(saved)
}

fn earlier_backup(path: &Path) -> Result<Option<Label>> {
    let Ok(found) = path.symlink_metadata() else { return Ok(None) };
    let label = if found.is_file() { archive::label(&File::open(path)?) } else { None };
    label.map(Some).context("it exists, and is not a backup; name a new file")
}

impl Saved {
    fn check_supersedes(&self, earlier: &Label) -> Result<()> {
        ensure!(
            self.label.site == earlier.site,
            "it is a backup of another site, and was kept; name a new file"
        );
        ensure!(
            self.damaged_images.is_empty(),
            "it was kept, since it may have the only whole copy of these images, which are damaged on the server: \
             {}. Import them again, or name a new file",
            self.damaged_images.join(", ")
        );
        Ok(())
    }
}

async fn save(data_dir: &DataDir, url: &str, file: &File) -> Result<Saved> {
    let key = data_dir.existing_site_key()?;
    let chunks = ChunkStore::open(&data_dir.images())?;
    // Before the snapshot, so that none of its images can be collected.
    let _hold = chunks.hold().await?;
    let mut snapshot = Snapshot::take(url, site_key(&key)).await.context("cannot open the database")?;
    let release = env!("CARGO_PKG_VERSION").into();
    let site = snapshot.identity().await?;
    let label = Label { format: snapshot.format(), release, made_at: Timestamp::now(), site };

    let mut packer = Packer::new(file, &label)?;
    packer.add(SITE_KEY, key.expose().as_bytes())?;
    if let Some(token) = data_dir.stored_admin_token()? {
        packer.add(ADMIN_TOKEN, token.expose().as_bytes())?;
    }
    let mut pages = 0;
    let exported = snapshot.export(|page| {
        pages += 1;
        packer.add(&format!("{DATABASE}/{pages:05}-{}.json", page.table), &serde_json::to_vec(page)?)
    });
    exported.await?;
    let (named, mentioned) = (snapshot.images().await?, snapshot.digests().await?);
    drop(snapshot);

    let mut export = chunks.export(mentioned);
    while let Some((name, content)) = export.next_file()? {
        packer.add(&format!("{IMAGES}/{name}"), &content)?;
        // Lets a signal in.
        tokio::task::yield_now().await;
    }
    let images = export.images();
    Ok(Saved {
        label,
        bytes: packer.finish()?,
        images: images.len(),
        damaged_images: damaged(&named, &images),
    })
}

/// `found` says of each image that has a manifest whether it is whole.
fn damaged(named: &[Image], found: &BTreeMap<Digest, bool>) -> Vec<String> {
    let by_name = named.iter().filter(|image| found.get(&image.digest) != Some(&true));
    let nameless =
        found.iter().filter(|(digest, whole)| !**whole && named.iter().all(|image| image.digest != **digest));
    by_name.map(|image| image.name.clone()).chain(nameless.map(|(digest, _)| digest.to_string())).collect()
}
