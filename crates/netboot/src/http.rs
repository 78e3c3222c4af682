//! What iPXE fetches: its script, the kernel and the initramfs.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Path, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::TryStreamExt;
use tokio::fs::File;
use tokio_util::io::ReaderStream;
use undercroft_model::{Event, EventKind, MacAddr, NextBoot, Severity};

use crate::files::{self, INITRAMFS, KERNEL};
use crate::hosts::served;
use crate::script;
use crate::service::{Refused, Service};

const READ_BYTES: usize = 256 << 10;

pub(crate) fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/boot/script/{mac}", get(get_script))
        .route("/boot/{name}", get(get_file))
        .with_state(service)
}

async fn get_script(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(mac): Path<String>,
) -> Response {
    let mac = match mac.parse::<MacAddr>() {
        Ok(mac) => mac,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
    };
    let host = service.hosts.by_mac(mac);
    let record = |severity, message: String| {
        let event = Event::now(host.as_ref().map(|host| host.node), EventKind::BootScript, message);
        service.events.record(event.with_mac(mac).with_severity(severity));
    };
    let (target, text) = match served(host.as_ref()) {
        Ok((host, _)) if host.boot == NextBoot::Disk => ("disk", script::DISK.to_owned()),
        Ok((_, address)) => ("agent", script::agent(&service.config, mac, address)),
        Err(why) => {
            if service.is_news(client, Refused::Script(why)) {
                record(Severity::Warning, format!("no boot script for {}: {why}", client.ip()));
            }
            return (StatusCode::NOT_FOUND, format!("{why}\n")).into_response();
        }
    };
    service.starting_ipxe.lock().remove(&mac);
    record(Severity::Info, format!("sent {} the script that boots the {target}", client.ip()));
    text.into_response()
}

async fn get_file(
    State(service): State<Arc<Service>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    Path(name): Path<String>,
    method: Method,
) -> Response {
    let Some(name) = [KERNEL, INITRAMFS].into_iter().find(|known| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let path = service.config.boot_dir.join(name);
    let (file, size) = match open(&path).await {
        Ok(opened) => opened,
        Err(error) => {
            if service.is_news(client, Refused::Unreadable(name)) {
                let message = files::unreadable(&path, &error);
                service.record_for(client, EventKind::BootFile, Severity::Error, message);
            }
            return (StatusCode::NOT_FOUND, format!("the server has no {name}\n")).into_response();
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    if method == Method::HEAD {
        return (headers, Body::empty()).into_response();
    }
    let mut download = Download { service, client, name, size, sent: 0 };
    let chunks = ReaderStream::with_capacity(file, READ_BYTES).inspect_ok(move |chunk| download.count(chunk));
    (headers, Body::from_stream(chunks)).into_response()
}

async fn open(path: &std::path::Path) -> io::Result<(File, u64)> {
    let file = File::open(path).await?;
    let size = file.metadata().await?.len();
    Ok((file, size))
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
        let (severity, message) = if sent >= size {
            (Severity::Info, format!("sent {name} to {ip} ({size} bytes)"))
        } else {
            (Severity::Warning, format!("sending {name} to {ip} stopped after {sent} of {size} bytes"))
        };
        self.service.record_for(self.client, EventKind::BootFile, severity, message);
    }
}
