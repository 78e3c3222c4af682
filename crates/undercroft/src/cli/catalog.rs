//! `undercroft flavor`, `key` and `network`.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ipnet::Ipv4Net;
use undercroft_model::{BAREMETAL, Flavor, Key, Network, Pool};

use super::connect::connect;
use super::output::{Output, cell};
use super::{key_value, read_text};

#[derive(clap::Subcommand)]
pub(super) enum FlavorCommand {
    /// Add a flavor; each figure is a minimum
    Create {
        /// What templates call it
        name: String,
        /// Logical CPUs
        #[arg(long, default_value_t = 0, value_name = "N")]
        cpus: u32,
        /// Memory
        #[arg(long, default_value_t = 0, value_name = "MIB")]
        memory_mb: u32,
        /// The size of the root disk
        #[arg(long, default_value_t = 0, value_name = "GIB")]
        disk_gb: u32,
        /// The size of the ephemeral partition that its servers get
        #[arg(long, default_value_t = 0, value_name = "GIB")]
        ephemeral_gb: u32,
        /// The architecture, such as x86_64 [default: any]
        #[arg(long)]
        arch: Option<String>,
        /// The resource class that the node must have
        #[arg(long, default_value = BAREMETAL, value_name = "CLASS")]
        resource_class: String,
        /// A trait that the node must have
        #[arg(long = "trait", value_name = "TRAIT")]
        traits: Vec<String>,
        /// A trait that the node must not have
        #[arg(long = "forbidden-trait", value_name = "TRAIT")]
        forbidden_traits: Vec<String>,
        /// A capability that the node must have, such as profile=compute
        #[arg(long = "capability", value_name = "KEY=VALUE", value_parser = key_value)]
        capabilities: Vec<(String, String)>,
        /// Start its servers by kexec, without a reboot, except on nodes with the capability kexec:false
        #[arg(long)]
        kexec: bool,
    },
    /// List the flavors
    List,
    /// Delete a flavor
    Delete {
        /// Its name
        name: String,
    },
}

pub(super) async fn flavor(command: FlavorCommand, out: Output) -> Result<()> {
    let client = connect()?;
    match command {
        FlavorCommand::Create {
            name,
            cpus,
            memory_mb,
            disk_gb,
            ephemeral_gb,
            arch: architecture,
            resource_class,
            traits,
            forbidden_traits,
            capabilities,
            kexec,
        } => {
            let flavor = Flavor {
                name,
                cpus,
                memory_mb,
                disk_gb,
                ephemeral_gb,
                architecture,
                resource_class: Some(resource_class),
                traits: traits.into_iter().collect(),
                forbidden_traits: forbidden_traits.into_iter().collect(),
                capabilities: capabilities.into_iter().collect(),
                kexec,
            };
            client.create_flavor(&flavor).await?;
            out.show(&flavor, || format!("created flavor {}", flavor.name))
        }
        FlavorCommand::List => {
            let header = [
                "NAME",
                "CPUS",
                "MEMORY MIB",
                "DISK GIB",
                "EPHEMERAL GIB",
                "ARCH",
                "CLASS",
                "TRAITS",
                "CAPABILITIES",
                "KEXEC",
            ];
            out.list(&client.flavors().await?, header, |flavor| {
                let forbidden = flavor.forbidden_traits.iter().map(|name| format!("!{name}"));
                let capabilities = flavor.capabilities.iter().map(|(key, value)| format!("{key}:{value}"));
                [
                    cell(&flavor.name),
                    cell(flavor.cpus),
                    cell(flavor.memory_mb),
                    cell(flavor.disk_gb),
                    cell(flavor.ephemeral_gb),
                    cell(&flavor.architecture),
                    cell(&flavor.resource_class),
                    cell(Vec::from_iter(flavor.traits.iter().cloned().chain(forbidden))),
                    cell(Vec::from_iter(capabilities)),
                    cell(flavor.kexec),
                ]
            })
        }
        FlavorCommand::Delete { name } => {
            client.delete_flavor(&name).await?;
            out.deleted("flavor", &name)
        }
    }
}

#[derive(clap::Subcommand)]
pub(super) enum KeyCommand {
    /// Add an OpenSSH public key
    Add {
        /// What templates and `node deploy --key` call it
        name: String,
        /// The public half, such as id_ed25519.pub
        file: PathBuf,
    },
    /// List the keys
    List,
    /// Delete a key; deployed nodes keep it
    Delete {
        /// Its name
        name: String,
    },
}

pub(super) async fn key(command: KeyCommand, out: Output) -> Result<()> {
    let client = connect()?;
    match command {
        KeyCommand::Add { name, file } => {
            let key = Key { name, public_key: read_text(&file)?.trim().to_owned() };
            // Here as well as on the server, so that a private key is never sent.
            key.validate().with_context(|| file.display().to_string())?;
            client.add_key(&key).await?;
            out.show(&key, || format!("added key {}", key.name))
        }
        KeyCommand::List => out.list(&client.keys().await?, ["NAME", "TYPE", "COMMENT"], |key| {
            let mut words = key.public_key.splitn(3, ' ');
            [key.name.clone(), cell(words.next()), cell(words.nth(1))]
        }),
        KeyCommand::Delete { name } => {
            client.delete_key(&name).await?;
            out.deleted("key", &name)
        }
    }
}

#[derive(clap::Subcommand)]
pub(super) enum NetworkCommand {
    /// Add a network; ctlplane comes from the server's configuration instead
    Create {
        /// What templates call it
        name: String,
        /// Its subnet
        #[arg(long, value_name = "ADDRESS/PREFIX")]
        cidr: Ipv4Net,
        /// Addresses to give out [default: all but the gateway]
        #[arg(long = "pool", value_name = "START-END", value_parser = parse_pool)]
        pools: Vec<Pool>,
        /// Its router
        #[arg(long, value_name = "ADDRESS")]
        gateway: Option<Ipv4Addr>,
        /// A name server (repeatable)
        #[arg(long, value_name = "ADDRESS")]
        dns: Vec<Ipv4Addr>,
        /// The largest packet, in bytes
        #[arg(long, default_value_t = 1500)]
        mtu: u16,
        /// Mark it as reachable from outside the site
        #[arg(long)]
        external: bool,
        /// Its 802.1Q tag [default: untagged]
        #[arg(long, value_name = "ID")]
        vlan: Option<u16>,
        /// The wire that it is on, as `node set --physical-network` names it [default: ctlplane's]
        #[arg(long, value_name = "NAME")]
        physical_network: Option<String>,
    },
    /// List the networks, those of stacks too
    List,
    /// Delete a network
    Delete {
        /// Its name
        name: String,
    },
}

fn parse_pool(text: &str) -> Result<Pool> {
    let (start, end) = text.split_once('-').context("write START-END")?;
    Ok(Pool { start: start.trim().parse()?, end: end.trim().parse()? })
}

/// Every host address but the gateway.
fn whole_pools(cidr: Ipv4Net, gateway: Option<Ipv4Addr>) -> Vec<Pool> {
    let fences: Vec<u32> = [Some(cidr.network()), gateway, Some(cidr.broadcast())]
        .into_iter()
        .flatten()
        .map(u32::from)
        .collect();
    let between = |(low, high): (&u32, &u32)| {
        Some(Pool { start: low.checked_add(1)?.into(), end: high.checked_sub(1)?.into() })
    };
    fences
        .iter()
        .zip(fences.iter().skip(1))
        .filter_map(between)
        .filter(|pool| pool.start <= pool.end)
        .collect()
}

pub(super) async fn network(command: NetworkCommand, out: Output) -> Result<()> {
    let client = connect()?;
    match command {
        NetworkCommand::Create { name, cidr, pools, gateway, dns, mtu, external, vlan, physical_network } => {
            let pools = if pools.is_empty() {
                whole_pools(cidr, gateway.filter(|gateway| cidr.contains(gateway)))
            } else {
                pools
            };
            let network = Network {
                racks: Vec::new(),
                name,
                cidr,
                pools,
                gateway,
                dns,
                ntp: Vec::new(),
                mtu,
                external,
                vlan,
                physical_network,
            };
            client.create_network(&network).await?;
            out.show(&network, || format!("created network {}", network.name))
        }
        NetworkCommand::List => out.list(
            &client.networks().await?,
            ["NAME", "CIDR", "GATEWAY", "POOLS", "RESERVED", "EXTERNAL", "VLAN", "PHYSICAL", "STACK"],
            |view| {
                let Network { name, cidr, gateway, pools, external, vlan, physical_network, .. } =
                    &view.network;
                let pools = Vec::from_iter(pools.iter().map(|pool| format!("{}-{}", pool.start, pool.end)));
                [
                    cell(name),
                    cell(cidr),
                    cell(gateway),
                    cell(pools),
                    cell(view.reserved.len()),
                    cell(external),
                    cell(vlan),
                    cell(physical_network),
                    cell(&view.stack),
                ]
            },
        ),
        NetworkCommand::Delete { name } => {
            client.delete_network(&name).await?;
            out.deleted("network", &name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_pools_leave_out_the_gateway() {
        let pools = |gateway: &str| whole_pools("198.18.0.0/24".parse().unwrap(), gateway.parse().ok());
        assert_eq!(pools("198.18.0.1"), [parse_pool("198.18.0.2-198.18.0.254").unwrap()]);
        assert_eq!(
            pools("198.18.0.9"),
            ["198.18.0.1-198.18.0.8", "198.18.0.10-198.18.0.254"].map(|p| parse_pool(p).unwrap())
        );
    }
}
