//! Requests, authentication, and the three APIs' ways of reporting an error.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use undercroft_model::{Plan, Secret};
use url::Url;

/// Without this header, Ironic's routes answer as they did before nodes had names.
const IRONIC_VERSION: (&str, &str) = ("x-openstack-ironic-api-version", "1.104");

/// For one chunk or manifest, after which it can be asked for again.
const DOWNLOAD_TIME: Duration = Duration::from_secs(5 * 60);

/// The name under which a server always shows a certificate from its site's own authority.
pub const LOCAL_NAME: &str = "undercroft.localhost";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a server's URL; write one such as http://127.0.0.1:6385")]
    BadUrl(String),
    #[error("no answer from the server at {url}; check that `undercroft serve` runs there")]
    Unreachable { url: Url, source: reqwest::Error },
    #[error(
        "the certificate of {url} is not trusted; set UNDERCROFT_CA_FILE to a copy of the server's ca.pem, and \
         use a name that the certificate has"
    )]
    Untrusted { url: Url, source: reqwest::Error },
    #[error("it holds no certificate in PEM")]
    NoAuthority,
    #[error("{message}")]
    Refused {
        status: u16,
        message: String,
        /// The places in a template that the message is about, if any.
        diagnostics: Value,
    },
    /// An update would erase running nodes, as this plan says, and the request did not consent to that.
    #[error("{message}")]
    NeedsConsent { message: String, plan: Box<Plan> },
    #[error("the server's answer was not understood: {0}")]
    Garbled(String),
    /// The node reached a failure state; the text is its last error.
    #[error("node {node}: {reason}")]
    NodeFailed { node: String, reason: String },
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: Secret,
    /// Each wait for a node holds a clone of the inner one, by which they are counted.
    #[expect(clippy::redundant_allocation, reason = "the client's own clones must not count")]
    pub(crate) waits: Arc<Arc<()>>,
}

impl Client {
    /// Trusts the system's authorities.
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        Self::build(parse(url)?, token, reqwest::Client::builder())
    }

    /// Trusts only the authorities in `pem`.
    pub fn trusting(url: &str, token: &str, pem: &[u8]) -> Result<Self, Error> {
        Self::build(parse(url)?, token, trusting(pem)?)
    }

    /// For a TLS listener on this machine, whatever certificate it shows to others. `pem` is its site's authority.
    pub fn local(address: SocketAddr, token: &str, pem: &[u8]) -> Result<Self, Error> {
        let base = parse(&format!("https://{LOCAL_NAME}:{}", address.port()))?;
        Self::build(base, token, trusting(pem)?.resolve(LOCAL_NAME, address))
    }

    fn build(base: Url, token: &str, builder: ClientBuilder) -> Result<Self, Error> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but keeps the agent small")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = builder.no_proxy().connect_timeout(Duration::from_secs(10));
        if base.scheme() == "http" {
            // Reading the system's roots would be most of a command's running time.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|source| Error::Unreachable { url: base.clone(), source })?;
        Ok(Self { http, base, token: token.trim().to_owned().into(), waits: Arc::default() })
    }

    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.http
            .request(method, url)
            .bearer_auth(self.token.expose())
            .header(IRONIC_VERSION.0, IRONIC_VERSION.1)
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response =
            request.send().await.map_err(|error| unanswered(self.base.clone(), error.without_url()))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(refusal(status, response.json().await.unwrap_or_default())),
        }
    }

    pub(crate) async fn call(&self, request: RequestBuilder) -> Result<(), Error> {
        self.send(request).await.map(drop)
    }

    pub(crate) async fn download(&self, request: RequestBuilder, limit: usize) -> Result<Vec<u8>, Error> {
        let response = self.send(request.timeout(DOWNLOAD_TIME)).await?;
        if response.content_length().is_none_or(|length| length > limit as u64) {
            return Err(Error::Garbled(format!("it may be longer than {limit} bytes")));
        }
        Ok(response.bytes().await.map_err(|error| unanswered(self.base.clone(), error.without_url()))?.into())
    }

    /// The part of the answer at the JSON pointer `at`.
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        at: &str,
    ) -> Result<T, Error> {
        let part = self.fetch_whole::<Value>(request).await?.pointer_mut(at).map(Value::take);
        serde_json::from_value(part.unwrap_or_default()).map_err(|error| Error::Garbled(error.to_string()))
    }

    pub(crate) async fn fetch_whole<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        self.send(request).await?.json().await.map_err(|error| Error::Garbled(error.to_string()))
    }
}

fn parse(url: &str) -> Result<Url, Error> {
    let base = Url::parse(url).ok().filter(|base| matches!(base.scheme(), "http" | "https"));
    base.ok_or_else(|| Error::BadUrl(url.to_owned()))
}

fn trusting(pem: &[u8]) -> Result<ClientBuilder, Error> {
    let authorities = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    Ok(reqwest::Client::builder().tls_certs_only(authorities.ok_or(Error::NoAuthority)?))
}

fn unanswered(url: Url, source: reqwest::Error) -> Error {
    // The TLS error lies inside IO errors, which do not give it as their source.
    let is_untrusted = std::iter::successors(Some(&source as &dyn std::error::Error), |error| error.source())
        .any(|cause| cause.to_string().contains("invalid peer certificate"));
    if is_untrusted { Error::Untrusted { url, source } } else { Error::Unreachable { url, source } }
}

fn refusal(status: StatusCode, body: Value) -> Error {
    let ironic: Value =
        body["error_message"].as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let message = body["error"]["message"].as_str().or(ironic["faultstring"].as_str());
    let message = message.map_or_else(|| format!("the server answered {status}"), str::to_owned);
    match serde_json::from_value(body["error"]["plan"].clone()) {
        Ok(plan) => Error::NeedsConsent { message, plan },
        Err(_) => Error::Refused {
            status: status.as_u16(),
            message,
            diagnostics: body["error"]["diagnostics"].clone(),
        },
    }
}
