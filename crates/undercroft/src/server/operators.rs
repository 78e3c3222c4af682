//! The operators' listener.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::Request;
use axum::http::HeaderValue;
use axum::middleware::map_request;
use tokio::net::TcpListener;
use undercroft_api::Site;
use undercroft_model::Secret;

use super::certificates::{Authority, Certificates};
use super::drain::Drain;
use super::{Services, serve_http, serve_https, tls_builder};
use crate::config::Config;
use crate::data_dir::DataDir;

pub(super) async fn start(
    listener: TcpListener,
    config: &Config,
    token: Secret,
    site: &Site,
    data_dir: &DataDir,
    services: &mut Services,
) -> Result<Drain> {
    let (address, drain) = (listener.local_addr()?, Drain::default());
    let (tls, share) = (&config.tls, config.limits.operator());
    let router = drain.track(undercroft_web::with_dashboard(site.operator_router(token)));
    if !tls.is_used_on(address) {
        if !address.ip().is_loopback() {
            tracing::warn!("TLS is turned off, so on {address} tokens cross the network unencrypted");
        }
        services.spawn(serve_http(listener, share, router));
        return announce("http", address, data_dir).map(|()| drain);
    }
    let authority = site.store.site_value("operator authority", Authority::generate()?).await?;
    data_dir.publish_authority(&authority.certificate_pem)?;
    let certificates = Certificates::new(tls, &authority, address.ip())?;
    let config = tls_builder()?.with_cert_resolver(Arc::new(certificates));
    services.spawn(serve_https(listener, share, config, router.layer(map_request(mark_secure))));
    if tls.certificate.is_none() {
        tracing::info!("clients must trust the authority in {}", data_dir.authority_file().display());
    }
    announce("https", address, data_dir).map(|()| drain)
}

/// As a proxy would, so that the links in answers have the right scheme.
async fn mark_secure(mut request: Request) -> Request {
    request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
    request
}

fn announce(scheme: &str, mut address: SocketAddr, data_dir: &DataDir) -> Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    data_dir.announce(&format!("{scheme}://{address}"))?;
    let token = data_dir.path().join("admin-token");
    tracing::info!("listening on {scheme}://{address}; the token is in {}", token.display());
    Ok(())
}
