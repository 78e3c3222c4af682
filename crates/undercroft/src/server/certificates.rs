//! What the operators' listener shows: the admin's certificate, or one from the site's own authority.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Serialize};
use undercroft_client::LOCAL_NAME;
use uuid::Uuid;

use crate::config::Tls;
use crate::host;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Apple's systems refuse a certificate that lasts more than 825 days.
const DAYS_VALID: u32 = 800;

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but keeps the agent small")]
pub(super) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// It belongs to the site, so clients go on trusting it when a server's names change.
#[derive(Serialize, Deserialize)]
pub(super) struct Authority {
    name: String,
    key_pem: String,
    pub(super) certificate_pem: String,
}

impl Authority {
    pub(super) fn generate() -> Result<Self> {
        let (name, key) = (format!("Undercroft site {}", Uuid::new_v4()), KeyPair::generate()?);
        let certificate_pem = Self::parameters(&name).self_signed(&key)?.pem();
        Ok(Self { name, key_pem: key.serialize_pem(), certificate_pem })
    }

    fn parameters(name: &str) -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        parameters
    }

    fn issue(&self, names: Vec<String>) -> Result<CertifiedKey> {
        let mut parameters = CertificateParams::new(names)?;
        parameters.distinguished_name.push(DnType::CommonName, "Undercroft");
        parameters.not_before = rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed()? - DAY;
        parameters.not_after = parameters.not_before + DAY * DAYS_VALID;
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python insists on it since 3.13.
        parameters.use_authority_key_identifier_extension = true;
        let issuer = Issuer::new(Self::parameters(&self.name), KeyPair::from_pem(&self.key_pem)?);
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &issuer)?;
        Ok(CertifiedKey::from_der(vec![certificate.into()], key.into(), &provider())?)
    }
}

#[derive(Debug)]
pub(super) struct Certificates {
    generated: Arc<CertifiedKey>,
    given: Option<Arc<CertifiedKey>>,
}

impl Certificates {
    pub(super) fn new(tls: &Tls, authority: &Authority, listen: IpAddr) -> Result<Self> {
        let names = [tls.names.clone(), own_names(listen)].concat();
        Ok(Self {
            generated: Arc::new(authority.issue(names)?),
            given: given_certificate(tls)?.map(Arc::new),
        })
    }
}

impl ResolvesServerCert for Certificates {
    /// Local commands always get the generated one, since they cannot know the other's names or issuer.
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let given = self.given.as_ref().filter(|_| hello.server_name() != Some(LOCAL_NAME));
        Some(given.unwrap_or(&self.generated).clone())
    }
}

fn own_names(listen: IpAddr) -> Vec<String> {
    let mut addresses = vec![listen];
    if listen.is_unspecified() {
        let interfaces = host::interfaces()
            .inspect_err(|error| tracing::warn!("the certificate lacks this machine's addresses: {error:#}"));
        addresses = interfaces.iter().flatten().flat_map(|it| &it.addresses).map(|net| net.addr()).collect();
    }
    let hostname = rustix::system::uname().nodename().to_string_lossy().into_owned();
    // The loopback names serve an SSH tunnel.
    let names = [LOCAL_NAME, "localhost", "127.0.0.1", hostname.as_str()];
    let names = names.into_iter().filter(|name| ServerName::try_from(*name).is_ok()).map(str::to_owned);
    names.chain(addresses.iter().map(IpAddr::to_string)).collect()
}

/// The admin's own, if the configuration names one.
pub(crate) fn given_certificate(tls: &Tls) -> Result<Option<CertifiedKey>> {
    let (Some(chain_file), Some(key_file)) = (&tls.certificate, &tls.key) else { return Ok(None) };
    let (chain_name, key_name) = (chain_file.display(), key_file.display());
    let chain: Vec<_> = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the [tls] certificate {chain_name}"))?;
    ensure!(!chain.is_empty(), "the [tls] certificate {chain_name} holds no certificate in PEM");
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("cannot read an unencrypted key in PEM from the [tls] key {key_name}"))?;
    let certified = CertifiedKey::from_der(chain, key, &provider());
    certified.map(Some).with_context(|| format!("{key_name} is not a usable key for {chain_name}"))
}
