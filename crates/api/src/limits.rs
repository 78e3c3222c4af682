//! Bounds what a request's body may take in memory and in time, before any handler sees it.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::EXPECT;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::StreamExt;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::timeout;
use undercroft_memory::json_bytes;

use crate::error::{ApiError, Result};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// What a body may take.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub(crate) bytes: usize,
    /// By its lists and mappings, once it is parsed as JSON.
    parsed: usize,
    patience: Duration,
    advice: &'static str,
}

pub(crate) const OPERATOR: Limit = Limit {
    bytes: 32 << 20,
    parsed: 64 << 20,
    patience: PATIENCE,
    advice: "send less at once, and a large template as text",
};
/// What an operator may send without waiting for a [`Turn`].
const SMALL: Limit = Limit { bytes: 16 << 10, parsed: 128 << 10, ..OPERATOR };
pub(crate) const SIGNAL: Limit =
    Limit { bytes: 64 << 10, parsed: 1 << 20, patience: PATIENCE, advice: "signal less data" };
pub(crate) const KEYS: Limit = Limit { parsed: usize::MAX, advice: "send fewer keys at once", ..SIGNAL };
pub(crate) const REPORT: Limit = Limit {
    bytes: 1 << 20,
    parsed: 4 << 20,
    patience: PATIENCE,
    advice: "check that the ramdisk is this server's",
};

const IMAGE: &str = "/api/v1/images/{name}";
const NODE_LIST: &str = "/api/v1/node-list";

/// The right to use much memory. One request has it at a time, so that their limits do not add up.
pub(crate) struct Turn {
    _held: MutexGuard<'static, ()>,
}

impl Turn {
    async fn take() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        Self { _held: TURN.lock().await }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        undercroft_memory::release();
    }
}

/// Gives an operator's request back with its body in memory. The turn is to be kept until it is answered.
pub(crate) async fn receive(request: Request) -> Result<(Request, Option<Turn>)> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    // An image goes to disk as it comes.
    if route == IMAGE {
        return Ok((request, None));
    }
    let is_json = route != NODE_LIST;
    let expands = !is_json || (route.starts_with("/orchestration/") && request.method() != Method::DELETE);
    // Those that wait for a turn should hold as little as they can.
    let may_be_small = request.body().size_hint().lower() <= SMALL.bytes as u64;
    let mut arrival = Arrival::new(request, OPERATOR)?;
    let is_small = may_be_small && arrival.read(SMALL).await? && json_bytes(&arrival.bytes) <= SMALL.parsed;
    let turn = if expands || !is_small { Some(Turn::take().await) } else { None };
    let limit = if is_json { OPERATOR } else { Limit { parsed: usize::MAX, ..OPERATOR } };
    Ok((arrival.finish(limit).await?, turn))
}

/// For a request that will be refused anyway, and so must not keep others from their turns.
pub(crate) async fn receive_small(request: Request) -> Result<(Request, Option<Turn>)> {
    Ok((Arrival::new(request, SMALL)?.finish(SMALL).await?, None))
}

/// A layer for the routes that take no turn.
pub(crate) async fn bound(State(limit): State<Limit>, request: Request, next: Next) -> Result<Response> {
    Ok(next.run(Arrival::new(request, limit)?.finish(limit).await?).await)
}

/// A request whose body is coming in.
struct Arrival {
    parts: Parts,
    bytes: Vec<u8>,
    /// `None` once it has ended.
    rest: Option<BodyDataStream>,
}

impl Arrival {
    fn new(request: Request, limit: Limit) -> Result<Self> {
        let (parts, body) = request.into_parts();
        if body.size_hint().lower() <= limit.bytes as u64 {
            return Ok(Self { parts, bytes: Vec::new(), rest: Some(body.into_data_stream()) });
        }
        // A client that asks first is spared sending it.
        if !parts.headers.contains_key(EXPECT) {
            discard(body.into_data_stream());
        }
        Err(limit.too_large())
    }

    /// Whether the body ends within the limit's bytes.
    async fn read(&mut self, limit: Limit) -> Result<bool> {
        let read = async {
            while let Some(rest) = self.rest.as_mut().filter(|_| self.bytes.len() <= limit.bytes) {
                match rest.next().await {
                    Some(piece) => self.bytes.extend_from_slice(&piece.map_err(broken)?),
                    None => self.rest = None,
                }
            }
            Ok(self.rest.is_none())
        };
        timeout(limit.patience, read).await.map_err(|_| too_slow())?
    }

    async fn finish(mut self, limit: Limit) -> Result<Request> {
        if !self.read(limit).await? {
            self.rest.into_iter().for_each(discard);
            return Err(limit.too_large());
        }
        if json_bytes(&self.bytes) > limit.parsed {
            let most = size(limit.parsed);
            return Err(
                limit.refusal(format!("has so many values that they would take more than {most} of memory"))
            );
        }
        Ok(Request::from_parts(self.parts, Body::from(self.bytes)))
    }
}

impl Limit {
    fn too_large(self) -> ApiError {
        self.refusal(format!("is larger than {}", size(self.bytes)))
    }

    fn refusal(self, fault: String) -> ApiError {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the request's body {fault}; {}", self.advice))
    }
}

fn size(bytes: usize) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes >> 10) } else { format!("{} MiB", bytes >> 20) }
}

pub(crate) fn broken(cause: axum::Error) -> ApiError {
    ApiError::bad(format!("the request's body broke off: {cause}"))
}

pub(crate) fn too_slow() -> ApiError {
    let message =
        format!("waited {} s for the request's body; check the network, and try again", PATIENCE.as_secs());
    ApiError::new(StatusCode::REQUEST_TIMEOUT, message)
}

/// Reads on for a while, since a client that is cut off while it sends sees that, and not the refusal.
pub(crate) fn discard(mut rest: BodyDataStream) {
    tokio::spawn(timeout(PATIENCE, async move { while let Some(Ok(_)) = rest.next().await {} }));
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;

    use super::*;

    async fn status(body: Body, limit: Limit) -> Option<StatusCode> {
        let finished = async { Arrival::new(Request::new(body), limit)?.finish(limit).await };
        finished.await.err().map(|refusal| refusal.status)
    }

    #[tokio::test]
    async fn a_body_of_unknown_length_is_cut_off_at_the_limit_or_when_it_stalls() {
        let pieces = |count| stream::repeat(Ok::<_, Infallible>(" ".repeat(1024))).take(count);
        assert_eq!(status(Body::from_stream(pieces(64)), SIGNAL).await, None);
        assert_eq!(status(Body::from_stream(pieces(65)), SIGNAL).await, Some(StatusCode::PAYLOAD_TOO_LARGE));
        let stalled = Body::from_stream(pieces(1).chain(stream::pending()));
        let impatient = Limit { patience: Duration::ZERO, ..SIGNAL };
        assert_eq!(status(stalled, impatient).await, Some(StatusCode::REQUEST_TIMEOUT));
    }
}
