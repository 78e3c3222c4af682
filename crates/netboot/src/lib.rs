//! Network boot on one interface: DHCP, TFTP, boot scripts and ISOs. [`Hosts`] says what each node boots.

mod advert;
mod config;
mod dhcp;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod hosts;
mod http;
mod iso;
mod linux;
mod recent;
mod script;
mod service;
mod setup;
mod socket;
#[cfg(any(test, feature = "fuzzing"))]
mod testing;
mod tftp;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio_util::sync::CancellationToken;
use undercroft_model::EventSink;

pub use config::Config;
pub use error::Error;
pub use hosts::{Asking, Host, Hosts};
pub use setup::{DhcpMode, Rescue, Setup};

use advert::Advertiser;
use dhcp::{Dhcp, Lookout};
use service::Service;
use tftp::Tftp;

/// The bound sockets. Nothing is answered until [`Netboot::run`].
pub struct Netboot {
    service: Arc<Service>,
    servers: Vec<BoxFuture<'static, ()>>,
}

impl Netboot {
    /// Checks the configuration and opens the sockets. The boot directory may still be empty.
    pub async fn bind(
        config: Config,
        hosts: Arc<dyn Hosts>,
        events: Arc<dyn EventSink>,
    ) -> Result<Self, Error> {
        config.validate()?;
        let mode = config.setup.dhcp;
        let service = Arc::new(Service::new(config, hosts, events));
        let mut servers = Vec::new();
        if mode != DhcpMode::Off {
            let dhcp = Dhcp::bind(service.clone(), dhcp::Port::Server)?;
            if mode == DhcpMode::Proxy {
                servers.push(Dhcp::bind(service.clone(), dhcp::Port::BootServer)?.serve().boxed());
            } else {
                servers.extend(Lookout::bind_if_possible(&dhcp).map(|lookout| lookout.serve().boxed()));
            }
            servers.push(dhcp.serve().boxed());
            servers.push(Tftp::bind(service.clone())?.serve().boxed());
            servers.extend(Advertiser::bind_if_possible(service.clone()).map(|it| it.serve().boxed()));
        }
        Ok(Self { service, servers })
    }

    /// The routes under `/boot`. Serve them with `ConnectInfo<SocketAddr>` on the configured address and
    /// HTTP port.
    pub fn router(&self) -> axum::Router {
        http::router(self.service.clone())
    }

    /// The route under `/media`. Serve it with `ConnectInfo<SocketAddr>` on [`Setup::media`].
    pub fn media_router(&self) -> axum::Router {
        iso::media_router(self.service.clone())
    }

    /// Answers until `stop` is cancelled, and ends no sooner.
    pub async fn run(self, stop: CancellationToken) {
        stop.run_until_cancelled(join_all(self.servers)).await;
        stop.cancelled().await;
    }
}
