//! Deciding whether to trust a BMC's certificate, and remembering which one it showed.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};
use undercroft_model::{Fingerprint, Trust};

use crate::error::{Fault, one_line};

const MAX_CA_FILE: u64 = 4 << 20;

#[derive(Debug)]
pub(super) struct Verifier {
    rule: Rule,
    provider: Arc<CryptoProvider>,
    seen: Mutex<Option<Fingerprint>>,
}

#[derive(Debug)]
enum Rule {
    /// `None` on a machine that has no roots.
    Authority(Option<Arc<WebPkiServerVerifier>>),
    Pinned(Fingerprint),
    Anything,
}

/// BMCs share these, since a copy takes more memory than all else of a client. A new root counts within a minute.
fn system_roots(provider: &Arc<CryptoProvider>) -> Option<Arc<WebPkiServerVerifier>> {
    static LOADED: Mutex<Option<(Instant, Option<Arc<WebPkiServerVerifier>>)>> = Mutex::new(None);
    let mut loaded = LOADED.lock();
    loaded.take_if(|(at, _)| at.elapsed() > Duration::from_secs(60));
    let load = || (Instant::now(), vouching(rustls_native_certs::load_native_certs().certs, provider));
    loaded.get_or_insert_with(load).1.clone()
}

impl Verifier {
    pub(super) fn new(trust: &Trust) -> Result<Arc<Self>, Fault> {
        #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = Arc::new(ring::default_provider());
        let rule = match trust {
            Trust::SystemRoots => Rule::Authority(system_roots(&provider)),
            Trust::CaFile(path) => {
                let unusable = |why: &str| {
                    Fault::Unverifiable(format!("the CA file {} is unusable ({why})", path.display()))
                };
                let roots = read_ca_file(path).map_err(|error| unusable(&error.to_string()))?;
                let roots = vouching(roots, &provider)
                    .ok_or_else(|| unusable("it holds no certificate in PEM form"))?;
                Rule::Authority(Some(roots))
            }
            Trust::Pinned(fingerprint) => Rule::Pinned(*fingerprint),
            Trust::Anything => Rule::Anything,
        };
        Ok(Arc::new(Self { rule, provider, seen: Mutex::default() }))
    }

    pub(super) fn client_config(self: &Arc<Self>) -> Result<ClientConfig, Fault> {
        Ok(ClientConfig::builder_with_provider(self.provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| Fault::Tls(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_no_client_auth())
    }

    pub(super) fn seen(&self) -> Option<Fingerprint> {
        *self.seen.lock()
    }

    /// Why the last handshake failed.
    pub(super) fn explain(&self, error: &CertificateError) -> Fault {
        let why = match error {
            CertificateError::UnknownIssuer | CertificateError::Other(_) => {
                "it is self-signed, or no known authority vouches for it".into()
            }
            error => one_line(&error.to_string()),
        };
        match (&self.rule, self.seen()) {
            (Rule::Authority(_), Some(seen)) => Fault::Untrusted { why, seen },
            (&Rule::Pinned(pinned), Some(seen)) if seen != pinned => {
                Fault::CertificateChanged { pinned, seen }
            }
            _ => Fault::Unverifiable(format!(
                "it did not prove that it holds the certificate's key ({}); that takes an X.509 version 3 \
                 certificate with an elliptic-curve key or at least 2048 bits of RSA, so give it a new one, \
                 or skip the check with --insecure (for a node, redfish_verify_ca: false)",
                one_line(&error.to_string())
            )),
        }
    }
}

fn read_ca_file(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_CA_FILE {
        return Err(io::Error::other("it is not a regular file of at most 4 MiB"));
    }
    let bytes = std::fs::read(path)?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    Ok(CertificateDer::pem_slice_iter(pem).flatten().collect())
}

/// `None` if there is no usable root.
fn vouching(
    roots: Vec<CertificateDer<'static>>,
    provider: &Arc<CryptoProvider>,
) -> Option<Arc<WebPkiServerVerifier>> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots);
    WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build().ok()
}

/// A pinned certificate is public, so only the handshake's signature proves anything. With no check at all
/// that is skipped too, which admits the old certificates that cannot be parsed.
impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let seen = Fingerprint(Sha256::digest(certificate).into());
        *self.seen.lock() = Some(seen);
        match &self.rule {
            Rule::Authority(Some(roots)) => {
                roots.verify_server_cert(certificate, intermediates, name, ocsp, now)
            }
            Rule::Pinned(pinned) if *pinned == seen => Ok(ServerCertVerified::assertion()),
            Rule::Anything => Ok(ServerCertVerified::assertion()),
            Rule::Authority(None) | Rule::Pinned(_) => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.rule {
            Rule::Anything => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, certificate, signature, algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.rule {
            Rule::Anything => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, certificate, signature, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
