//! The Redfish driver: finds the system by following links, and maps each capability onto it.

mod boot;
mod check;
mod client;
mod document;
mod facts;
mod http;
mod media;
mod monitor;
mod power;
mod read;
mod reply;
mod tls;
mod write;

use std::time::Duration;

use reqwest::Method;
use undercroft_model::{BmcAccess, BmcProtocol, BmcUrl, Fingerprint, Trust};

use self::client::{Client, ROOT};
use self::document::Document;
use self::http::Http;
use crate::error::{BmcError, Fault, one_line};
use crate::trace::Tracer;
use crate::{Fence, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub fingerprint: Fingerprint,
    /// By this machine's roots, for the host that the URL names.
    pub trusted: bool,
}

/// The TLS certificate that a Redfish service shows. Sends no user name and no password.
pub async fn certificate(url: &BmcUrl, timeout: Duration) -> Result<Certificate, BmcError> {
    let no_tls = || Fault::Unsupported("TLS at this address; only redfish:// has a certificate".into());
    let look = async {
        if url.protocol != BmcProtocol::Redfish {
            return Err(no_tls());
        }
        let http = Http::new(url, &Trust::SystemRoots, Fence::default())?;
        match http.send(http.request(Method::GET, ROOT)?, timeout, &mut Tracer::default()).await {
            Ok(_) => Ok(Certificate { fingerprint: http.certificate().ok_or_else(no_tls)?, trusted: true }),
            Err(Fault::Untrusted { seen, .. }) => Ok(Certificate { fingerprint: seen, trusted: false }),
            Err(fault) => Err(fault),
        }
    };
    look.await.map_err(|fault| fault.at(url))
}

pub(crate) struct Redfish {
    client: Client,
    /// The system that the URL names.
    named: Option<String>,
    /// The only host, once found.
    found: Option<String>,
}

impl Redfish {
    pub(crate) fn new(access: BmcAccess, options: Options, fence: Fence) -> Self {
        let system = access.url.system.clone();
        let mut driver = Self { client: Client::new(access, options, fence), named: None, found: None };
        driver.set_system(system);
        driver
    }

    pub(crate) fn set_system(&mut self, system: Option<String>) {
        // People paste the service root or the collection, and neither names a system.
        self.named = system.filter(|path| !matches!(path.as_str(), "/redfish/v1" | "/redfish/v1/Systems"));
    }

    pub(crate) fn set_tracer(&mut self, tracer: Tracer) {
        self.client.tracer = tracer;
    }

    pub(crate) async fn close(&mut self) {
        self.client.close().await;
    }

    /// The system that the URL names, or else all of them. One that cannot be read might be a second host.
    async fn systems(&mut self) -> Result<Vec<Document>, Fault> {
        if let Some(named) = &self.named {
            return Ok(vec![self.client.get(named).await?]);
        }
        let none = || Fault::Unsupported("power control: it lists no computer system".into());
        let link = self.client.login().await?.root.link("/Systems").ok_or_else(none)?.to_owned();
        let first_page = self.client.get(&link).await?;
        let mut systems = Vec::new();
        for path in self.client.member_links(first_page).await? {
            systems.push(self.client.get(&path).await?);
        }
        if systems.is_empty() { Err(none()) } else { Ok(systems) }
    }

    /// The system to act on, freshly read.
    async fn system(&mut self) -> Result<Document, Fault> {
        if let Some(path) = self.named.as_ref().or(self.found.as_ref()) {
            return self.client.get(path).await;
        }
        let system = choose(self.systems().await?)?;
        self.found = Some(system.path.clone());
        Ok(system)
    }

    async fn managers(&mut self, system: &Document) -> Result<Vec<Document>, Fault> {
        self.related(system, "/Links/ManagedBy", "/Managers").await
    }

    /// What `system` links to, or failing that the service's only resource of the kind.
    async fn related(&mut self, system: &Document, own: &str, all: &str) -> Result<Vec<Document>, Fault> {
        let mut links = system.links(own);
        if links.is_empty() {
            let collection = self.client.login().await?.root.link(all).map(str::to_owned);
            let page = self.client.follow(collection.as_deref()).await?;
            links = page.map(|page| page.links("/Members")).filter(|all| all.len() == 1).unwrap_or_default();
        }
        self.client.follow_all(&links, Some).await
    }
}

/// A GPU board has neither a reset action nor boot settings. A host may omit one of them for a while.
fn may_be_host(system: &Document) -> bool {
    system.at(power::RESET).is_object() || system.at("/Boot").is_object()
}

/// Guessing between two hosts could cut the wrong one's power.
fn choose(mut systems: Vec<Document>) -> Result<Document, Fault> {
    if systems.iter().any(may_be_host) {
        systems.retain(may_be_host);
    }
    match <[_; 1]>::try_from(systems) {
        Ok([only]) => Ok(only),
        Err(several) => {
            Err(Fault::SeveralSystems(several.iter().map(|system| one_line(&system.path)).collect()))
        }
    }
}
