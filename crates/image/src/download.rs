//! Downloads a file over HTTP or HTTPS, whole or not at all.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use reqwest::redirect::Policy;
use url::Url;

use crate::AllowList;
use crate::checksum::{self, Checksum};

/// Each message is complete by itself, but for the URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("only http and https URLs can be downloaded; for a local file, give its path")]
    Scheme,
    #[error(
        "the server may not download {0}; add its place to image_urls under [conductor] in the configuration"
    )]
    NotAllowed(String),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("nothing arrived for {0:?}; if the server is only slow, raise --idle-timeout")]
    Stalled(Duration),
    #[error("the download did not finish within {0:?}; if the link is only slow, raise --timeout")]
    TimedOut(Duration),
    #[error("the connection ended after {received} bytes: {cause}")]
    BrokeOff { received: u64, cause: String },
    #[error("{0}")]
    Connection(String),
    #[error("{0}")]
    Request(String),
    #[error("it is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error(transparent)]
    Checksum(#[from] checksum::Error),
    #[error("cannot write a temporary file in {} (TMPDIR chooses another place): {}", std::env::temp_dir().display(), .0)]
    Scratch(io::Error),
}

impl Error {
    fn may_pass(&self) -> bool {
        match self {
            Self::Status(StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) => true,
            Self::Status(status) => status.is_server_error(),
            Self::Stalled(_) | Self::BrokeOff { .. } | Self::Connection(_) => true,
            Self::Checksum(error) => matches!(error, checksum::Error::Mismatch { .. }),
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Downloader {
    /// The longest silence within one attempt.
    pub idle: Duration,
    /// For all of one file's attempts.
    pub overall: Duration,
    pub retries: u32,
    /// Before the first retry. It doubles each time, to at most 32 times as long.
    pub pause: Duration,
    /// The environment's proxy variables are not read.
    pub proxy: Option<Url>,
    /// For the URL, and for each that it redirects to.
    pub allowed: AllowList,
}

pub enum Progress<'a> {
    Received { bytes: u64, total: Option<u64> },
    Retrying { cause: &'a Error, after: Duration },
}

impl Downloader {
    /// Gives a nameless temporary file, at its start. Each retry fetches all of it anew. Blocks its thread
    /// while it writes and verifies.
    pub async fn fetch(
        &self,
        url: &Url,
        checksum: Option<&Checksum>,
        max_bytes: u64,
        mut report: impl FnMut(Progress),
    ) -> Result<File, Error> {
        // Unless a checksum vouches for the content, a redirect may not give up TLS.
        let client = self.client(url, checksum.is_none() && url.scheme() == "https")?;
        let attempts = async {
            let mut retries = 0;
            loop {
                let verified = self.attempt(&client, url, max_bytes, &mut report).await.and_then(|file| {
                    checksum.map_or(Ok(()), |checksum| checksum.verify(&file))?;
                    Ok(file)
                });
                match verified {
                    Err(cause) if cause.may_pass() && retries < self.retries => {
                        let after = self.pause * (1 << retries.min(5));
                        report(Progress::Retrying { cause: &cause, after });
                        tokio::time::sleep(after).await;
                        retries += 1;
                    }
                    outcome => return outcome,
                }
            }
        };
        tokio::time::timeout(self.overall, attempts).await.map_err(|_| Error::TimedOut(self.overall))?
    }

    fn client(&self, url: &Url, https_only: bool) -> Result<reqwest::Client, Error> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::Scheme);
        }
        self.allowed.check(url)?;
        let allowed = self.allowed.clone();
        let redirects = Policy::custom(move |attempt| match allowed.check(attempt.url()) {
            Ok(()) => Policy::default().redirect(attempt),
            Err(refusal) => attempt.error(refusal),
        });
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but keeps the agent small")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirects)
            .referer(false)
            .https_only(https_only)
            .user_agent(concat!("undercroft/", env!("CARGO_PKG_VERSION")));
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy.clone()).map_err(request_error)?);
        }
        // The system's roots are loaded for http too, which often redirects to https.
        builder.build().map_err(request_error)
    }

    async fn attempt(
        &self,
        client: &reqwest::Client,
        url: &Url,
        max_bytes: u64,
        report: &mut impl FnMut(Progress),
    ) -> Result<File, Error> {
        let mut response = self.unless_idle(client.get(url.clone()).send()).await?.map_err(request_error)?;
        if response.status() != StatusCode::OK {
            return Err(Error::Status(response.status()));
        }
        let total = response.content_length();
        let mut file = tempfile::tempfile().map_err(Error::Scratch)?;
        let mut received = 0;
        loop {
            let piece = self.unless_idle(response.chunk()).await?;
            let Some(piece) = piece.map_err(|error| Error::BrokeOff { received, cause: cause(error) })?
            else {
                file.rewind().map_err(Error::Scratch)?;
                return Ok(file);
            };
            received += piece.len() as u64;
            if total.unwrap_or(received) > max_bytes {
                return Err(Error::TooLarge(max_bytes));
            }
            file.write_all(&piece).map_err(Error::Scratch)?;
            report(Progress::Received { bytes: received, total });
        }
    }

    async fn unless_idle<T>(&self, step: impl Future<Output = T>) -> Result<T, Error> {
        tokio::time::timeout(self.idle, step).await.map_err(|_| Error::Stalled(self.idle))
    }
}

fn request_error(error: reqwest::Error) -> Error {
    if error.is_request() { Error::Connection(cause(error)) } else { Error::Request(cause(error)) }
}

/// The innermost error is the one that says what happened.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    chain.last().unwrap_or(&error).to_string()
}

/// The name under which a checksum file would list it.
pub fn file_name(url: &Url) -> String {
    percent_decode_str(url.path().rsplit('/').next().unwrap_or_default()).decode_utf8_lossy().into_owned()
}

/// For messages: without the password and the query, which may be a credential too.
pub fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}
