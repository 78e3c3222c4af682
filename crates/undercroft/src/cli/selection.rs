//! Chooses nodes by name, pattern or state.

use std::collections::HashSet;
use std::str::FromStr;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{Pattern, PatternError};
use strum::VariantNames;
use undercroft_client::Client;
use undercroft_client::wire::Node;
use undercroft_model::ProvisionState;
use undercroft_template::nearest;

use super::connect::connect;
use super::diagnostics::misuse;
use super::node;

const HEADING: &str = "Choosing nodes";
const LOOKUPS_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub(super) struct Selection {
    /// A name, a UUID, or a pattern in quotes such as 'r1-*' or 'node[0-4]'
    #[arg(value_name = "NODE")]
    pub(super) nodes: Vec<Name>,
    /// Every node
    #[arg(long, conflicts_with = "state", help_heading = HEADING)]
    all: bool,
    /// Only those in one of these states, such as enroll,clean-failed; `failed` is any failure
    #[arg(long, alias = "provision-state", value_delimiter = ',', help_heading = HEADING)]
    state: Vec<State>,
    /// Only those of this resource class
    #[arg(long, alias = "resource-class", help_heading = HEADING)]
    class: Option<String>,
    /// Only those whose power was last recorded so
    #[arg(long, value_parser = ["on", "off", "unknown"], help_heading = HEADING)]
    power: Option<String>,
    /// Only those in maintenance
    #[arg(long, alias = "maintenance", help_heading = HEADING)]
    in_maintenance: bool,
    /// Only those that are not in maintenance
    #[arg(long, alias = "no-maintenance", conflicts_with = "in_maintenance", help_heading = HEADING)]
    not_in_maintenance: bool,
}

/// No node's name holds `*`, `?` or `[`, so the two cannot be confused.
#[derive(Clone)]
pub(super) enum Name {
    Exact(String),
    Like(Pattern),
}

impl FromStr for Name {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        Ok(if text.contains(['*', '?', '[']) { Self::Like(text.parse()?) } else { Self::Exact(text.into()) })
    }
}

impl Name {
    pub(super) fn exact(&self) -> Option<&str> {
        match self {
            Self::Exact(name) => Some(name),
            Self::Like(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Is(ProvisionState),
    Failed,
}

impl FromStr for State {
    type Err = String;

    /// Some of Ironic's names hold a space, which a shell makes awkward.
    fn from_str(text: &str) -> Result<Self, String> {
        let dashed = |name: &str| name.to_lowercase().replace([' ', '_'], "-");
        let known = ProvisionState::VARIANTS.iter().find(|name| dashed(name) == dashed(text));
        if let Some(state) = known.and_then(|name| name.parse().ok()) {
            return Ok(Self::Is(state));
        }
        if dashed(text) == "failed" {
            return Ok(Self::Failed);
        }
        let names = Vec::from_iter(ProvisionState::VARIANTS.iter().copied().chain(["failed"]).map(dashed));
        Err(match nearest(text, &names) {
            Some(name) => format!("did you mean {name}?"),
            None => format!("the states are {}", names.join(", ")),
        })
    }
}

impl State {
    fn covers(self, state: ProvisionState) -> bool {
        match self {
            Self::Is(wanted) => wanted == state,
            Self::Failed => state == ProvisionState::Error || state.to_string().ends_with(" failed"),
        }
    }
}

impl Selection {
    fn has_filter(&self) -> bool {
        let valued = !self.state.is_empty() || self.class.is_some() || self.power.is_some();
        valued || self.in_maintenance || self.not_in_maintenance
    }

    /// Whether it can hold nodes that the user has not named.
    pub(super) fn is_broad(&self) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|name| name.exact().is_none())
    }

    /// Whether one node was named. The shape of a result depends on this, and never on how many nodes match.
    pub(super) fn is_single(&self) -> bool {
        self.nodes.len() == 1 && !self.is_broad()
    }

    fn admits(&self, node: &Node) -> bool {
        (self.state.is_empty() || self.state.iter().any(|state| state.covers(node.provision_state)))
            && self.class.as_deref().is_none_or(|class| *node::field(node, "resource_class") == class)
            && self.power.as_deref().is_none_or(|power| node::power(node) == power)
            && if node.maintenance { !self.not_in_maintenance } else { !self.in_maintenance }
    }

    /// Each node once. A name or a pattern that finds none is an error; a filter may leave none.
    pub(super) async fn find(&self, client: &Client) -> Result<Vec<Node>> {
        let fleet = if self.is_broad() { client.nodes().await? } else { Vec::new() };
        let look_up = async |name: &Name| match name {
            Name::Exact(name) => Ok(vec![client.node(name).await?]),
            Name::Like(pattern) => matching(&fleet, pattern),
        };
        let named: Vec<Node> =
            stream::iter(&self.nodes).map(look_up).buffered(LOOKUPS_AT_ONCE).try_concat().await?;
        let mut nodes = if self.nodes.is_empty() { fleet } else { named };
        let mut seen = HashSet::new();
        nodes.retain(|node| self.admits(node) && seen.insert(node.uuid));
        Ok(nodes)
    }

    /// The server and the nodes for an action, which must say what it is for and must find something.
    pub(super) async fn targets(&self) -> Result<(Client, Vec<Node>)> {
        match (self.nodes.is_empty(), self.all) {
            (true, false) if !self.has_filter() => {
                return Err(misuse("say which nodes: give names or patterns, --state STATE, or --all"));
            }
            (false, true) => return Err(misuse("give names or --all, not both")),
            _ => {}
        }
        let client = connect()?;
        let nodes = self.find(&client).await?;
        ensure!(!nodes.is_empty(), "no node matches, so nothing was done; `undercroft node list` shows them");
        Ok((client, nodes))
    }
}

fn matching(fleet: &[Node], pattern: &Pattern) -> Result<Vec<Node>> {
    let matches = |node: &&Node| pattern.matches(node.name.as_deref().unwrap_or_default());
    let found = Vec::from_iter(fleet.iter().filter(matches).cloned());
    ensure!(!found.is_empty(), "no node's name matches '{pattern}'; `undercroft node list` shows them");
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn states_are_read_in_any_usual_spelling() {
        for text in ["clean failed", "clean-failed", "CLEAN_FAILED"] {
            assert_eq!(text.parse(), Ok(State::Is(ProvisionState::CleanFailed)));
        }
        assert_eq!("wait-call-back".parse(), Ok(State::Is(ProvisionState::DeployWait)));
        assert_eq!("availabel".parse::<State>(), Err("did you mean available?".into()));
        assert!(State::Failed.covers(ProvisionState::DeployFailed));
        assert!(!State::Failed.covers(ProvisionState::Enroll));
    }

    #[test]
    fn a_pattern_covers_the_whole_name_and_never_a_uuid() {
        let node = |name: Option<&str>| {
            let uuid = "a0000000-0000-4000-8000-000000000000";
            let node = json!({"uuid": uuid, "name": name, "provision_state": "enroll", "maintenance": false});
            serde_json::from_value(node).unwrap()
        };
        let fleet = [Some("a1"), Some("a10"), Some("ba1"), None].map(node);
        let count = |pattern: &str| matching(&fleet, &pattern.parse().unwrap()).map(|found| found.len()).ok();
        assert_eq!(["a?", "a*", "*", "[ab]a1", "A*"].map(count), [Some(1), Some(2), Some(4), Some(1), None]);
    }
}
