//! The settings, and their checks.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use undercroft_model::{Digest, Network};

use crate::{Error, script};

#[derive(Clone, Debug)]
pub struct Config {
    /// The only interface that is served.
    pub interface: String,
    /// The server's address on that interface.
    pub address: Ipv4Addr,
    pub http_port: u16,
    pub tls_port: u16,
    /// The hash of the site's certificate, for the agent.
    pub pin: Digest,
    pub network: Network,
    pub boot_dir: PathBuf,
    /// Added to the ramdisk's command line, one argument in each.
    pub kernel_args: Vec<String>,
    /// Whether to end iPXE's wait for an IPv6 router.
    pub router_advertisements: bool,
}

impl Config {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        // The kernel takes an empty name as "every interface", and cuts a long one short.
        if !(1..libc::IFNAMSIZ).contains(&self.interface.len()) || self.interface.contains('\0') {
            return Err(Error::InterfaceName(self.interface.clone()));
        }
        if !self.network.cidr.contains(&self.address) {
            return Err(Error::AddressOutsideNetwork { address: self.address, cidr: self.network.cidr });
        }
        script::check_kernel_args(&self.kernel_args)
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
    fn the_server_lives_on_the_network_that_it_serves() {
        let refusal = Config { address: Ipv4Addr::new(198, 19, 0, 1), ..config() }.validate();
        assert!(refusal.unwrap_err().to_string().contains("outside the provisioning network"));
    }
}
