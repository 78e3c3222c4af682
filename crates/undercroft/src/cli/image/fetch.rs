//! Opens or downloads the files of an import, and verifies them.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use undercroft_image::AllowList;
use undercroft_image::checksum::Checksum;
use undercroft_image::download::{self, Downloader, Progress};

use crate::cli::output::warn;
use crate::cli::progress::Meter;

#[derive(Clone)]
pub(super) enum Location {
    File(PathBuf),
    Url(Url),
}

impl Location {
    pub(super) fn file_name(&self) -> String {
        match self {
            Self::File(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            Self::Url(url) => download::file_name(url),
        }
    }
}

impl FromStr for Location {
    type Err = <Url as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(if text.contains("://") { Self::Url(text.parse()?) } else { Self::File(text.into()) })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(out),
            Self::Url(url) => out.write_str(&download::shown(url)),
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Downloads")]
pub(super) struct Fetcher {
    /// Break off an attempt after this long without data
    #[arg(long, default_value_t = 60, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    idle_timeout: u32,
    /// Give up on a file after this long, retries included
    #[arg(long, default_value_t = 14400, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// How often to start a failed download again
    #[arg(long, default_value_t = 2, value_name = "N")]
    retries: u32,
    /// Download through this HTTP proxy
    #[arg(long, value_name = "URL")]
    proxy: Option<Url>,
}

impl Fetcher {
    /// `max_bytes` bounds a download.
    pub(super) async fn open(&self, from: &Location, sum: Option<&Checksum>, max_bytes: u64) -> Result<File> {
        if sum.is_some_and(Checksum::is_weak) {
            warn([format!("the checksum of {from} shows damage but not forgery; prefer SHA-256")]);
        }
        let path = match from {
            Location::File(path) => path,
            Location::Url(url) => {
                let file = self.download(url, sum, max_bytes).await;
                return file.with_context(|| format!("cannot download {from}"));
            }
        };
        ensure!(!path.is_dir(), "{from} is a directory; give a file");
        let file = File::open(path).with_context(|| format!("cannot read {from}"))?;
        if let Some(sum) = sum {
            let _meter = Meter::spinner(format!("verifying {}", from.file_name()));
            sum.verify(&file).with_context(|| format!("cannot use {from}"))?;
        }
        Ok(file)
    }

    pub(super) async fn read(
        &self,
        from: &Location,
        sum: Option<&Checksum>,
        max_bytes: u64,
    ) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = self.open(from, sum, max_bytes).await?;
        file.take(max_bytes + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {from}"))?;
        ensure!(!bytes.is_empty(), "{from} is empty");
        ensure!(bytes.len() as u64 <= max_bytes, "{from} is larger than the limit of {max_bytes} bytes");
        Ok(bytes)
    }

    async fn download(&self, url: &Url, sum: Option<&Checksum>, max_bytes: u64) -> Result<File> {
        let downloader = Downloader {
            allowed: AllowList::any(),
            idle: Duration::from_secs(self.idle_timeout.into()),
            overall: Duration::from_secs(self.timeout.into()),
            retries: self.retries,
            pause: Duration::from_secs(2),
            proxy: self.proxy.clone(),
        };
        let meter = Meter::bytes(format!("downloading {}", download::file_name(url)));
        let report = |progress: Progress| match progress {
            Progress::Received { bytes, total } => meter.reach(bytes, total),
            Progress::Retrying { cause, after } => {
                meter.say(&format!("{}: {cause}; retrying in {after:?}", download::shown(url)));
            }
        };
        Ok(downloader.fetch(url, sum, max_bytes, report).await?)
    }
}
