//! An image that `instance_info` gives by URL, which is downloaded and imported as a deploy's first step.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};
use undercroft_image::checksum::{Checksum, ChecksumFile};
use undercroft_image::download::{self, Downloader, Progress};
use undercroft_image::{AllowList, Expected, Format, Hold};
use undercroft_model::{Digest, Image, InstanceInfo};
use undercroft_store::Lease;
use url::Url;
use uuid::Uuid;

use crate::job::{Job, Step};
use crate::worker::{SAFETY_NET, load};
use crate::{Conductor, Error};

fn downloader(allowed: &AllowList) -> Downloader {
    Downloader {
        idle: Duration::from_secs(60),
        overall: Duration::from_secs(4 * 60 * 60),
        retries: 2,
        pause: Duration::from_secs(1),
        proxy: None,
        allowed: allowed.clone(),
    }
}

/// Each takes temporary space for a whole image.
static DOWNLOADS: Semaphore = Semaphore::const_new(2);

/// The fields are texts that have been parsed once, since a job is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteImage {
    url: String,
    /// Or the URL of a list of checksums.
    checksum: String,
    format: Option<String>,
}

fn web_url(key: &str, text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("instance_info.{key} is no http or https URL, and the server opens no other"))
}

impl RemoteImage {
    /// `None` unless `image_source` is a URL.
    pub fn named_in(info: &InstanceInfo) -> Result<Option<Self>, String> {
        let Some(url) = info.image_source.clone().filter(|source| source.contains("://")) else {
            return Ok(None);
        };
        web_url("image_source", &url)?;
        let text = |key: &str| info.other.get(key)?.as_str().filter(|text| !text.is_empty());
        let (key, checksum) = match (text("image_os_hash_algo"), text("image_os_hash_value")) {
            (Some(name), Some(hex)) if !hex.contains("://") => {
                ("image_os_hash_value", Some(format!("{name}:{hex}")))
            }
            (_, Some(value)) => ("image_os_hash_value", Some(value.to_owned())),
            (_, None) => ("image_checksum", text("image_checksum").map(str::to_owned)),
        };
        let checksum =
            checksum.ok_or("an image at a URL needs instance_info.image_checksum, or image_os_hash_value")?;
        if checksum.contains("://") {
            web_url(key, &checksum)?;
        } else {
            checksum.parse::<Checksum>().map_err(|error| format!("instance_info.{key}: {error}"))?;
        }
        let image = Self { url, checksum, format: text("image_disk_format").map(str::to_owned) };
        image.expected().map(|_| Some(image))
    }

    /// For messages: without a password or a query.
    pub fn shown(&self) -> String {
        self.url.parse().map(|url| download::shown(&url)).unwrap_or_default()
    }

    fn expected(&self) -> Result<Expected, String> {
        let format = self.format.as_deref().map(str::parse::<Format>).transpose();
        let format = format.map_err(|_| "instance_info.image_disk_format must be raw or qcow2")?;
        Ok(Expected { format, ..Expected::default() })
    }

    async fn checksum(&self, image: &Url, allowed: &AllowList) -> Result<Checksum, String> {
        let Ok(list) = web_url("image_checksum", &self.checksum) else {
            return self.checksum.parse::<Checksum>().map_err(|error| error.to_string());
        };
        let mut bytes = Vec::new();
        let mut file = fetch(downloader(allowed), list, None, ChecksumFile::MAX_BYTES, |_| {}).await?;
        file.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        let listed = ChecksumFile::parse(&bytes).and_then(|list| list.require(&download::file_name(image)));
        listed.map_err(|error| error.to_string())
    }
}

/// The one place where the server opens a URL that a client has named. Dropping the future ends the download.
async fn fetch(
    downloader: Downloader,
    url: Url,
    checksum: Option<Checksum>,
    max_bytes: u64,
    report: impl FnMut(Progress) + Send + 'static,
) -> Result<File, String> {
    let (_waiting, dropped) = oneshot::channel::<()>();
    let (shown, runtime) = (download::shown(&url), tokio::runtime::Handle::current());
    let work = async move {
        let fetched = tokio::select! {
            fetched = downloader.fetch(&url, checksum.as_ref(), max_bytes, report) => fetched,
            _ = dropped => return Err("it is no longer wanted".to_owned()),
        };
        // These two would advise options of the command line.
        fetched.map_err(|error| match error {
            download::Error::Stalled(limit) => format!("nothing arrived for {limit:?}"),
            download::Error::TimedOut(limit) => format!("it did not finish within {limit:?}"),
            error => error.to_string(),
        })
    };
    // The downloader blocks its thread while it writes and verifies.
    let fetched = tokio::task::spawn_blocking(move || runtime.block_on(work)).await;
    fetched
        .unwrap_or_else(|error| Err(error.to_string()))
        .map_err(|why| format!("cannot download {shown}: {why}"))
}

impl Conductor {
    /// Tells the client at once what the download would refuse.
    pub fn check_image_urls(&self, remote: &RemoteImage) -> Result<(), String> {
        let texts = [&remote.url, &remote.checksum];
        let mut urls = texts.into_iter().filter_map(|text| web_url("image_source", text).ok());
        urls.try_for_each(|url| self.settings.image_urls.check(&url)).map_err(|error| error.to_string())
    }

    /// Carries out [`Step::FetchImage`], unless the job is aborted meanwhile.
    pub(crate) async fn fetch_image(&self, lease: Lease, remote: &RemoteImage) -> Result<(), Error> {
        // Until the job has the image's digest, since the image's name can be deleted meanwhile.
        let mut hold = None;
        let image = tokio::select! {
            image = self.obtain(lease.subject, remote, &mut hold) => image,
            lost = self.lease_lost(lease) => return lost,
        };
        let mut writer = self.store.write().await?;
        let Some((mut node, mut job)) = load(&mut writer, lease).await? else { return Ok(()) };
        let before = node.state;
        job.take_image(&mut node, image, Timestamp::now(), &self.settings);
        self.store_job(&mut writer, lease, job, &node).await?;
        self.save(&mut writer, &mut node, before).await?;
        Ok(writer.commit().await?)
    }

    async fn lease_lost(&self, lease: Lease) -> Result<(), Error> {
        let mut changes = self.store.watch(lease.subject);
        while self.store.read().await?.leased::<Job>(lease).await?.is_some() {
            changes.changed(SAFETY_NET).await;
        }
        Ok(())
    }

    /// The image joins the catalog, so that it is downloaded once for all the nodes that ask for it.
    async fn obtain(
        &self,
        node: Uuid,
        remote: &RemoteImage,
        hold: &mut Option<Hold>,
    ) -> Result<Image, String> {
        let chunks = self.settings.chunks.clone().ok_or("this server has no store for images")?;
        let (url, expected) = (web_url("image_source", &remote.url)?, remote.expected()?);
        let checksum = remote.checksum(&url, &self.settings.image_urls).await?;
        // Not by its URL, which may be signed anew for each deploy.
        let Digest(hash) = Digest::of(format!("{checksum} {:?}", remote.format).as_bytes());
        let key = Uuid::from_bytes(std::array::from_fn(|at| hash[at]));
        let name = format!("url-{}", key.simple());
        let _turn = self.node_turn(key).await;
        *hold = Some(chunks.hold().await.map_err(|error| error.to_string())?);
        let known = async { self.store.read().await?.entry::<Image>(&name).await };
        if let Some(image) = known.await.map_err(|error| error.to_string())? {
            return Ok(image);
        }
        let _place = DOWNLOADS.acquire().await;
        let tracker = self.tracker.clone();
        let report = move |progress: Progress| {
            if let Progress::Received { bytes, total: Some(total) } = progress {
                let percent = bytes.saturating_mul(100).checked_div(total).and_then(|n| n.try_into().ok());
                tracker.set(node, Step::FetchImage.doing(), percent);
            }
        };
        let file =
            fetch(downloader(&self.settings.image_urls), url, Some(checksum), expected.max_bytes, report)
                .await?;
        let imported = tokio::task::spawn_blocking(move || chunks.import_as(file, expected)).await;
        let imported = imported.map_err(|error| error.to_string())?;
        let image =
            imported.map_err(|error| format!("cannot import {}: {error}", remote.shown()))?.named(name);
        self.add_image(&image).await.map_err(|error| error.to_string())?;
        Ok(image)
    }

    async fn add_image(&self, image: &Image) -> Result<(), undercroft_store::Error> {
        let mut writer = self.store.write().await?;
        writer.put_entry(image).await?;
        writer.commit().await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_url_needs_a_checksum_in_one_of_ironics_keys() {
        let read = |mut info: Value| {
            info.as_object_mut().unwrap().entry("image_source").or_insert("https://images.invalid/a".into());
            RemoteImage::named_in(&serde_json::from_value(info).unwrap()).map(|image| image.unwrap().checksum)
        };
        let hex = "ab".repeat(32);
        let both = json!({"image_checksum": "x", "image_os_hash_algo": "sha256", "image_os_hash_value": hex});
        assert_eq!(read(both), Ok(format!("sha256:{hex}")));
        for (info, cause) in [
            (json!({}), "needs instance_info.image_checksum"),
            (json!({"image_os_hash_algo": "sha512", "image_os_hash_value": hex}), "image_os_hash_value"),
            (json!({"image_checksum": "file:///sums"}), "no http or https URL"),
            (json!({"image_checksum": hex, "image_source": "file:///a"}), "no http or https URL"),
            (json!({"image_checksum": hex, "image_disk_format": "vmdk"}), "raw or qcow2"),
        ] {
            assert!(read(info).unwrap_err().contains(cause), "{cause}");
        }
    }
}
