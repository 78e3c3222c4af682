//! The settings, and their checks.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use undercroft_model::{Digest, Network};

use crate::{Error, Setup, linux};

/// Firmware starts afresh after about four seconds.
const LONGEST_DELAY: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Config {
    /// The only interface that is served.
    pub interface: String,
    /// The server's address on that interface.
    pub address: Ipv4Addr,
    /// Whether the address moves between servers. Only the one that has it answers DHCP.
    pub floating: bool,
    pub http_port: u16,
    pub tls_port: u16,
    /// The hash of the site's certificate, for the agent.
    pub pin: Digest,
    pub network: Network,
    pub setup: Setup,
    /// Added to the ramdisk's command line, one argument in each.
    pub kernel_args: Vec<String>,
    /// Whether to end iPXE's wait for an IPv6 router.
    pub router_advertisements: bool,
    /// How long each DHCP answer is held back.
    pub reply_delay: Duration,
    /// The largest TFTP block, if it is to be smaller than the MTU allows.
    pub tftp_block_size: Option<u16>,
}

impl Config {
    /// Refuses settings that no node could boot with.
    pub fn validate(&self) -> Result<(), Error> {
        // The kernel takes an empty name as "every interface", and cuts a long one short.
        if !(1..libc::IFNAMSIZ).contains(&self.interface.len()) || self.interface.contains('\0') {
            return Err(Error::InterfaceName(self.interface.clone()));
        }
        if !self.network.cidr.contains(&self.address) {
            return Err(Error::AddressOutsideNetwork { address: self.address, cidr: self.network.cidr });
        }
        if self.reply_delay > LONGEST_DELAY {
            return Err(Error::Setting("reply_delay_ms is at most 3000, since firmware waits no longer"));
        }
        if self.tftp_block_size.is_some_and(|size| size < 512) {
            return Err(Error::Setting("tftp_block_size is at least 512, which is TFTP's own"));
        }
        if self.setup.media.is_some_and(|media| media.ip().is_unspecified() || media.port() == 0) {
            return Err(Error::Setting(
                "BMCs are told [virtual_media] listen; give one address and its port",
            ));
        }
        self.setup.rescue.iter().try_for_each(|rescue| linux::check_args(&rescue.kernel_args))?;
        linux::check_args(&self.kernel_args)
    }

    pub(crate) fn http(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.address, self.http_port)
    }

    pub(crate) fn url(&self, name: &str) -> String {
        format!("http://{}/boot/{name}", self.http())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn a_name_that_would_select_other_interfaces_is_refused() {
        config().validate().unwrap();
        for name in ["", "\0", "sixteen-letters-"] {
            let refusal = Config { interface: name.into(), ..config() }.validate();
            assert!(matches!(refusal, Err(Error::InterfaceName(_))), "{name:?}");
        }
    }

    #[test]
    fn settings_that_no_node_could_boot_with_are_refused() {
        let rescue =
            crate::Rescue { kernel: "k".into(), initrd: "i".into(), kernel_args: vec!["a'b".into()] };
        let with = |setup| Config { setup, ..config() };
        for (config, why) in [
            (Config { reply_delay: Duration::from_secs(4), ..config() }, "reply_delay_ms"),
            (Config { tftp_block_size: Some(0), ..config() }, "tftp_block_size"),
            (with(Setup { media: "0.0.0.0:80".parse().ok(), ..config().setup }), "one address"),
            (with(Setup { rescue: Some(rescue), ..config().setup }), "a'b"),
        ] {
            assert!(config.validate().unwrap_err().to_string().contains(why), "{why}");
        }
    }

    #[test]
    fn the_server_lives_on_the_network_that_it_serves() {
        let refusal = Config { address: Ipv4Addr::new(198, 19, 0, 1), ..config() }.validate();
        assert!(refusal.unwrap_err().to_string().contains("outside the provisioning network"));
    }
}
