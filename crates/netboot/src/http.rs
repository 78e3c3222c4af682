//! What firmware and iPXE fetch over HTTP: loaders, scripts, kernels and initrds.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::TryStreamExt;
use tokio_util::io::ReaderStream;
use undercroft_model::boot_files::{INITRAMFS, KERNEL, UEFI_LOADER};
use undercroft_model::{EventKind, MacAddr, Severity};

use crate::service::Service;
use crate::setup::{RESCUE_INITRD, RESCUE_KERNEL};
use crate::{iso, script};

const SERVED: [&str; 5] = [UEFI_LOADER, KERNEL, INITRAMFS, RESCUE_KERNEL, RESCUE_INITRD];
const READ_BYTES: usize = 256 << 10;

pub(crate) fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/boot/script/{mac}", get(get_script))
        .route("/boot/iso/{name}", get(get_iso))
        .route("/boot/{name}", get(get_file))
        .with_state(service)
}

async fn get_script(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(mac): Path<MacAddr>,
) -> Response {
    match service.script_for(client, mac) {
        Ok(linux) => {
            service.starting_ipxe.lock().remove(&mac);
            script::ipxe(&service.config, linux.as_ref()).into_response()
        }
        Err(why) => (StatusCode::NOT_FOUND, format!("{why}\n")).into_response(),
    }
}

/// For HTTP boot under Secure Boot, since the signed GRUB cannot fetch anything over HTTP itself.
async fn get_iso(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Response {
    let mac = name.strip_suffix(".iso").and_then(|mac| mac.parse().ok());
    match mac.and_then(|mac| service.order_for(client, mac).ok()) {
        Some((host, Some(linux))) if service.may_have(client, EventKind::BootFile, linux.initrd) => {
            iso::respond(service, client, (host.node, None), linux, &headers).await
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn get_file(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(name): Path<String>,
    method: Method,
) -> Response {
    let Some(name) = SERVED.into_iter().find(|known| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let Some((file, size)) = service.open(client, EventKind::BootFile, name).await else {
        return (StatusCode::NOT_FOUND, format!("the server has no {name}\n")).into_response();
    };
    let content_type = if name == UEFI_LOADER { "application/efi" } else { "application/octet-stream" };
    let headers = [(header::CONTENT_TYPE, content_type.into()), (header::CONTENT_LENGTH, size.to_string())];
    if method == Method::HEAD {
        return (headers, Body::empty()).into_response();
    }
    let mut download = Download { service, client, name, size, sent: 0 };
    let chunks = ReaderStream::with_capacity(file, READ_BYTES).inspect_ok(move |chunk| download.count(chunk));
    (headers, Body::from_stream(chunks)).into_response()
}

/// Lives as long as a response's body, and then records how far it got.
struct Download {
    service: Arc<Service>,
    client: SocketAddr,
    name: &'static str,
    size: u64,
    sent: u64,
}

impl Download {
    fn count(&mut self, chunk: &[u8]) {
        self.sent += chunk.len() as u64;
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let (name, size, sent, ip) = (self.name, self.size, self.sent, self.client.ip());
        if sent >= size {
            return self.service.sent(self.client, EventKind::BootFile, name, size);
        }
        let message = format!("sending {name} to {ip} stopped after {sent} of {size} bytes");
        self.service.record_for(self.client, EventKind::BootFile, Severity::Warning, message);
    }
}
