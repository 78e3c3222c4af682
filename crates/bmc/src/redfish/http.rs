//! HTTP to one BMC and to nothing else, with bounded time and size.

use std::error::Error;
use std::io;
use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use undercroft_model::{BmcAccess, BmcProtocol};
use url::Url;

use crate::error::{Fault, one_line};
use crate::pace::Pace;
use crate::trace::Tracer;

const MAX_BODY: usize = 4 << 20;
const READ_ATTEMPTS: usize = 3;

pub(super) struct Http {
    client: Client,
    base: Url,
    timeout: Duration,
}

impl Http {
    pub(super) fn new(access: &BmcAccess, timeout: Duration) -> Result<Self, Fault> {
        let tls = access.url.protocol == BmcProtocol::Redfish;
        let base =
            format!("{}://{}:{}", if tls { "https" } else { "http" }, access.url.host, access.url.port);
        let base = Url::parse(&base).map_err(|error| Fault::Unreachable(error.to_string()))?;
        #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            // BMCs drop idle connections without notice, and some match header names by case.
            .pool_max_idle_per_host(0)
            .http1_title_case_headers()
            // For plain HTTP this only spares loading the system's roots.
            .tls_danger_accept_invalid_certs(!(tls && access.verify_tls))
            .build()
            .map_err(|error| Fault::Untrusted(root_cause(&error).to_string()))?;
        Ok(Self { client, base, timeout })
    }

    /// Links come from the BMC, and our credentials follow them, so they must stay on it.
    pub(super) fn request(&self, method: Method, link: &str) -> Result<RequestBuilder, Fault> {
        let url = self.base.join(link).ok().filter(|url| url.origin() == self.base.origin());
        let url = url.ok_or_else(|| Fault::Garbled {
            request: "a request for links".into(),
            why: format!("{} leads away from this BMC, so it was not followed", one_line(link)),
        })?;
        Ok(self.client.request(method, url).header(ACCEPT, "application/json").header("OData-Version", "4.0"))
    }

    /// Repeats a read that meets a passing failure. Never repeats a write.
    pub(super) async fn send(&self, request: RequestBuilder, tracer: &mut Tracer) -> Result<Reply, Fault> {
        let mut request = request.build().map_err(transport_fault)?;
        let label = format!("{} {}", request.method(), one_line(request.url().path()));
        let deadline = Instant::now() + self.timeout;
        let mut pace = Pace::retrying(deadline);
        let mut attempts = if request.method() == Method::GET { READ_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let again = request.try_clone().filter(|_| attempts > 0);
            let outcome = timeout_at(deadline, self.fetch(request, &label)).await;
            let outcome = outcome.unwrap_or(Err(Fault::Silent(self.timeout)));
            let summary = outcome.as_ref().map_or_else(failure_summary, Reply::summary);
            let ok = outcome.as_ref().is_ok_and(|reply| reply.status.is_success());
            tracer.record(format!("Redfish {label}: {summary}"), ok);
            let passing = outcome.as_ref().map_or_else(Fault::is_transient, Reply::is_busy);
            match again {
                Some(again) if passing && pace.wait().await => request = again,
                _ => return outcome,
            }
        }
    }

    async fn fetch(&self, request: reqwest::Request, label: &str) -> Result<Reply, Fault> {
        let mut response = self.client.execute(request).await.map_err(transport_fault)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
            if body.len() + chunk.len() > MAX_BODY {
                let why = format!("it is larger than {} MiB", MAX_BODY >> 20);
                return Err(Fault::Garbled { request: label.into(), why });
            }
            body.extend_from_slice(&chunk);
        }
        let body = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Reply {
            request: label.into(),
            status: response.status(),
            headers: response.headers().clone(),
            body,
        })
    }
}

pub(super) struct Reply {
    request: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null if the body is empty or is not JSON.
    pub body: Value,
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn etag(&self) -> Option<&str> {
        [self.header("etag"), self.body["@odata.etag"].as_str()]
            .into_iter()
            .flatten()
            .find(|tag| !tag.trim_start_matches("W/").trim_matches('"').is_empty())
    }

    /// Whether the BMC's error names `word`, in any of the places where vendors put it.
    pub(super) fn mentions(&self, word: &str) -> bool {
        self.body.to_string().contains(word)
    }

    pub(super) fn success(self) -> Result<Self, Fault> {
        match self.status.is_success() {
            true => Ok(self),
            false if self.is_busy() => Err(self.into_busy()),
            false => Err(Fault::Refused { why: self.complaint(), request: self.request }),
        }
    }

    pub(super) fn into_busy(self) -> Fault {
        Fault::Busy { why: self.complaint(), request: self.request }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let parsed = match self.body.is_object() {
            true => T::deserialize(&self.body).map_err(|error| one_line(&error.to_string())),
            false => Err("it is not a JSON object; check that this is a Redfish service".into()),
        };
        parsed.map_err(|why| Fault::Garbled { request: self.request.clone(), why })
    }

    /// The status, with the most specific of the BMC's own messages.
    pub(super) fn complaint(&self) -> String {
        let error = &self.body["error"];
        let detail = &error["@Message.ExtendedInfo"][0];
        match [&detail["Message"], &detail["MessageId"], &error["message"]]
            .into_iter()
            .find_map(Value::as_str)
        {
            _ if self.status.is_redirection() => format!(
                "HTTP {}; redirects are not followed, so check the URL, and whether the BMC wants TLS (redfish://)",
                self.status
            ),
            Some(message) => format!("HTTP {}: {}", self.status, one_line(message)),
            None => format!("HTTP {}", self.status),
        }
    }

    fn is_busy(&self) -> bool {
        match self.status {
            StatusCode::NOT_IMPLEMENTED => false,
            StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS => true,
            // iLO, while the host's firmware is starting.
            StatusCode::BAD_REQUEST => self.mentions("UnableToModifyDuringSystemPOST"),
            status => status.is_server_error(),
        }
    }

    /// Leaves out the BMC's message, which after a login may repeat the password.
    fn summary(&self) -> String {
        match self.body["PowerState"].as_str() {
            Some(state) => format!("{}, power {}", self.status, one_line(state)),
            None => self.status.to_string(),
        }
    }
}

fn failure_summary(fault: &Fault) -> String {
    match fault {
        Fault::Untrusted(_) => "certificate not trusted".into(),
        Fault::Unreachable(why) | Fault::Tls(why) | Fault::Garbled { why, .. } => why.clone(),
        _ => "no answer".into(),
    }
}

fn transport_fault(error: reqwest::Error) -> Fault {
    let cause = root_cause(&error);
    match cause.downcast_ref() {
        Some(rustls::Error::InvalidCertificate(why)) => Fault::Untrusted(one_line(&why.to_string())),
        Some(other) => Fault::Tls(other.to_string()),
        None => Fault::Unreachable(cause.to_string()),
    }
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    loop {
        // `io::Error::source` skips the error that it wraps, which is where rustls's is.
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        match wrapped.map(|inner| inner as &(dyn Error + 'static)).or_else(|| error.source()) {
            Some(inner) => error = inner,
            None => return error,
        }
    }
}
