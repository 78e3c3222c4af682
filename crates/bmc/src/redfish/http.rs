//! HTTP to one BMC and to nothing else, with bounded time and size.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, ACCEPT_ENCODING};
use reqwest::{Client, Method, RequestBuilder, redirect};
use tokio::time::{Instant, timeout_at};
use undercroft_model::{BmcProtocol, BmcUrl, Fingerprint, Trust};
use url::Url;

use super::reply::Reply;
use super::tls::Verifier;
use crate::Fence;
use crate::error::{Fault, one_line};
use crate::pace::Pace;
use crate::trace::Tracer;

const MAX_BODY: usize = 4 << 20;
const READ_ATTEMPTS: usize = 3;
/// The kernel retransmits without asking the fence. With this, a server that is cut off from everything at once
/// has given up before others take over.
const UNACKNOWLEDGED: Duration = Duration::from_secs(8);

pub(super) struct Http {
    client: Client,
    base: Url,
    fence: Fence,
    verifier: Arc<Verifier>,
}

impl Http {
    pub(super) fn new(bmc: &BmcUrl, trust: &Trust, fence: Fence) -> Result<Self, Fault> {
        let tls = bmc.protocol == BmcProtocol::Redfish;
        let base = format!("{}://{}:{}", if tls { "https" } else { "http" }, bmc.host, bmc.port);
        let base = Url::parse(&base).map_err(|error| Fault::Unreachable(error.to_string()))?;
        let verifier = Verifier::new(if tls { trust } else { &Trust::Anything })?;
        let client = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            // BMCs drop idle connections without notice, and some match header names by case.
            .pool_max_idle_per_host(0)
            .http1_title_case_headers()
            .tcp_user_timeout(UNACKNOWLEDGED)
            .tls_backend_preconfigured(verifier.client_config()?)
            .build()
            .map_err(|error| Fault::Tls(root_cause(&error).to_string()))?;
        Ok(Self { client, base, fence, verifier })
    }

    pub(super) fn certificate(&self) -> Option<Fingerprint> {
        self.verifier.seen()
    }

    /// Links come from the BMC, and our credentials follow them, so they must stay on it.
    pub(super) fn request(&self, method: Method, link: &str) -> Result<RequestBuilder, Fault> {
        let url = self.base.join(link).ok().filter(|url| url.origin() == self.base.origin());
        let url = url.ok_or_else(|| Fault::Garbled {
            request: "a request for links".into(),
            why: format!("{} leads away from this BMC, so it was not followed", one_line(link)),
        })?;
        let request = self.client.request(method, url).header(ACCEPT, "application/json");
        // A web server that compresses an answer weakens its ETag, which the service behind it then refuses.
        Ok(request.header(ACCEPT_ENCODING, "identity").header("OData-Version", "4.0"))
    }

    /// Repeats a read that meets a passing failure. Never repeats a write.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
        limit: Duration,
        tracer: &mut Tracer,
    ) -> Result<Reply, Fault> {
        let mut request = request.build().map_err(|error| self.transport_fault(&error))?;
        let label = format!("{} {}", request.method(), one_line(request.url().path()));
        let deadline = Instant::now() + limit;
        let mut pace = Pace::retrying(deadline);
        let mut attempts = if request.method() == Method::GET { READ_ATTEMPTS } else { 1 };
        loop {
            attempts -= 1;
            let again = request.try_clone().filter(|_| attempts > 0);
            let outcome = timeout_at(deadline, self.fetch(request, &label)).await;
            let outcome = outcome.unwrap_or(Err(Fault::Silent(limit)));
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
        #[cfg(feature = "fuzzing")]
        if let Some((status, headers, body)) = crate::fuzzing::scripted(&request) {
            return Ok(Reply { request: label.into(), status, headers, body });
        }
        let sent = self.fence.pass(async { self.client.execute(request).await }).await?;
        let mut response = sent.map_err(|error| self.transport_fault(&error))?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport_fault(&error))? {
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

    fn transport_fault(&self, error: &reqwest::Error) -> Fault {
        let cause = root_cause(error);
        match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(why)) => self.verifier.explain(why),
            Some(other) => Fault::Tls(one_line(&other.to_string())),
            None => Fault::Unreachable(one_line(&cause.to_string())),
        }
    }
}

fn failure_summary(fault: &Fault) -> String {
    match fault {
        Fault::Untrusted { .. } | Fault::Unverifiable(_) => "certificate not trusted".into(),
        Fault::CertificateChanged { .. } => "certificate changed".into(),
        Fault::Unreachable(why) | Fault::Tls(why) | Fault::Garbled { why, .. } => why.clone(),
        Fault::Fenced(why) => why.to_string(),
        _ => "no answer".into(),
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
