//! `undercroft image write`: the agent's writer, on a disk of this machine.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::json;
use undercroft_client::{Client, Error};
use undercroft_disk::{ChunkSource, Device, Manifest};
use undercroft_model::Digest;

use crate::cli::connect::connect;
use crate::cli::output::Output;
use crate::cli::progress::Meter;
use crate::cli::prompt::Consent;

#[derive(clap::Args)]
pub(in crate::cli) struct Write {
    /// The image's name
    name: String,
    /// A block device that is not in use, or a file that exists and is large enough
    device: PathBuf,
    /// Read the device first, and fetch and write only the chunks that differ, as a rebuild does
    #[arg(long)]
    changed_only: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Write {
    pub(super) async fn run(self, out: Output) -> Result<()> {
        let (name, path) = (&self.name, self.device.display().to_string());
        let source = Source { client: connect()?, fetched: AtomicU64::new(0) };
        let image = source.client.images().await?.into_iter().find(|image| image.name == *name);
        let image =
            image.with_context(|| format!("there is no image {name}; see `undercroft image list`"))?;
        let device = Device::open(&self.device, image.table.sector_size().unwrap_or(512))?;
        let manifest = Manifest::fetch(&source, image.digest).await?;
        device.check_holds(&manifest)?;
        self.consent.to_overwrite(&format!("{path}, of {}", HumanBytes(device.bytes())))?;

        let meter = Meter::bytes(format!("writing {name}"));
        let progress = |done| meter.reach(done, Some(image.bytes));
        let kept = device.copy(&manifest, self.changed_only, &source, progress).await?;
        meter.finish();
        let fetched = source.fetched.into_inner();
        let written = json!({
            "image": name, "device": path, "bytes": image.bytes, "kept_bytes": kept, "fetched_bytes": fetched,
        });
        out.show(&written, || {
            format!(
                "wrote {name} to {path}: {}, for which {} were fetched",
                HumanBytes(image.bytes),
                HumanBytes(fetched)
            )
        })
    }
}

struct Source {
    client: Client,
    fetched: AtomicU64,
}

impl Source {
    fn count(&self, answer: Result<Vec<u8>, Error>) -> io::Result<Vec<u8>> {
        let bytes = answer.map_err(|error| match error {
            // The one kind that is not tried again.
            Error::Refused { status: 401..=404, .. } => io::Error::new(io::ErrorKind::NotFound, error),
            error => io::Error::other(error),
        })?;
        self.fetched.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}

impl ChunkSource for Source {
    async fn manifest(&self, digest: Digest, limit: usize) -> io::Result<Vec<u8>> {
        self.count(self.client.manifest(digest, limit).await)
    }

    async fn chunk(&self, digest: Digest, limit: usize) -> io::Result<Vec<u8>> {
        self.count(self.client.chunk(digest, limit).await)
    }
}
