//! Pairs a list's entries with the enrolled nodes, and refuses what could mistake one machine for another.

use jiff::Timestamp;
use undercroft_model::import::{Action, Note, Report};
use undercroft_model::{Driver, MacAddr, Node, ProvisionState, check_architecture};

use super::entry::Entry;
use super::merge::{bmc_url, merged};
use super::notes::about;
use super::owners::Owners;
use super::values::is_placeholder;
use super::{NodeList, changes};

pub struct Import {
    pub report: Report,
    /// Each of the report's nodes, as it is to be stored unless there are problems.
    pub nodes: Vec<Node>,
}

impl NodeList {
    /// With `only_new`, an entry that is enrolled already is a problem.
    pub fn compare(self, enrolled: &[Node], only_new: bool, now: Timestamp) -> Import {
        let import = Import { report: self.report, nodes: Vec::new() };
        let mut comparison =
            Comparison { enrolled: Owners::new(), listed: Owners::new(), only_new, now, import };
        enrolled.iter().for_each(|node| comparison.enrolled.add(node, node));
        for entry in &self.entries {
            if let Err(why) = comparison.add(entry) {
                comparison.import.report.problems.push(note(entry, entry.line, why));
            }
        }
        let mut import = comparison.import;
        import.report.problems.sort_by_key(|problem| problem.line);
        import.report.warnings.sort_by_key(|warning| warning.line);
        import
    }
}

struct Comparison<'a> {
    enrolled: Owners<&'a Node>,
    /// The entries so far.
    listed: Owners<&'a Entry>,
    only_new: bool,
    now: Timestamp,
    import: Import,
}

fn note(entry: &Entry, line: usize, message: String) -> Note {
    Note { line, message: about(entry.name.as_deref(), message) }
}

fn place(entry: &Entry) -> String {
    format!("{} on line {}", entry.label(), entry.line)
}

impl<'a> Comparison<'a> {
    fn add(&mut self, entry: &'a Entry) -> Result<(), String> {
        let stored = self.find(entry)?;
        if let Some(stored) = stored.filter(|_| self.only_new) {
            let is_namesake = stored.settings.name == entry.name;
            let alias = if is_namesake { String::new() } else { format!(", as {}", stored.label()) };
            return Err(format!("it exists already{alias}"));
        }
        let node = merged(entry, stored, self.now)?;
        let summary = changes::summary(entry.line, &node, stored);
        let mut problems = Vec::from_iter(self.repeated(&node));
        if problems.is_empty() {
            problems.extend(self.name_taken(&node));
            problems.extend(self.bmc_taken(&node, stored));
            problems.extend(match stored {
                Some(stored) if summary.action == Action::Change => unsafe_change(entry, stored, &node),
                Some(_) => None,
                None => lacks_bmc(entry, &node),
            });
        }
        let mut problems = Vec::from_iter(problems.into_iter().map(|why| note(entry, entry.line, why)));
        for port in &entry.ports {
            problems.extend(self.mac_taken(port.mac, &node).map(|why| note(entry, port.line, why)));
        }
        let report = &mut self.import.report;
        if problems.is_empty() && summary.action != Action::Keep {
            report.warnings.extend(doubts(entry, stored, &node).map(|doubt| note(entry, entry.line, doubt)));
        }
        report.problems.extend(problems);
        report.nodes.push(summary);
        self.listed.add(&node, entry);
        self.import.nodes.push(node);
        Ok(())
    }

    /// The enrolled node with the entry's UUID or name; or, unless both have names, with its BMC. If either
    /// has no BMC, a MAC will do.
    fn find(&self, entry: &Entry) -> Result<Option<&'a Node>, String> {
        let by_id = entry.id.and_then(|id| self.enrolled.ids.get(&id));
        if let Some(node) = by_id.or_else(|| self.enrolled.names.get(entry.name.as_ref()?)) {
            return Ok(Some(node));
        }
        let url = bmc_url(&merged(entry, None, self.now)?.settings);
        let mut sharing = url.as_ref().map(|url| self.enrolled.of_bmc(url)).unwrap_or_default();
        if sharing.is_empty() {
            let owner = entry.ports.iter().find_map(|port| self.enrolled.macs.get(&port.mac).copied());
            sharing.extend(owner.filter(|owner| url.is_none() || bmc_url(&owner.settings).is_none()));
        }
        let [node] = sharing[..] else { return Ok(None) };
        // A rule may have named a discovered machine.
        let is_discovered = node.state == ProvisionState::Enroll
            && !node.settings.is_fake()
            && bmc_url(&node.settings).is_none();
        let may_differ =
            entry.name.is_none() || node.settings.name.is_none() || (is_discovered && url.is_some());
        Ok(may_differ.then_some(node))
    }

    fn repeated(&self, node: &Node) -> Option<String> {
        self.listed.ids.get(&node.id).map(|other| format!("this is the same node as {}", place(other)))
    }

    fn name_taken(&self, node: &Node) -> Option<String> {
        let name = node.settings.name.as_ref()?;
        let enrolled = self.enrolled.names.get(name).filter(|other| other.id != node.id);
        (enrolled.map(|other| format!("the name belongs to the node with the UUID {}", other.id))).or_else(
            || {
                self.listed
                    .names
                    .get(name)
                    .map(|other| format!("the name is given on line {} too", other.line))
            },
        )
    }

    fn bmc_taken(&self, node: &Node, stored: Option<&Node>) -> Option<String> {
        let url = bmc_url(&node.settings)?;
        if stored.is_some_and(|stored| bmc_url(&stored.settings).as_ref() == Some(&url)) {
            return None;
        }
        let enrolled = self.enrolled.of_bmc(&url).into_iter().filter(|other| other.id != node.id);
        let listed = || self.listed.of_bmc(&url).into_iter().min_by_key(|other| other.line);
        (enrolled.map(Node::label).min().map(|other| format!("the BMC {url} belongs to node {other}")))
            .or_else(|| listed().map(|other| format!("the BMC {url} is given to {} too", place(other))))
    }

    fn mac_taken(&self, mac: MacAddr, node: &Node) -> Option<String> {
        match self.enrolled.macs.get(&mac) {
            Some(owner) if owner.id == node.id => None,
            Some(owner) => {
                let owner = owner.label();
                Some(format!(
                    "the MAC {mac} belongs to node {owner}; if it has moved, first run \
                     `undercroft node set {owner} --remove-mac {mac}`"
                ))
            }
            None => self
                .listed
                .macs
                .get(&mac)
                .map(|other| format!("the MAC {mac} is given to {} too", place(other))),
        }
    }
}

fn lacks_bmc(entry: &Entry, node: &Node) -> Option<String> {
    let lacks = entry.needs_bmc && node.settings.driver != Driver::Fake && bmc_url(&node.settings).is_none();
    lacks.then(|| "the BMC's address is missing; give it as pm_addr, or in a column bmc_address".into())
}

fn unsafe_change(entry: &Entry, stored: &Node, node: &Node) -> Option<String> {
    use ProvisionState::{Available, CleanFailed, Enroll, InspectFailed, Manageable};
    let (name, state) = (stored.label(), stored.state);
    if stored.busy {
        return Some(format!("it is busy ({state}), and would be changed; try again when that ends"));
    }
    let mut login = entry.bmc.user.iter().chain(&entry.bmc.password);
    if stored.settings.driver_info != node.settings.driver_info && login.any(|text| is_placeholder(text)) {
        return Some("its user or password looks like a placeholder, and would replace the stored one; leave it empty to keep that".into());
    }
    let (before, after) = (bmc_url(&stored.settings), bmc_url(&node.settings));
    let shares_mac = entry.ports.iter().any(|listed| stored.ports.iter().any(|port| port.mac == listed.mac));
    let has_other_macs = !shares_mac && !entry.ports.is_empty() && !stored.ports.is_empty();
    if before == after {
        return has_other_macs.then(|| format!(
            "the list has none of its MACs, only others, so this may be another machine's row; if its NIC was \
             replaced, use `undercroft node set {name} --add-mac MAC`"
        ));
    }
    let why = if stored.stack.is_some()
        || !matches!(state, Enroll | Manageable | Available | InspectFailed | CleanFailed)
    {
        format!("it is deployed ({state})")
    } else if has_other_macs {
        "its MACs differ too, so this seems to be another machine of the same name".into()
    } else if !shares_mac && state != Enroll {
        "no MAC in the list shows that this is the same machine".into()
    } else {
        return None;
    };
    let [before, after] = [before, after].map(|url| url.map_or_else(|| "none".into(), |url| url.to_string()));
    Some(format!(
        "its BMC would change from {before} to {after}, but {why}; if that is meant, use \
         `undercroft node set {name} --bmc URL --user NAME`"
    ))
}

/// What is allowed, but will keep the node from working or is likely a slip.
fn doubts(entry: &Entry, stored: Option<&Node>, node: &Node) -> impl Iterator<Item = String> {
    let (settings, info) = (&node.settings, &node.settings.driver_info);
    let password = if settings.driver == Driver::Ipmi { &info.ipmi_password } else { &info.redfish_password };
    let login = match bmc_url(settings) {
        None => (settings.driver != Driver::Fake).then_some("it has no BMC address"),
        Some(_) => password.is_none().then_some("it has no BMC password"),
    };
    let boot = (!node.ports.is_empty() && node.boot_macs().next().is_none())
        .then_some("none of its ports may boot on ctlplane");
    let architecture =
        settings.properties.cpu_arch.as_deref().and_then(|name| check_architecture(name).err());
    let gains_macs = stored.is_some_and(|stored| stored.ports.len() < node.ports.len());
    let unlisted = node
        .ports
        .iter()
        .filter(|port| gains_macs && entry.ports.iter().all(|listed| listed.mac != port.mac));
    let kept = Vec::from_iter(
        unlisted.map(|port| format!("it keeps the MAC {}; `node set --remove-mac` removes one", port.mac)),
    );
    login
        .into_iter()
        .chain(boot)
        .map(str::to_owned)
        .chain(architecture.map(|why| format!("it {why}")))
        .chain(kept)
}
