//! The section `[tls]`, which is about the operators' listener.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use rustls::pki_types::ServerName;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    enabled: Option<bool>,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    /// For the generated certificate, besides this machine's own.
    pub(crate) names: Vec<String>,
}

impl Tls {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.certificate.is_some() == self.key.is_some(),
            "[tls] needs both certificate and key, or neither"
        );
        for name in &self.names {
            ensure!(
                ServerName::try_from(name.as_str()).is_ok(),
                "[tls] names has {name:?}; give a host's name or address, without a scheme or a port"
            );
        }
        Ok(())
    }

    pub(crate) fn is_used_on(&self, listen: SocketAddr) -> bool {
        self.enabled.unwrap_or(self.certificate.is_some() || !listen.ip().is_loopback())
    }
}
