//! Gives out a network's free addresses, lowest first.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use undercroft_model::Network;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("network {network} has too few free addresses: {free} of {size}; widen its pool, or free some nodes")]
pub struct PoolExhausted {
    network: String,
    free: usize,
    size: usize,
}

pub struct Allocator<'a> {
    network: &'a Network,
    free: Box<dyn Iterator<Item = Ipv4Addr> + Send + 'a>,
    given: usize,
}

impl<'a> Allocator<'a> {
    pub fn new(network: &'a Network, reserved: &'a BTreeSet<Ipv4Addr>) -> Self {
        let free = network.addresses().filter(|address| !reserved.contains(address));
        Self { network, free: Box::new(free), given: 0 }
    }

    pub fn take(&mut self) -> Result<Ipv4Addr, PoolExhausted> {
        let address = self.free.next().ok_or_else(|| PoolExhausted {
            network: self.network.name.clone(),
            free: self.given,
            size: self.network.addresses().count(),
        })?;
        self.given += 1;
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reserved_addresses_are_passed_over_until_the_pool_runs_out() {
        let network = json!({
            "name": "ctlplane", "cidr": "198.18.0.0/24", "dns": [], "ntp": [], "mtu": 1500, "external": false,
            "pools": [{"start": "198.18.0.10", "end": "198.18.0.12"}],
        });
        let network: Network = serde_json::from_value(network).unwrap();
        let reserved = BTreeSet::from([Ipv4Addr::new(198, 18, 0, 11)]);
        let mut allocator = Allocator::new(&network, &reserved);
        assert_eq!(allocator.take(), Ok(Ipv4Addr::new(198, 18, 0, 10)));
        assert_eq!(allocator.take(), Ok(Ipv4Addr::new(198, 18, 0, 12)));
        assert!(allocator.take().unwrap_err().to_string().contains("2 of 3"));
    }
}
