//! Matches all of a stack's servers to nodes at once, so that a stack that can fit does.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use undercroft_model::Node;

use crate::Demand;

/// How many nodes are named for one reason.
const NAMES_SHOWN: usize = 20;

/// Too few nodes for the servers of some flavors.
#[derive(Debug, thiserror::Error)]
pub struct Shortage {
    flavors: BTreeSet<String>,
    needed: usize,
    suitable: usize,
    /// Node names by the reason against them.
    passed_over: BTreeMap<String, Vec<String>>,
}

impl fmt::Display for Shortage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { needed, suitable, .. } = self;
        let flavors = Vec::from_iter(self.flavors.iter().map(String::as_str)).join(" or ");
        write!(out, "too few nodes of flavor {flavors}: {needed} needed, {suitable} suitable; ")?;
        write!(out, "enrol and provide more nodes, or ask for fewer servers")?;
        for (reason, names) in &self.passed_over {
            let shown: Vec<&str> = names.iter().take(NAMES_SHOWN).map(String::as_str).collect();
            write!(out, "\npassed over {}", shown.join(", "))?;
            if names.len() > NAMES_SHOWN {
                write!(out, " and {} more", names.len() - NAMES_SHOWN)?;
            }
            write!(out, ": {reason}")?;
        }
        Ok(())
    }
}

/// Servers with the same demand. They are interchangeable, which keeps the search small.
struct Group<'a> {
    demand: Demand<'a>,
    servers: Vec<usize>,
    candidates: Vec<usize>,
    /// Every candidate before this one is taken, and a taken node never becomes free.
    cursor: usize,
}

struct Search<'a> {
    groups: Vec<Group<'a>>,
    /// For each node, the group that has it.
    holders: Vec<Option<usize>>,
}

/// The node for each demand. Nodes are preferred in the order given.
pub fn assign<'n>(demands: &[Demand], nodes: &'n [Node]) -> Result<Vec<&'n Node>, Shortage> {
    let mut search = Search { groups: group(demands, nodes), holders: vec![None; nodes.len()] };
    for group in 0..search.groups.len() {
        for _ in 0..search.groups[group].servers.len() {
            let mut rivals = BTreeSet::new();
            if !search.take_node(group, &mut rivals) {
                return Err(search.shortage(&rivals, nodes));
            }
        }
    }
    let mut servers: Vec<_> = search.groups.iter().map(|group| group.servers.iter()).collect();
    let held = nodes
        .iter()
        .zip(&search.holders)
        .filter_map(|(node, holder)| Some((servers[(*holder)?].next()?, node)));
    Ok(held.collect::<BTreeMap<_, _>>().into_values().collect())
}

fn group<'a>(demands: &[Demand<'a>], nodes: &[Node]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for (server, demand) in demands.iter().enumerate() {
        if let Some(group) = groups.iter_mut().find(|group| group.demand == *demand) {
            group.servers.push(server);
        } else {
            let candidates =
                (0..nodes.len()).filter(|node| demand.objection(&nodes[*node]).is_none()).collect();
            groups.push(Group { demand: *demand, servers: vec![server], candidates, cursor: 0 });
        }
    }
    groups
}

impl Search<'_> {
    /// Gives `group` one more node: a free one, or that of a group which can take another instead.
    fn take_node(&mut self, group: usize, visited: &mut BTreeSet<usize>) -> bool {
        visited.insert(group);
        while let Some(&node) = self.groups[group].candidates.get(self.groups[group].cursor) {
            self.groups[group].cursor += 1;
            if self.holders[node].is_none() {
                self.holders[node] = Some(group);
                return true;
            }
        }
        for node in self.groups[group].candidates.clone() {
            let rival = self.holders[node].filter(|rival| !visited.contains(rival));
            if rival.is_some_and(|rival| self.take_node(rival, visited)) {
                self.holders[node] = Some(group);
                return true;
            }
        }
        false
    }

    /// Reports on the groups that compete for the same nodes.
    fn shortage(&self, rivals: &BTreeSet<usize>, nodes: &[Node]) -> Shortage {
        let mut groups: Vec<&Group> = rivals.iter().map(|group| &self.groups[*group]).collect();
        let suitable: BTreeSet<usize> = groups.iter().flat_map(|group| &group.candidates).copied().collect();
        let flavors: BTreeSet<String> = groups.iter().map(|group| group.demand.flavor.name.clone()).collect();
        let mut passed_over = BTreeMap::<String, Vec<String>>::new();
        for (_, node) in nodes.iter().enumerate().filter(|(index, _)| !suitable.contains(index)) {
            let reason = groups.iter().find_map(|group| group.demand.objection(node));
            passed_over.entry(reason.unwrap_or_default()).or_default().push(node.label());
        }
        // Groups that the search had not reached yet need these nodes too.
        groups = self.groups.iter().filter(|group| flavors.contains(&group.demand.flavor.name)).collect();
        groups.retain(|group| group.candidates.iter().all(|node| suitable.contains(node)));
        let needed = groups.iter().map(|group| group.servers.len()).sum();
        Shortage { flavors, needed, suitable: suitable.len(), passed_over }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use undercroft_model::{Flavor, MacAddr, Port, ProvisionState};
    use uuid::Uuid;

    use super::*;

    fn node(name: &str, cpus: u64) -> Node {
        let settings = json!({
            "name": name, "driver": "ipmi", "driver_info": {"ipmi_address": name},
            "properties": {"cpus": cpus, "local_gb": 1},
        });
        let mut node =
            Node::new(Uuid::new_v4(), serde_json::from_value(settings).unwrap(), Default::default());
        let (id, created_at) = (node.id, node.created_at);
        node.ports.push(Port { id, node: id, mac: MacAddr([2; 6]), pxe_enabled: true, created_at });
        Node { state: ProvisionState::Available, ..node }
    }

    fn flavor(name: &str, cpus: u32) -> Flavor {
        Flavor { name: name.into(), cpus, ..Flavor::default() }
    }

    #[test]
    fn an_undemanding_server_leaves_the_big_node_to_one_that_needs_it() {
        let nodes = [node("big", 64), node("medium", 16), node("small", 2)];
        let flavors = [flavor("any", 0), flavor("medium", 16), flavor("big", 64)];
        let demands = flavors.each_ref().map(|flavor| Demand { flavor, disk_bytes: 1 });
        let names: Vec<String> = assign(&demands, &nodes).unwrap().iter().map(|node| node.label()).collect();
        assert_eq!(names, ["small", "medium", "big"]);
    }

    #[test]
    fn a_shortage_gives_the_count_and_the_reason_against_each_node() {
        let nodes = [
            node("good", 8),
            node("weak", 2),
            Node { maintenance: true, ..node("broken", 8) },
            Node { state: ProvisionState::Enroll, ..node("new", 8) },
            Node { ports: vec![], ..node("unwired", 8) },
        ];
        let flavor = flavor("eight", 8);
        let demands = [1, 1, 2].map(|disk_bytes| Demand { flavor: &flavor, disk_bytes });
        let message = assign(&demands, &nodes).unwrap_err().to_string();
        for part in [
            "flavor eight: 3 needed, 1 suitable",
            "weak: has 2 CPUs, and the flavor asks for 8",
            "broken: in maintenance",
            "new: in state enroll",
            "unwired: has no MAC",
        ] {
            assert!(message.contains(part), "{part} in {message}");
        }
    }

    #[test]
    fn an_image_must_fit_the_disk() {
        let demand = Demand { flavor: &flavor("any", 0), disk_bytes: 2 << 30 };
        let message = assign(&[demand], &[node("tiny", 1)]).unwrap_err().to_string();
        assert!(message.contains("its disk has 1024 MiB, and the image needs 2048"), "{message}");
    }
}
