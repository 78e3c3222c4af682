//! TLS with a self-signed certificate, as BMCs are shipped.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use axum::Router;
use axum_server::tls_rustls::RustlsConfig;
use rustls::ServerConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpListener;

use super::{Chassis, RedfishFault};

struct Certificates {
    chassis: Arc<dyn Chassis>,
    usual: Arc<CertifiedKey>,
    other: Arc<CertifiedKey>,
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(
            if self.chassis.redfish_fault(RedfishFault::NewCertificate) { &self.other } else { &self.usual }
                .clone(),
        )
    }
}

impl std::fmt::Debug for Certificates {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Certificates").finish_non_exhaustive()
    }
}

fn self_signed(provider: &CryptoProvider) -> Result<Arc<CertifiedKey>> {
    let made = rcgen::generate_simple_self_signed(["bmc.invalid".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    Ok(Arc::new(CertifiedKey::from_der(vec![made.cert.der().clone()], key.into(), provider)?))
}

pub(super) async fn serve(listener: TcpListener, router: Router, chassis: Arc<dyn Chassis>) -> Result<()> {
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = Arc::new(ring::default_provider());
    // A BMC listens both inside the lab and outside it, and must show one certificate on both sides.
    static KEYS: OnceLock<Result<[Arc<CertifiedKey>; 2]>> = OnceLock::new();
    let keys = KEYS.get_or_init(|| Ok([self_signed(&provider)?, self_signed(&provider)?]));
    let [usual, other] = keys.as_ref().map_err(|error| anyhow!("{error:#}"))?.clone();
    let certificates = Certificates { chassis, usual, other };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certificates));
    // A resumed session shows no certificate, and would hide a change.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    let server =
        axum_server::from_tcp_rustls(listener.into_std()?, RustlsConfig::from_config(config.into()))?;
    Ok(server.serve(router.into_make_service()).await?)
}
