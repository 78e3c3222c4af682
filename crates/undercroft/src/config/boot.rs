//! The sections that say how nodes boot: `[ctlplane]`, `[virtual_media]` and `[rescue]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use serde::Deserialize;
use undercroft_model::{CTLPLANE, Digest, Network, Pool, Rack};
use undercroft_netboot::{DhcpMode, Setup};

use super::Config;
use crate::data_dir::DataDir;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ctlplane {
    pub(crate) interface: String,
    pub(crate) address: Ipv4Net,
    #[serde(default)]
    pub(crate) floating: bool,
    pool: Pool,
    gateway: Option<Ipv4Addr>,
    #[serde(default)]
    dns: Vec<Ipv4Addr>,
    #[serde(default)]
    ntp: Vec<Ipv4Addr>,
    mtu: Option<u16>,
    http_port: Option<NonZeroU16>,
    tls_port: Option<NonZeroU16>,
    #[serde(default)]
    kernel_args: Vec<String>,
    router_advertisements: Option<bool>,
    #[serde(default)]
    dhcp: DhcpMode,
    #[serde(default)]
    reply_delay_ms: u64,
    tftp_block_size: Option<u16>,
    #[serde(default)]
    racks: Vec<Rack>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VirtualMedia {
    listen: SocketAddr,
}

impl Config {
    /// Whether the addresses that it listens on may be on another server.
    pub(crate) fn is_floating(&self) -> bool {
        self.ctlplane.as_ref().is_some_and(|ctlplane| ctlplane.floating)
    }

    /// None without a provisioning network.
    pub(crate) fn boot_setup(&self, data_dir: &DataDir) -> Option<Setup> {
        Some(Setup {
            boot_dir: data_dir.boot(),
            dhcp: self.ctlplane.as_ref()?.dhcp,
            media: self.virtual_media.as_ref().map(|media| media.listen),
            rescue: self.rescue.clone(),
        })
    }
}

impl Ctlplane {
    pub(super) fn check(&self) -> Result<()> {
        self.network().validate()?;
        let own = self.address.addr();
        ensure!(!self.pool.contains(own), "the server's address, {own}, lies in the pool; move one of them");
        Ok(())
    }

    /// `pin` is the hash of the site's certificate.
    pub(crate) fn netboot(&self, setup: Setup, pin: Digest) -> undercroft_netboot::Config {
        undercroft_netboot::Config {
            interface: self.interface.clone(),
            address: self.address.addr(),
            floating: self.floating,
            http_port: self.http().port(),
            tls_port: self.tls().port(),
            pin,
            network: self.network(),
            setup,
            kernel_args: self.kernel_args.clone(),
            router_advertisements: self.router_advertisements.unwrap_or(true),
            reply_delay: Duration::from_millis(self.reply_delay_ms),
            tftp_block_size: self.tftp_block_size,
        }
    }

    pub(crate) fn network(&self) -> Network {
        Network {
            name: CTLPLANE.into(),
            cidr: self.address.trunc(),
            pools: vec![self.pool],
            gateway: self.gateway,
            dns: self.dns.clone(),
            ntp: self.ntp.clone(),
            mtu: self.mtu.unwrap_or(1500),
            external: false,
            vlan: None,
            physical_network: None,
            racks: self.racks.clone(),
        }
    }

    pub(crate) fn http(&self) -> SocketAddr {
        (self.address.addr(), self.http_port.map_or(8080, NonZeroU16::get)).into()
    }

    pub(crate) fn tls(&self) -> SocketAddr {
        (self.address.addr(), self.tls_port.map_or(8443, NonZeroU16::get)).into()
    }
}
