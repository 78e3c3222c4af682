//! Holds each client of a listener to its share of connections, and closes those that fall idle.

use std::collections::HashMap;
use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, RETRY_AFTER};
use axum::middleware::{AddExtension, Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use axum_server::Server;
use axum_server::accept::Accept;
use parking_lot::Mutex;
use rustix::net::sockopt;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tower_layer::Layer;

use crate::config::Share;

/// How many connections beyond a client's share are told why they are refused. More are closed at once.
const TOLD: u32 = 16;
/// For a request's line and headers.
const HEAD_BYTES: usize = 64 << 10;

/// A server for the routes that [`guarded`] gives.
pub(super) fn server(listener: TcpListener, share: Share) -> Server<SocketAddr, Doorman> {
    // HTTP/2 would let one connection carry hundreds of requests at once.
    let mut server = Server::from_listener(listener).http1_only();
    // The wait for a head begins when the last answer ends, so it covers idle connections too.
    server.http_builder().http1().header_read_timeout(share.idle).max_buf_size(HEAD_BYTES);
    server.acceptor(Doorman { share, open: Arc::default() })
}

pub(super) fn guarded(router: Router) -> Router {
    router.layer(from_fn(turn_away))
}

#[derive(Clone)]
pub(super) struct Doorman {
    share: Share,
    open: Arc<Mutex<HashMap<IpAddr, u32>>>,
}

/// Counts for as long as its connection is open.
pub(super) struct Seat {
    doorman: Doorman,
    client: IpAddr,
    /// How many the client had, with this one.
    number: u32,
}

impl Doorman {
    fn seat(&self, stream: &TcpStream) -> io::Result<Arc<Seat>> {
        let client = stream.peer_addr()?.ip().to_canonical();
        let number = *self.open.lock().entry(client).and_modify(|open| *open += 1).or_insert(1);
        let seat = Seat { doorman: self.clone(), client, number };
        if number > self.share.connections.saturating_add(TOLD) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        stream.set_nodelay(true)?;
        // The kernel ends a connection whose client has stopped reading, or is gone.
        sockopt::set_tcp_user_timeout(stream, self.share.idle.as_millis() as u32)?;
        sockopt::set_socket_keepalive(stream, true)?;
        sockopt::set_tcp_keepidle(stream, Duration::from_secs(60))?;
        Ok(Arc::new(seat))
    }
}

impl<S> Accept<TcpStream, S> for Doorman {
    type Stream = TcpStream;
    type Service = AddExtension<S, Arc<Seat>>;
    type Future = Ready<io::Result<(TcpStream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        ready(self.seat(&stream).map(|seat| (stream, Extension(seat).layer(service))))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut open = self.doorman.open.lock();
        if let Some(others) = open.remove(&self.client).map(|count| count - 1).filter(|others| *others > 0) {
            open.insert(self.client, others);
        }
    }
}

async fn turn_away(Extension(seat): Extension<Arc<Seat>>, request: Request, next: Next) -> Response {
    let Share { connections, key, .. } = seat.doorman.share;
    if seat.number <= connections {
        return next.run(request).await;
    }
    let message = format!(
        "{} already has {connections} connections to this port; try again with fewer, or raise {key} in the \
         server's [limits]",
        seat.client
    );
    let body = Json(json!({"error": {"code": 503, "message": message}}));
    (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1"), (CONNECTION, "close")], body).into_response()
}
