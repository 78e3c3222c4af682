//! Gathers each server's addresses from its ports and from the floating IPs that are bound to them.

use std::collections::{HashMap, HashSet};

use undercroft_model::{Attachment, CTLPLANE, overlap};

use super::Draft;
use crate::Error;
use crate::fabric::{Fabric, Lease, Link};
use crate::kinds::Kind;
use crate::record::{Records, Version};
use crate::types::{Nic, Server, Spec};

/// The floating IPs by the id of their port, or of the server where that has no port.
type Bindings<'a> = HashMap<&'a str, Vec<&'a Version>>;

pub(super) fn wire(draft: &mut Draft, fabric: &Fabric) {
    let mut results = Vec::new();
    let bindings = bindings(&draft.records, &mut results);
    let mut plugged = HashSet::new();
    for (position, version) in draft.records.targets() {
        let Some(server) = version.server() else { continue };
        let wiring = Wiring { records: &draft.records, fabric, bindings: &bindings };
        let mut ports =
            server.nics.iter().filter_map(|nic| if let Nic::Port(id) = nic { Some(id) } else { None });
        if ports.any(|id| !plugged.insert(id)) {
            results.push((position, Err("one of its ports is in use already".into())));
        } else if let Some(links) = wiring.links(version, server).transpose() {
            results.push((position, links.and_then(|links| check_routing(links, fabric))));
        }
    }
    for (position, result) in results {
        match result {
            Ok(links) => draft.grant(position, |grant| grant.links = Some(links)),
            Err(why) => draft.refuse(position, why),
        }
    }
}

fn bindings<'a, T>(records: &'a Records, mistakes: &mut Vec<(usize, Result<T, String>)>) -> Bindings<'a> {
    let (mut bindings, mut ports) = (Bindings::new(), HashMap::new());
    for (position, version) in records.targets() {
        let (floating, port) = match &version.spec {
            Some(Spec::FloatingIp { port: Some(port), .. }) => (&version.id, port),
            Some(Spec::Association { floating_ip, port }) => (floating_ip, port),
            _ => continue,
        };
        if !records.referenced(port).is_some_and(|port| port.kind == Kind::Port || port.kind.is_server()) {
            mistakes.push((position, Err("port_id takes a reference to a port of this stack".into())));
        }
        match ports.insert(floating, port) {
            None => bindings.entry(port).or_default().extend(records.referenced(floating)),
            Some(earlier) if earlier == port => {}
            Some(_) => {
                mistakes.push((position, Err("the floating IP is bound to another port already".into())))
            }
        }
    }
    bindings
}

struct Wiring<'a> {
    records: &'a Records,
    fabric: &'a Fabric,
    bindings: &'a Bindings<'a>,
}

impl Wiring<'_> {
    /// `None` while an address is not known.
    fn links(&self, version: &Version, server: &Server) -> Result<Option<Vec<Link>>, String> {
        let Some(own) = &version.grant.leases else { return Ok(None) };
        let (mut own, mut fixed, mut ports) = (own.iter(), Vec::new(), vec![version.id.as_str()]);
        for nic in &server.nics {
            match nic {
                Nic::Own(_) => fixed.extend(own.next().map(|lease| (lease, version.id.as_str(), false))),
                Nic::Port(id) => {
                    let port = self.records.referenced(id).filter(|port| port.kind == Kind::Port);
                    let port =
                        port.ok_or("a port in networks must be a reference to a port of this stack")?;
                    let Some(leases) = &port.grant.leases else { return Ok(None) };
                    fixed.extend(leases.iter().map(|lease| (lease, id.as_str(), false)));
                    ports.push(id);
                }
            }
        }
        let mut all = fixed;
        for port in ports {
            for floating in self.bindings.get(port).into_iter().flatten() {
                let Some(lease) = floating.leases().first() else { return Ok(None) };
                all.push((lease, port, true));
            }
        }
        Ok(all.into_iter().map(|(lease, port, floating)| self.link(lease, port, floating)).collect())
    }

    fn link(&self, lease: &Lease, port: &str, floating: bool) -> Option<Link> {
        let (net, subnet) =
            (self.fabric.net_with_id(&lease.net)?, self.fabric.subnet_with_id(&lease.subnet)?);
        let attachment = Attachment {
            network: net.name.clone(),
            address: lease.address,
            vlan: net.vlan,
            physical_network: net.physical_network.clone(),
            mtu: net.mtu,
            gateway: subnet.network.gateway,
            routes: subnet.routes.clone(),
            dns: subnet.network.dns.clone(),
            floating,
        };
        Some(Link { net: net.id.clone(), subnet: subnet.id.clone(), port: port.to_owned(), attachment })
    }
}

/// A machine cannot route to one range over two networks, and must not lose ctlplane to another.
fn check_routing(links: Vec<Link>, fabric: &Fabric) -> Result<Vec<Link>, String> {
    let segments = fabric.subnet_with_id(CTLPLANE).into_iter().flat_map(|subnet| subnet.network.segments());
    let mut seen = Vec::from_iter(segments.map(|segment| (CTLPLANE, CTLPLANE, segment.cidr)));
    let most = fabric.subnet_with_id(CTLPLANE).map(|subnet| subnet.network.mtu);
    let mut beside = links.iter().map(|link| &link.attachment).filter(|on| on.physical_network.is_none());
    if let Some((on, most)) = beside.find(|on| on.mtu > most && on.vlan.is_some()).zip(most) {
        return Err(format!(
            "{} needs a larger MTU than the {most} of ctlplane, whose wire it shares",
            on.network
        ));
    }
    for Link { net, attachment: Attachment { network, address, .. }, .. } in &links {
        if let Some((_, other, range)) =
            seen.iter().find(|(on, _, range)| on != net && overlap(*range, *address))
        {
            return Err(format!("its address {address} on {network} overlaps {} on {other}", range.trunc()));
        }
        seen.push((net, network, *address));
    }
    Ok(links)
}

/// Nothing orders one server's roll before another's, so both could be up with the same address.
pub(super) fn check_moves(records: &Records) -> Result<(), Error> {
    let mut holders = HashMap::new();
    for record in records.all().iter().filter(|record| record.has_run()) {
        holders.extend(
            record
                .current
                .iter()
                .flat_map(|current| current.links())
                .map(|link| (link.place(), &record.name)),
        );
    }
    for (record, draft) in records.all().iter().filter_map(|record| Some((record, record.draft()?))) {
        for link in draft.links() {
            if let Some(holder) = holders.get(&link.place()).filter(|holder| ***holder != record.name) {
                return Err(Error::Refused(format!(
                    "{}: {} is on the running server {holder}; take it off in one update, and give it in the next",
                    record.name,
                    link.attachment.address.addr()
                )));
            }
        }
    }
    Ok(())
}
