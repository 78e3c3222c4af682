//! `undercroft image import`. Paths and URLs are opened here, with the user's own rights; the server gets only bytes.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use tokio_util::io::ReaderStream;
use undercroft_client::wire::ImageUpload;
use undercroft_image::boot::{KernelArgs, Loaders, check_kernel};
use undercroft_image::checksum::{Checksum, ChecksumFile};
use undercroft_image::{Expected, Format, whole_disk};
use undercroft_model::{Image, check_name};

use super::fetch::{Fetcher, Location};
use crate::cli::connect::connect;
use crate::cli::output::{remark, warn};
use crate::cli::progress::Meter;

/// A kernel and an initrd are held in memory.
const MAX_BOOT_FILE_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub(in crate::cli) struct Import {
    /// What templates and `node deploy --image` call it
    name: String,
    /// A file here, or an http or https URL
    #[arg(value_name = "FILE|URL")]
    pub(super) source: Location,
    /// The checksum of the file as it is, before unpacking
    #[arg(long, value_name = "[ALGORITHM:]HEX", conflicts_with = "checksum_file")]
    checksum: Option<Checksum>,
    /// A list of checksums, such as SHA256SUMS, that names the file
    #[arg(long, value_name = "FILE|URL")]
    checksum_file: Option<Location>,
    /// Refuse an image that is in another format, once unpacked
    #[arg(long, value_name = "raw|qcow2")]
    format: Option<Format>,
    /// The most that may be downloaded or uploaded, and that a compressed file may unpack to
    #[arg(long, default_value_t = Expected::DEFAULT_MAX_GIB, value_name = "GIB")]
    max_gib: u32,
    /// The image is a root partition; make a whole disk of it that boots this kernel
    #[arg(long, value_name = "FILE|URL", requires = "initrd")]
    kernel: Option<Location>,
    /// That kernel's initrd
    #[arg(long, value_name = "FILE|URL", requires = "kernel")]
    initrd: Option<Location>,
    /// More arguments for that kernel, after `root=UUID=… ro`
    #[arg(long, value_name = "TEXT", requires = "kernel")]
    kernel_args: Option<KernelArgs>,
    #[command(flatten)]
    fetcher: Fetcher,
}

impl Import {
    pub(super) async fn run(&self) -> Result<Image> {
        check_name("image", &self.name)?;
        let client = connect()?;
        // A refusal would otherwise come after the download, and show only as a broken upload.
        let replaced = client.images().await?.into_iter().find(|image| image.name == self.name);

        let sums = self.checksum_file().await?;
        let (file, format) = match (&self.kernel, &self.initrd) {
            (Some(kernel), Some(initrd)) => {
                (self.bootable(kernel, initrd, sums.as_ref()).await?, Some(Format::Raw))
            }
            _ => (self.image(sums.as_ref()).await?, self.format),
        };
        ensure!(
            file.metadata()?.len() <= self.expected().max_bytes,
            "{} is larger than {} GiB; if that is right, raise --max-gib",
            self.source,
            self.max_gib
        );
        let upload =
            ImageUpload { format: format.map(|format| format.to_string()), max_gib: Some(self.max_gib) };
        let meter = Arc::new(Meter::bytes(format!("importing {}", self.name)));
        let imported = client.import_image_as(&self.name, &upload, metered(file, meter.clone())?).await;
        meter.finish();
        let image = imported.with_context(|| self.source.to_string())?;
        if let Some(old) = replaced.filter(|old| old.digest != image.digest) {
            remark(format!("this replaces the image {:.12}; deployed nodes keep it", old.digest.to_string()));
        }
        Ok(image)
    }

    fn expected(&self) -> Expected {
        Expected::new(self.format, self.max_gib)
    }

    async fn checksum_file(&self) -> Result<Option<ChecksumFile>> {
        let Some(from) = &self.checksum_file else { return Ok(None) };
        let bytes = self.fetcher.read(from, None, ChecksumFile::MAX_BYTES).await?;
        Ok(Some(ChecksumFile::parse(&bytes).with_context(|| from.to_string())?))
    }

    async fn image(&self, sums: Option<&ChecksumFile>) -> Result<File> {
        let listed = sums.map(|sums| sums.require(&self.source.file_name())).transpose()?;
        let sum = listed.as_ref().or(self.checksum.as_ref());
        if sum.is_none() && matches!(self.source, Location::Url(_)) {
            warn([format!("{} is not verified; give --checksum or --checksum-file", self.source)]);
        }
        self.fetcher.open(&self.source, sum, self.expected().max_bytes).await
    }

    /// The small files come first, so that a mistake in them costs no long download.
    async fn bootable(
        &self,
        kernel: &Location,
        initrd: &Location,
        sums: Option<&ChecksumFile>,
    ) -> Result<File> {
        let loaders = Loaders::find()?;
        let kernel_bytes = self.boot_file(kernel, sums).await?;
        check_kernel(&kernel_bytes).with_context(|| kernel.to_string())?;
        let initrd_bytes = self.boot_file(initrd, sums).await?;
        ensure!(check_kernel(&initrd_bytes).is_err(), "{initrd} is a kernel, not an initrd");

        let image = self.image(sums).await?;
        ensure!(image.metadata()?.is_file(), "{} is not a regular file; copy it into one", self.source);
        let args = self.kernel_args.clone().unwrap_or_default();
        let _meter = Meter::spinner("making a bootable disk".into());
        whole_disk(image, self.expected(), &loaders, &kernel_bytes, &initrd_bytes, &args)
            .with_context(|| self.source.to_string())
    }

    async fn boot_file(&self, from: &Location, sums: Option<&ChecksumFile>) -> Result<Vec<u8>> {
        let sum = sums.map(|sums| sums.find(&from.file_name())).transpose()?.flatten();
        if sum.is_none() && (sums.is_some() || matches!(from, Location::Url(_))) {
            warn([format!("{from} is not verified; list it in a --checksum-file")]);
        }
        self.fetcher.read(from, sum.as_ref(), MAX_BOOT_FILE_BYTES).await
    }
}

fn metered(file: File, meter: Arc<Meter>) -> Result<reqwest::Body> {
    // A pipe or a device has no length.
    let total = Some(file.metadata()?.len()).filter(|bytes| *bytes > 0);
    let mut sent = 0;
    // A file by itself would go in pieces of 4 KiB, each read and written on another thread.
    let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20);
    Ok(reqwest::Body::wrap_stream(pieces.inspect_ok(move |piece| {
        sent += piece.len() as u64;
        meter.reach(sent, total);
        if Some(sent) == total {
            meter.caption("sent; the server is storing it".into());
        }
    })))
}
