//! Gives out VLANs and addresses.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use undercroft_inventory::Allocator;
use undercroft_model::{CTLPLANE, overlap};
use uuid::Uuid;

use super::{Draft, Inventory};
use crate::fabric::{Fabric, Lease, Net, Request, Subnet};
use crate::record::{Records, Version};
use crate::types::{Spec, Tag};
use crate::{Error, Settings};

/// The nets and subnets that the stack will have.
pub(crate) fn own_fabric(records: &Records, stack: Uuid) -> Fabric {
    let mut fabric = Fabric::default();
    for (_, version) in records.targets() {
        if let Some(Spec::Net(spec)) = &version.spec {
            fabric.nets.push(Net {
                id: version.id.clone(),
                name: version.name().to_owned(),
                stack: Some(stack),
                vlan: version.grant.vlan,
                physical_network: spec.physical_network.clone(),
                mtu: spec.mtu,
                external: spec.external,
            });
        }
    }
    for (_, version) in records.targets() {
        if let Some(Spec::Subnet(spec)) = &version.spec
            && let Ok(net) = fabric.net(&spec.net, stack).cloned()
        {
            let mut network = spec.network.clone();
            (network.vlan, network.physical_network) = (net.vlan, net.physical_network);
            (network.mtu, network.external) = (net.mtu.unwrap_or(network.mtu), net.external);
            let (id, routes) = (version.id.clone(), spec.routes.clone());
            fabric.subnets.push(Subnet {
                id,
                net: net.id,
                stack: Some(stack),
                network,
                routes,
                leaving: false,
            });
        }
    }
    fabric
}

/// Returns all the networks that the stack's resources may use.
pub(super) fn give_out(draft: &mut Draft, inventory: &Inventory, settings: &Settings) -> Fabric {
    give_vlans(draft, inventory, settings);
    let own = Some(inventory.stack);
    let mut fabric = own_fabric(&draft.records, inventory.stack);
    fabric.nets.extend(inventory.fabric.nets.iter().filter(|net| net.stack != own).cloned());
    fabric.subnets.extend(
        inventory.fabric.subnets.iter().filter(|subnet| subnet.stack != own && !subnet.leaving).cloned(),
    );
    // A name cannot be called missing while a network is still unknown.
    if draft.records.targets().all(|(_, version)| version.spec.is_some() || !version.kind.is_network()) {
        check_references(draft, &fabric, inventory.stack);
        give_addresses(draft, &fabric, inventory, settings);
    }
    fabric
}

fn give_vlans(draft: &mut Draft, inventory: &Inventory, settings: &Settings) {
    let nets = draft.records.targets().filter_map(|(position, version)| match &version.spec {
        Some(Spec::Net(spec)) => Some((position, spec.clone(), version.grant.vlan)),
        _ => None,
    });
    let mut nets = Vec::from_iter(nets);
    // Those that cannot move come first.
    nets.sort_by_key(|(_, spec, held)| (spec.tag == Tag::Any, held.is_none()));
    let others = inventory.fabric.nets.iter().filter(|net| net.stack != Some(inventory.stack));
    let mut used: BTreeMap<_, _> =
        others.map(|net| ((net.physical_network.clone(), net.vlan), net.name.clone())).collect();
    for (position, spec, held) in nets {
        let segment = |vlan| (spec.physical_network.clone(), vlan);
        // A VLAN that this update gives up is still in use until it ends.
        let is_free = |vlan: &u16| {
            !used.keys().any(|(_, used)| *used == Some(*vlan))
                && inventory.fabric.nets.iter().all(|net| net.vlan != Some(*vlan))
        };
        let vlan =
            match (spec.tag, held.filter(|_| !used.contains_key(&segment(held))), settings.vlans.clone()) {
                (Tag::Untagged, ..) => Ok(None),
                (Tag::Fixed(vlan), ..) | (Tag::Any, Some(vlan), _) => Ok(Some(vlan)),
                (Tag::Any, None, Some(mut range)) => range
                    .find(is_free)
                    .map(Some)
                    .ok_or("every VLAN in the configuration's [stacks] vlans is taken"),
                (Tag::Any, None, None) => {
                    Err("it needs a VLAN; give a range as `vlans` in the configuration's [stacks]")
                }
            };
        let name = draft.records.all()[position].name.clone();
        match vlan.map(|vlan| (vlan, used.insert(segment(vlan), name))) {
            Ok((vlan, None)) => draft.grant(position, |grant| grant.vlan = vlan),
            Ok((Some(vlan), Some(other))) => {
                draft.refuse(position, format!("VLAN {vlan} belongs to {other}"))
            }
            Ok((None, Some(other))) => {
                draft.refuse(position, format!("{other} is untagged on that wire already"))
            }
            Err(why) => draft.refuse(position, why),
        }
    }
}

fn check_references(draft: &mut Draft, fabric: &Fabric, stack: Uuid) {
    let check = |id: &str, spec: &Spec| match spec {
        Spec::Subnet(spec) => {
            let net = fabric.net(&spec.net, stack)?;
            if net.stack != Some(stack) {
                return Err(format!(
                    "the network {} is not this stack's, so it cannot take a subnet",
                    net.name
                ));
            }
            let mut others = fabric.subnets.iter().filter(|other| other.net == net.id && other.id != id);
            let clash = others.find(|other| overlap(other.network.cidr, spec.network.cidr));
            clash.map_or(Ok(()), |other| {
                Err(format!("it overlaps {} on the same network", other.network.cidr))
            })
        }
        Spec::Router { gateway: Some(name) } => external(fabric.net(name, stack)?),
        Spec::RouterInterface { subnet: Some(name) } => match fabric.subnet(name, stack)?.network.gateway {
            Some(_) => Ok(()),
            None => Err("its subnet has no gateway_ip for the router to take".into()),
        },
        _ => Ok(()),
    };
    let targets = draft.records.targets();
    let mistakes = targets.filter_map(|(position, version)| {
        Some((position, check(&version.id, version.spec.as_ref()?).err()?))
    });
    for (position, why) in Vec::from_iter(mistakes) {
        draft.refuse(position, why);
    }
}

fn external(net: &Net) -> Result<(), String> {
    net.external.then_some(()).ok_or_else(|| format!("the network {} is not external", net.name))
}

/// One request on its way to a lease.
struct Want<'a> {
    position: usize,
    fixed: Option<Ipv4Addr>,
    /// The subnets that would do.
    subnets: Vec<&'a Subnet>,
    given: Option<(&'a Subnet, Ipv4Addr)>,
}

fn subnets_for<'a>(request: &Request, fabric: &'a Fabric, stack: Uuid) -> Result<Vec<&'a Subnet>, String> {
    let net = request.network.as_ref().map(|name| fabric.net(name, stack)).transpose()?;
    let named = request.subnet.as_ref().map(|name| fabric.subnet(name, stack)).transpose()?;
    net.filter(|_| request.floating).map(external).transpose()?;
    let fits = |subnet: &&Subnet| {
        let cidr = subnet.network.cidr;
        net.is_none_or(|net| subnet.net == net.id)
            && named.is_none_or(|named| subnet.id == named.id)
            && request.address.is_none_or(|address| cidr.network() < address && address < cidr.broadcast())
    };
    let subnets: Vec<_> = fabric.subnets.iter().filter(fits).collect();
    let name =
        net.map(|net| &net.name).or(named.map(|subnet| &subnet.network.name)).map_or("", String::as_str);
    match request.address {
        _ if !subnets.is_empty() => Ok(subnets),
        Some(address) => Err(format!("{address} is not a host address in any subnet of {name}")),
        None => Err(format!("the network {name} has no such subnet")),
    }
}

/// Addresses that are held stay, then fixed ones are taken, and only then are free ones handed out.
fn give_addresses(draft: &mut Draft, fabric: &Fabric, inventory: &Inventory, settings: &Settings) {
    let (mut wants, mut mistakes) = (Vec::new(), Vec::new());
    let mut leases = BTreeMap::<usize, Vec<Lease>>::new();
    let homes = draft.records.versions().filter_map(|version| Some(version.grant.home.as_ref()?.address));
    let ours = homes.chain(settings.address()).map(|address| (CTLPLANE, address));
    let foreign = inventory.foreign().map(|held| (held.network.as_str(), held.address));
    let mut taken: HashSet<(&str, Ipv4Addr)> = ours.chain(foreign).collect();
    let in_use = addresses_in_use(&draft.records);
    for (position, version) in draft.records.targets() {
        let Some(requests) = version.spec.as_ref().and_then(Spec::requests) else { continue };
        leases.insert(position, Vec::new());
        let leased = version.leases().iter().map(|lease| (lease.subnet.as_str(), lease.address.addr()));
        let running = in_use.get(version.id.as_str()).into_iter().flatten().copied();
        let held = Vec::from_iter(running.chain(leased));
        for request in requests {
            let subnets =
                subnets_for(request, fabric, inventory.stack).map_err(|why| mistakes.push((position, why)));
            let Ok(subnets) = subnets else { continue };
            let serves = |&(on, address): &(&str, Ipv4Addr)| {
                let subnet = subnets.iter().find(|s| s.id == on && s.network.cidr.contains(&address))?;
                request.address.is_none_or(|fixed| fixed == address).then_some((*subnet, address))
            };
            let given = held.iter().filter(|held| !taken.contains(*held)).find_map(serves);
            if let Some((subnet, address)) = given {
                taken.insert((&subnet.id, address));
            }
            wants.push(Want { position, fixed: request.address, subnets, given });
        }
    }
    for want in wants.iter_mut().filter(|want| want.given.is_none()) {
        let (Some(address), Some(subnet)) = (want.fixed, want.subnets.first().copied()) else { continue };
        if !taken.insert((&subnet.id, address)) {
            mistakes.push((want.position, format!("{address} is in use on {}", subnet.network.name)));
        }
        want.given = Some((subnet, address));
    }
    for subnet in &fabric.subnets {
        let open = |want: &&mut Want| want.given.is_none() && want.subnets.iter().any(|s| s.id == subnet.id);
        let mut reserved: BTreeSet<Ipv4Addr> = inventory.reserved(&subnet.id);
        reserved.extend(taken.iter().filter(|(on, _)| *on == subnet.id).map(|(_, address)| *address));
        let mut free = Allocator::new(&subnet.network, &reserved);
        for want in wants.iter_mut().filter(open) {
            let Ok(address) = free.take() else { break };
            want.given = Some((subnet, address));
        }
    }
    for Want { position, given, subnets, .. } in wants {
        match given.and_then(|(subnet, address)| lease(fabric, subnet, address)) {
            Some(lease) => leases.entry(position).or_default().push(lease),
            None => {
                let name = subnets.first().map_or("", |subnet| &subnet.network.name);
                mistakes.push((position, format!("{name} has too few free addresses; widen its pool")));
            }
        }
    }
    mistakes.into_iter().for_each(|(position, why)| draft.refuse(position, why));
    leases
        .into_iter()
        .for_each(|(position, leases)| draft.grant(position, |grant| grant.leases = Some(leases)));
}

/// By port, what its server was last told. A port changes ahead of its server, so after a failed roll this is
/// the address to go back to.
fn addresses_in_use(records: &Records) -> HashMap<&str, Vec<(&str, Ipv4Addr)>> {
    let mut in_use = HashMap::<_, Vec<_>>::new();
    let links = records
        .all()
        .iter()
        .filter(|record| record.is_live())
        .flat_map(|record| record.current.as_deref())
        .flat_map(Version::links);
    for link in links.filter(|link| !link.attachment.floating) {
        in_use
            .entry(link.port.as_str())
            .or_default()
            .push((link.subnet.as_str(), link.attachment.address.addr()));
    }
    in_use
}

fn lease(fabric: &Fabric, subnet: &Subnet, address: Ipv4Addr) -> Option<Lease> {
    let net = fabric.net_with_id(&subnet.net)?;
    Some(Lease {
        net: net.id.clone(),
        net_name: net.name.clone(),
        subnet: subnet.id.clone(),
        address: Ipv4Net::new(address, subnet.network.cidr.prefix_len()).ok()?,
        vlan: net.vlan,
    })
}

/// Refuses to remove or move a subnet of the stack's on which another stack has an address.
pub(crate) fn check_sharing(records: &Records, inventory: &Inventory) -> Result<(), Error> {
    let planned = own_fabric(records, inventory.stack);
    let place =
        |subnet: &Subnet| (subnet.network.cidr, subnet.network.vlan, subnet.network.physical_network.clone());
    for old in inventory.fabric.subnets.iter().filter(|subnet| subnet.stack == Some(inventory.stack)) {
        if planned.subnet_with_id(&old.id).map(place) != Some(place(old))
            && let Some(held) =
                inventory.foreign().find(|held| held.network == old.id && held.stack.is_some())
        {
            return Err(Error::Refused(format!(
                "the subnet {} is in use: stack {} has {} on it; take that stack off it first",
                old.network.name,
                held.stack.unwrap_or_default(),
                held.address
            )));
        }
    }
    Ok(())
}
