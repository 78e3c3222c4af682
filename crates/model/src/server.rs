//! A site's servers, and which of them looks after what.

use jiff::Timestamp;
use uuid::Uuid;

use crate::{BmcUrl, Digest, Invalid, Node};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    /// The conductor groups whose BMCs it reaches. The default group's name is empty.
    pub groups: Vec<String>,
    pub alive: bool,
    pub started_at: Timestamp,
    pub heartbeat_at: Timestamp,
}

/// By name.
#[derive(Clone, Debug, Default)]
pub struct Servers(pub Vec<Server>);

/// Ironic's rule. It ignores case, so names are kept in lower case.
pub fn check_group(name: &str) -> Result<(), Invalid> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-._".contains(c);
    if name.len() <= 255 && name.chars().all(plain) {
        return Ok(());
    }
    Err(Invalid::new(format!(
        "{name:?} is not a valid conductor_group; use at most 255 lower-case letters, digits and - . _"
    )))
}

/// For messages.
pub fn describe_group(name: &str) -> String {
    if name.is_empty() { "the default conductor group".into() } else { format!("the conductor group {name}") }
}

impl Servers {
    pub fn alive(&self) -> impl Iterator<Item = &Server> {
        self.0.iter().filter(|server| server.alive)
    }

    /// The dead ones too.
    pub fn of_group(&self, group: &str) -> impl Iterator<Item = &Server> {
        self.0.iter().filter(move |server| server.groups.iter().any(|served| served == group))
    }

    pub fn for_stack(&self, stack: Uuid) -> Option<&Server> {
        choose(self.alive(), &stack.to_string())
    }

    /// The one that takes the node's next operation, and syncs its power.
    pub fn for_node(&self, node: &Node) -> Option<&Server> {
        let bmc = node.settings.bmc().ok().flatten().map(|access| access.url);
        self.for_machine(node.id, node.settings.group(), bmc.as_ref())
    }

    /// Nodes that share a BMC get the same server, and so share its session.
    pub fn for_machine(&self, node: Uuid, group: &str, bmc: Option<&BmcUrl>) -> Option<&Server> {
        let key = bmc.map_or_else(|| node.to_string(), |url| format!("{}:{}", url.host, url.port));
        choose(self.of_group(group).filter(|server| server.alive), &key)
    }

    /// Why nothing can be done for the nodes of `group`, if so. It continues "node NAME ...".
    pub fn absence(&self, group: &str) -> Option<String> {
        if self.of_group(group).any(|server| server.alive) {
            return None;
        }
        let dead = Vec::from_iter(self.of_group(group).map(|server| server.name.as_str())).join(" or ");
        let start = if dead.is_empty() { String::new() } else { format!("start {dead}, or ") };
        Some(format!(
            "is in {}, which has no live server; {start}add {group:?} to `groups` in a server's [cluster]",
            describe_group(group)
        ))
    }
}

/// Rendezvous hashing: every server comes to the same choice, and one that comes or goes moves only its share.
fn choose<'s>(servers: impl Iterator<Item = &'s Server>, key: &str) -> Option<&'s Server> {
    servers.max_by_key(|server| Digest::of(format!("{} {key}", server.name).as_bytes()).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn servers(list: &[(&str, &str, bool)]) -> Servers {
        let server = |&(name, group, alive): &(&str, &str, bool)| Server {
            name: name.into(),
            groups: vec![group.into()],
            alive,
            started_at: Timestamp::UNIX_EPOCH,
            heartbeat_at: Timestamp::UNIX_EPOCH,
        };
        Servers(list.iter().map(server).collect())
    }

    fn shares(servers: &Servers) -> Vec<&str> {
        (0..300).map(|id| &*servers.for_machine(Uuid::from_u128(id), "", None).unwrap().name).collect()
    }

    #[test]
    fn a_group_is_shared_evenly_and_a_death_moves_only_that_share() {
        let all = servers(&[("a", "", true), ("b", "", true), ("c", "", true), ("far", "east", true)]);
        let left = servers(&[("a", "", true), ("b", "", false), ("c", "", true), ("far", "east", true)]);
        let (before, after) = (shares(&all), shares(&left));
        for name in ["a", "b", "c"] {
            assert!((70..130).contains(&before.iter().filter(|owner| **owner == name).count()), "{name}");
        }
        for (before, after) in before.into_iter().zip(after) {
            assert!(["a", "c"].contains(&after) && (before == after || before == "b"), "{before} {after}");
        }
    }

    #[test]
    fn the_systems_of_one_bmc_have_one_server() {
        let all = servers(&[("a", "", true), ("b", "", true), ("c", "", true)]);
        let owner = |id: u128| {
            let url = format!("redfish://chassis/redfish/v1/Systems/{id}").parse().unwrap();
            all.for_machine(Uuid::from_u128(id), "", Some(&url)).unwrap()
        };
        assert!((1..20).all(|id| owner(id) == owner(0)));
    }

    #[test]
    fn a_group_without_a_live_server_names_its_dead_ones() {
        let site = servers(&[("a", "", true), ("far", "east", false)]);
        assert_eq!(site.absence(""), None);
        assert!(site.absence("east").unwrap().contains("no live server; start far, or add \"east\""));
        assert!(site.absence("west").unwrap().contains("no live server; add \"west\""));
    }
}
