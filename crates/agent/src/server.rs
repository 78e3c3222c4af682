//! The agent's calls to the server, with their retries.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, StatusCode};
use tokio::time::{Instant, sleep};
use undercroft_disk::ChunkSource;
use undercroft_model::Digest;
use undercroft_model::agent::{
    BootParams, CHUNKS_PATH, MANIFESTS_PATH, ORDER_PATH, Order, REGISTER_PATH, REPORT_PATH, Registration,
    Report, STANDBY_PATH, Welcome,
};

use crate::error::{Doing, Error};
use crate::machine::Console;
use crate::pin::Pin;

const REGISTER_PATIENCE: Duration = Duration::from_secs(10 * 60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the server's long poll.
const IDLE_TIMEOUT: Duration = Duration::from_secs(40);
const OVERALL_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An order carries the config drive's files, which JSON's escapes can inflate.
const MAX_ANSWER_BYTES: usize = 32 << 20;

pub(crate) struct Server {
    client: Client,
    params: BootParams,
    pin: Arc<Pin>,
    console: Console,
    token: String,
}

/// Why one attempt at a call failed.
enum Fault {
    Passing(String),
    Final(Error),
}

/// The growing pauses between the attempts at one call.
struct Backoff {
    pause: Duration,
    last_cause: String,
}

impl Backoff {
    fn new() -> Self {
        Self { pause: FIRST_PAUSE, last_cause: String::new() }
    }

    async fn wait(&mut self, server: &Server, url: &str, cause: String) {
        if cause != self.last_cause {
            server.say(&format!("{url} failed: {cause}; trying again"));
            self.last_cause = cause;
        }
        sleep(self.pause).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }
}

/// Whether the server, or a load balancer before it, says that the same request may succeed later.
fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 502..=504)
}

impl Server {
    pub(crate) async fn register(
        params: BootParams,
        registration: &Registration,
        console: Console,
    ) -> Result<Self, Error> {
        let pin = Pin::new(params.pin);
        let client = Client::builder()
            .tls_backend_preconfigured(pin.client_config().doing("set up TLS")?)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .local_address(IpAddr::from(params.address.addr()))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT)
            .timeout(OVERALL_TIMEOUT)
            .build()
            .doing("set up HTTP")?;
        let mut server = Self { client, params, pin, console, token: String::new() };
        server.ask_for_token(REGISTER_PATH, registration).await?;
        Ok(server)
    }

    /// Whether there is more to do, which is false when the long poll ends.
    pub(crate) async fn stand_by(&mut self, registration: &Registration) -> Result<bool, Error> {
        self.ask_for_token(STANDBY_PATH, registration).await
    }

    async fn ask_for_token(&mut self, path: &str, registration: &Registration) -> Result<bool, Error> {
        let request = || self.client.post(self.url(path)).json(registration);
        let answer = self.call(path, Some(REGISTER_PATIENCE), request).await?;
        if answer.is_empty() && path == STANDBY_PATH {
            return Ok(false);
        }
        self.token = serde_json::from_slice::<Welcome>(&answer).doing("read the server's welcome")?.token;
        Ok(true)
    }

    /// `None` when the long poll ends with nothing to do.
    pub(crate) async fn next_order(&self) -> Result<Option<Order>, Error> {
        let request = || self.client.get(self.url(ORDER_PATH)).bearer_auth(&self.token);
        let answer = self.call(ORDER_PATH, None, request).await?;
        if answer.is_empty() {
            return Ok(None);
        }
        serde_json::from_slice(&answer).doing("read the order (the ramdisk may be older than the server)")
    }

    /// Keeps trying until the server accepts or refuses it.
    pub(crate) async fn report(&self, report: &Report) -> Result<(), Error> {
        self.call(REPORT_PATH, None, || self.report_request(report)).await.map(drop)
    }

    /// For a report that the next one makes up for. Only a refusal is an error.
    pub(crate) async fn report_once(&self, report: &Report) -> Result<(), Error> {
        match self.attempt(REPORT_PATH, self.report_request(report)).await {
            Ok(_) | Err(Fault::Passing(_)) => Ok(()),
            Err(Fault::Final(error)) => Err(error),
        }
    }

    pub(crate) fn say(&self, line: &str) {
        (self.console)(line);
    }

    fn report_request(&self, report: &Report) -> RequestBuilder {
        self.client.post(self.url(REPORT_PATH)).bearer_auth(&self.token).json(report)
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.params.tls)
    }

    /// Without `patience` it outlasts any outage: a registered agent has nothing better to do.
    async fn call(
        &self,
        path: &str,
        patience: Option<Duration>,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Vec<u8>, Error> {
        let (start, mut backoff) = (Instant::now(), Backoff::new());
        loop {
            let cause = match self.attempt(path, request()).await {
                Ok(answer) => return Ok(answer),
                Err(Fault::Final(error)) => return Err(error),
                Err(Fault::Passing(cause)) => cause,
            };
            if patience.is_some_and(|patience| start.elapsed() >= patience) {
                return Err(cause).doing(format_args!("get an answer from {}", self.url(path)));
            }
            backoff.wait(self, &self.url(path), cause).await;
        }
    }

    async fn attempt(&self, path: &str, request: RequestBuilder) -> Result<Vec<u8>, Fault> {
        let response = match request.send().await {
            Ok(response) => response,
            Err(_) if self.pin.saw_mismatch() => return Err(Fault::Final(Error::WrongCertificate)),
            Err(error) => return Err(Fault::Passing(root_cause(error).to_string())),
        };
        let status = response.status();
        let answer =
            body(response, MAX_ANSWER_BYTES).await.map_err(|error| Fault::Passing(error.to_string()))?;
        if status.is_success() {
            return Ok(answer);
        }
        let reason = String::from_utf8_lossy(&answer).trim().chars().take(500).collect();
        let not_awaited_yet = path == REGISTER_PATH && status == StatusCode::NOT_FOUND;
        if status.is_server_error() || is_busy(status) || not_awaited_yet {
            return Err(Fault::Passing(format!("{status}: {reason}")));
        }
        Err(Fault::Final(Error::Refused { call: path.to_owned(), status: status.as_u16(), reason }))
    }

    /// Outlasts any outage, so that what is written already is not fetched again.
    async fn download(&self, path: &str, digest: Digest, limit: usize) -> io::Result<Vec<u8>> {
        let url = format!("http://{}{path}/{digest}", self.params.http);
        let mut backoff = Backoff::new();
        let response = loop {
            let cause = match self.client.get(&url).send().await {
                Ok(response) if is_busy(response.status()) => response.status().to_string(),
                Ok(response) => break response,
                Err(error) => root_cause(error).to_string(),
            };
            backoff.wait(self, &url, cause).await;
        };
        match response.status() {
            StatusCode::OK => body(response, limit).await,
            StatusCode::NOT_FOUND => Err(io::Error::new(ErrorKind::NotFound, "the server does not have it")),
            status => Err(io::Error::other(format!("the server answered {status}"))),
        }
    }
}

impl ChunkSource for Server {
    async fn manifest(&self, digest: Digest, limit: usize) -> io::Result<Vec<u8>> {
        self.download(MANIFESTS_PATH, digest, limit).await
    }

    async fn chunk(&self, digest: Digest, limit: usize) -> io::Result<Vec<u8>> {
        self.download(CHUNKS_PATH, digest, limit).await
    }
}

async fn body(mut response: Response, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes =
        Vec::with_capacity(response.content_length().map_or(0, |length| limit.min(length as usize)));
    while let Some(piece) = response.chunk().await.map_err(root_cause)? {
        if bytes.len() + piece.len() > limit {
            return Err(io::Error::new(ErrorKind::InvalidData, format!("it is longer than {limit} bytes")));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

/// reqwest's own message says only that a request failed.
fn root_cause(error: reqwest::Error) -> io::Error {
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    io::Error::other(root.map_or_else(|| error.to_string(), ToString::to_string))
}
