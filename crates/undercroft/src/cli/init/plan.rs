//! Chooses the provisioning network's settings from an interface, and puts them in the annotated example.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::Ipv4Net;
use undercroft_model::Pool;

use crate::config::Config;
use crate::host::Interface;

const EXAMPLE: &str = include_str!("../../../../../config/undercroft.toml");
/// Routers and switches usually sit at the ends of a subnet, so this many addresses are left to them.
const MARGINS: (u32, u32) = (9, 4);
/// A subnet with a longer prefix has no addresses to spare for margins.
const ROOMY_PREFIX: u8 = 26;

#[derive(clap::Args)]
pub(super) struct Wishes {
    /// The interface on the provisioning network; it must have its address already
    #[arg(long, value_name = "NAME")]
    interface: String,
    /// Which of the interface's addresses to serve from [default: the first]
    #[arg(long, value_name = "IP")]
    address: Option<Ipv4Addr>,
    /// The addresses that nodes get [default: most of the subnet]
    #[arg(long, value_name = "FIRST-LAST", value_parser = pool)]
    pool: Option<Pool>,
    /// The nodes' default route [default: this machine's own, if it is on that subnet]
    #[arg(long, value_name = "IP")]
    gateway: Option<Ipv4Addr>,
    /// A name server for the nodes (repeatable)
    #[arg(long, value_name = "IP")]
    dns: Vec<Ipv4Addr>,
    /// Work beside the network's own DHCP server, whose range must not overlap the pool
    #[arg(long, requires = "pool")]
    proxy_dhcp: bool,
}

fn pool(text: &str) -> Result<Pool, &'static str> {
    let ends = |(start, end): (&str, &str)| Some(Pool { start: start.parse().ok()?, end: end.parse().ok()? });
    text.split_once('-').and_then(ends).ok_or("write two addresses, such as 198.18.0.10-198.18.0.250")
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) interface: String,
    pub(super) address: Ipv4Net,
    pub(super) pool: Pool,
    pub(super) gateway: Option<Ipv4Addr>,
    dns: Vec<Ipv4Addr>,
    /// Only if it is below Ethernet's, since boot ROMs do not take jumbo frames.
    mtu: Option<u32>,
    proxy_dhcp: bool,
    pub(super) warnings: Vec<String>,
}

impl Plan {
    pub(super) fn new(interfaces: &[Interface], wishes: Wishes) -> Result<Self> {
        let interface = Interface::find(interfaces, &wishes.interface).map_err(|why| anyhow!(why))?;
        let address = own_address(interface, wishes.address)?;
        let gateway = wishes.gateway.or(interface.gateway.filter(|gateway| address.contains(gateway)));
        let own = interface.ipv4().map(|net| net.addr());
        let taken = Vec::from_iter(own.chain(gateway).chain(wishes.dns.iter().copied()));
        let pool = wishes.pool.or_else(|| widest_pool(address, &taken));
        let plan = Self {
            pool: pool
                .with_context(|| format!("{address} leaves no address for a node; use a larger subnet"))?,
            warnings: warnings(interface, address, wishes.address.is_some()),
            mtu: Some(interface.mtu).filter(|mtu| *mtu < 1500),
            interface: wishes.interface,
            dns: wishes.dns,
            proxy_dhcp: wishes.proxy_dhcp,
            address,
            gateway,
        };
        // The server's own checks, so that what is written will start.
        Config::parse(&plan.configuration("/"))?;
        Ok(plan)
    }

    pub(super) fn configuration(&self, data_dir: &str) -> String {
        let text = |value: &dyn ToString| toml::Value::String(value.to_string()).to_string();
        let dns = Vec::from_iter(self.dns.iter().map(|server| text(server))).join(", ");
        let mut values = vec![
            ("data_dir", Some(text(&data_dir))),
            ("interface", Some(text(&self.interface))),
            ("address", Some(text(&self.address))),
            (
                "pool",
                Some(format!("{{ start = {}, end = {} }}", text(&self.pool.start), text(&self.pool.end))),
            ),
            ("gateway", self.gateway.map(|gateway| text(&gateway))),
            ("dns", (!dns.is_empty()).then(|| format!("[{dns}]"))),
            ("dhcp", self.proxy_dhcp.then(|| text(&"proxy"))),
            ("mtu", self.mtu.map(|mtu| mtu.to_string())),
        ];
        // Only the first line with a key is ours; the example of a rack has some of them again.
        let fill = |line: &str| {
            let key = line.trim_start_matches('#').split(" = ").next();
            let found = values.iter().position(|(name, _)| Some(*name) == key);
            match found.map(|position| values.swap_remove(position)) {
                Some((key, Some(value))) => format!("{key} = {value}\n"),
                _ => format!("{line}\n"),
            }
        };
        EXAMPLE.lines().map(fill).collect()
    }
}

fn own_address(interface: &Interface, wanted: Option<Ipv4Addr>) -> Result<Ipv4Net> {
    let name = &interface.name;
    ensure!(
        !interface.is_loopback,
        "no machine can boot from {name}; name the interface that is wired to them"
    );
    let found = interface.ipv4().find(|net| wanted.is_none_or(|wanted| net.addr() == wanted));
    match (found, wanted, &interface.master) {
        (Some(address), ..) => Ok(address),
        (None, _, Some(master)) => bail!("{name} is a port of {master}; give --interface {master}"),
        (None, Some(wanted), _) => {
            bail!("{name} does not have the address {wanted}; `ip address` lists its own")
        }
        (None, None, _) => bail!(
            "{name} has no IPv4 address; give it a static one in the system's network settings, or until the \
             next boot with `ip address add ADDRESS/PREFIX dev {name}`"
        ),
    }
}

/// The longest run of the subnet's addresses that has none of `taken`.
fn widest_pool(subnet: Ipv4Net, taken: &[Ipv4Addr]) -> Option<Pool> {
    let (low, high) = if subnet.prefix_len() <= ROOMY_PREFIX { MARGINS } else { (0, 0) };
    let (floor, ceiling) = (subnet.network().to_bits() + low, subnet.broadcast().to_bits() - high);
    let mut fences =
        Vec::from_iter(taken.iter().map(|it| it.to_bits()).filter(|it| (floor..ceiling).contains(it)));
    fences.extend([floor, ceiling]);
    fences.sort_unstable();
    let gaps = fences.iter().zip(fences.iter().skip(1)).filter(|&(below, above)| above - below > 1);
    let (below, above) = gaps.max_by_key(|&(below, above)| above - below)?;
    Some(Pool { start: (below + 1).into(), end: (above - 1).into() })
}

fn warnings(interface: &Interface, address: Ipv4Net, was_chosen: bool) -> Vec<String> {
    let name = &interface.name;
    let mut warnings = Vec::new();
    if interface.has_default_route {
        warnings.push(format!(
            "{name} carries this machine's default route, so its network probably has other machines and a DHCP \
             server. Before starting, narrow the pool to addresses that are yours, and if it has such a server, \
             set dhcp = \"proxy\""
        ));
    }
    if interface.leased.contains(&address.addr().into()) {
        warnings.push(format!(
            "{address} is leased by DHCP; make it static, since deployed systems keep calling it"
        ));
    }
    if !was_chosen && interface.ipv4().count() > 1 {
        warnings
            .push(format!("{name} has several addresses; {address} was taken, and --address takes another"));
    }
    if !interface.is_up {
        warnings.push(format!("{name} is down; bring it up with `ip link set {name} up`"));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::sample;

    fn wishes() -> Wishes {
        Wishes {
            interface: "eno2".into(),
            address: None,
            pool: None,
            gateway: None,
            dns: Vec::new(),
            proxy_dhcp: false,
        }
    }

    #[test]
    fn the_pool_is_the_widest_run_without_the_server_or_the_gateway() {
        for (address, gateway, expected) in [
            ("198.18.0.1/24", None, "198.18.0.10-198.18.0.250"),
            ("198.18.0.100/24", Some("198.18.0.254"), "198.18.0.101-198.18.0.250"),
            ("198.18.0.200/24", Some("198.18.0.20"), "198.18.0.21-198.18.0.199"),
            ("198.18.7.1/21", None, "198.18.0.10-198.18.7.0"),
            ("198.18.0.9/29", None, "198.18.0.10-198.18.0.14"),
            ("198.18.0.2/30", None, "198.18.0.1-198.18.0.1"),
        ] {
            let gateway = gateway.map(|gateway| gateway.parse().unwrap());
            let plan = Plan::new(&[sample(address)], Wishes { gateway, ..wishes() }).unwrap();
            assert_eq!(Ok(plan.pool), pool(expected));
            assert_eq!(plan.warnings, [""; 0]);
        }
    }

    #[test]
    fn the_file_has_the_interfaces_settings_and_the_examples_notes() {
        let (name, gateway) = (String::from("e\"2"), "198.19.4.1".parse().ok());
        let interface = Interface {
            name: name.clone(),
            mtu: 1450,
            has_default_route: true,
            gateway,
            ..sample("198.19.4.5/22")
        };
        let wishes = Wishes {
            interface: name.clone(),
            dns: vec![[198, 19, 9, 9].into()],
            proxy_dhcp: true,
            ..wishes()
        };
        let plan = Plan::new(&[interface], wishes).unwrap();
        assert!(plan.warnings[0].contains("default route"));

        let text = plan.configuration("/srv/a \\ b");
        assert_eq!(text.lines().count(), EXAMPLE.lines().count());
        assert_eq!(text.parse::<toml::Table>().unwrap()["data_dir"].as_str(), Some("/srv/a \\ b"));
        let ctlplane = Config::parse(&text).unwrap().ctlplane.unwrap();
        let network = ctlplane.network();
        assert_eq!((ctlplane.interface, ctlplane.address), (name, plan.address));
        assert_eq!((network.pools, network.gateway, network.mtu), (vec![plan.pool], gateway, 1450));
        assert_eq!(network.dns, plan.dns);
        assert!(text.contains("\ndhcp = \"proxy\"\n"));
    }

    #[test]
    fn what_could_not_work_is_refused_with_the_remedy() {
        let good = || sample("198.18.0.1/24");
        let bare = || Interface { addresses: Vec::new(), ..good() };
        for (interface, wishes, why) in [
            (good(), Wishes { interface: "eno3".into(), ..wishes() }, "this machine has eno2"),
            (bare(), wishes(), "ip address add"),
            (Interface { master: Some("br0".into()), ..bare() }, wishes(), "--interface br0"),
            (Interface { is_loopback: true, ..good() }, wishes(), "no machine can boot"),
            (sample("198.18.0.1/32"), wishes(), "larger subnet"),
            (sample("198.18.0.1/31"), wishes(), "larger subnet"),
            (good(), Wishes { address: Some([198, 18, 0, 2].into()), ..wishes() }, "does not have"),
            (good(), Wishes { pool: pool("198.18.0.1-198.18.0.9").ok(), ..wishes() }, "lies in the pool"),
            (good(), Wishes { gateway: Some([198, 19, 0, 1].into()), ..wishes() }, "not a host address"),
        ] {
            let refusal = Plan::new(&[interface], wishes).unwrap_err().to_string();
            assert!(refusal.contains(why), "{refusal}");
        }
    }
}
