//! Network boot on one interface: DHCP, TFTP and iPXE scripts. [`Hosts`] says what each MAC should boot.

mod advert;
mod config;
mod dhcp;
mod error;
mod files;
mod hosts;
mod http;
mod recent;
mod script;
mod service;
mod socket;
#[cfg(test)]
mod testing;
mod tftp;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use undercroft_model::EventSink;

pub use config::Config;
pub use error::Error;
pub use files::missing_boot_files;
pub use hosts::{Host, Hosts};

use advert::Advertiser;
use dhcp::Dhcp;
use service::Service;
use tftp::Tftp;

/// The bound sockets. Nothing is answered until [`Netboot::run`].
pub struct Netboot {
    service: Arc<Service>,
    dhcp: Dhcp,
    tftp: Tftp,
    advertiser: Option<Advertiser>,
}

impl Netboot {
    /// Checks the configuration and opens the sockets. The boot directory may still be empty.
    pub async fn bind(
        config: Config,
        hosts: Arc<dyn Hosts>,
        events: Arc<dyn EventSink>,
    ) -> Result<Self, Error> {
        config.validate()?;
        let service = Arc::new(Service::new(config, hosts, events));
        let dhcp = Dhcp::bind(service.clone())?;
        let tftp = Tftp::bind(service.clone()).await?;
        let advertiser = Advertiser::bind_if_possible(service.clone());
        Ok(Self { service, dhcp, tftp, advertiser })
    }

    /// The routes under `/boot`. Serve them with `ConnectInfo<SocketAddr>` on the configured address and
    /// HTTP port.
    pub fn router(&self) -> axum::Router {
        http::router(self.service.clone())
    }

    /// Answers until `stop` is cancelled.
    pub async fn run(self, stop: CancellationToken) {
        let advertise = async {
            if let Some(advertiser) = self.advertiser {
                advertiser.serve().await;
            }
        };
        let all = async { tokio::join!(self.dhcp.serve(), self.tftp.serve(), advertise) };
        stop.run_until_cancelled(all).await;
    }
}
