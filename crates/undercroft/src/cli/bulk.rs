//! Does one thing to many nodes at once, and keeps each node's result.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use undercroft_client::wire::Node;
use undercroft_client::{Client, Error};
use undercroft_model::ProvisionState;
use uuid::Uuid;

use super::diagnostics::chain;
use super::node;
use super::output::{Output, warn};
use super::progress::Meter;

/// Bounds the connections that one command holds.
const AT_ONCE: usize = 256;

/// Nodes that are about to be worked on, each with the reason if it is left out.
pub(super) struct Batch(Vec<(Node, Option<String>)>);

impl Batch {
    /// Leaves out the nodes that `check` refuses, so that nobody is asked to agree to what cannot happen.
    pub(super) fn new(nodes: Vec<Node>, check: impl Fn(&Node) -> Result<()>) -> Self {
        let judge = |node: Node| {
            let refusal = check(&node).err().map(|error| failure(&node, &error));
            (node, refusal)
        };
        let batch = Self(nodes.into_iter().map(judge).collect());
        if batch.going().next().is_some() {
            warn(batch.0.iter().flat_map(|(_, refusal)| refusal).map(|why| format!("left out: {why}")));
        }
        batch
    }

    pub(super) fn going(&self) -> impl Iterator<Item = &Node> {
        self.0.iter().filter(|(_, refusal)| refusal.is_none()).map(|(node, _)| node)
    }

    /// `work` gives the node as it has left it.
    pub(super) async fn run(
        self,
        client: &Client,
        doing: &str,
        work: impl AsyncFn(&Node, &Board) -> Result<Node>,
    ) -> Outcome {
        let total = self.going().count();
        let board = Board::new(client, doing, total);
        let attempt = async |(place, (node, refusal)): (usize, (Node, Option<String>))| {
            if refusal.is_some() {
                return (place, (node, refusal));
            }
            board.begin(&node);
            let result = work(&node, &board).await.map_err(|error| failure(&node, &error));
            board.end(&node);
            match result {
                Ok(node) => (place, (node, None)),
                Err(why) => {
                    if total > 1 {
                        // The others may take an hour yet.
                        board.meter.say(&format!("failed: {why}"));
                    }
                    (place, (client.node(&node.uuid.to_string()).await.unwrap_or(node), Some(why)))
                }
            }
        };
        let attempts = stream::iter(self.0.into_iter().enumerate()).map(attempt);
        let in_order: BTreeMap<_, _> = attempts.buffer_unordered(AT_ONCE).collect().await;
        let mut outcome = Outcome { nodes: Vec::new(), failures: Vec::new() };
        for (mut node, failure) in in_order.into_values() {
            node.other.extend(failure.clone().map(|why| ("error".to_owned(), why.into())));
            outcome.nodes.push(node);
            outcome.failures.extend(failure);
        }
        outcome
    }
}

/// The error's text, which always names the node.
fn failure(node: &Node, error: &anyhow::Error) -> String {
    let subject = format!("node {}", node.label());
    let text = chain(error).replace(&format!("node {}", node.uuid), &subject);
    if text.contains(&subject) { text } else { format!("{subject}: {text}") }
}

/// Shows where the nodes that are being worked on stand.
pub(super) struct Board {
    client: Client,
    meter: Meter,
    under_way: RefCell<HashMap<Uuid, ProvisionState>>,
}

impl Board {
    fn new(client: &Client, doing: &str, total: usize) -> Self {
        Self {
            client: client.clone(),
            meter: Meter::nodes(doing.into(), total),
            under_way: RefCell::default(),
        }
    }

    /// Waits for the node's operation to end.
    pub(super) async fn settle(&self, node: &Node) -> Result<Node, Error> {
        self.client.watch(&node.uuid.to_string(), |node| self.see(node)).await
    }

    /// A line for where there is no bar.
    pub(super) fn log(&self, text: &str) {
        self.meter.log(text);
    }

    fn begin(&self, node: &Node) {
        self.under_way.borrow_mut().insert(node.uuid, node.provision_state);
    }

    fn see(&self, node: &Node) {
        let before = self.under_way.borrow_mut().insert(node.uuid, node.provision_state);
        if before != Some(node.provision_state) {
            self.log(&format!("{}: {}", node.label(), node.provision_state));
            self.tally();
        }
    }

    fn end(&self, node: &Node) {
        self.under_way.borrow_mut().remove(&node.uuid);
        self.meter.advance(1);
        self.tally();
    }

    fn tally(&self) {
        let mut counts = BTreeMap::<String, usize>::new();
        for state in self.under_way.borrow().values().filter(|state| !state.is_resting()) {
            *counts.entry(state.to_string()).or_default() += 1;
        }
        let counts = Vec::from_iter(counts.iter().map(|(state, count)| format!("{count} {state}")));
        self.meter.caption(counts.join(", "));
    }
}

#[must_use]
pub(super) struct Outcome {
    /// Each as it ended. One that failed or was left out has the field `error`.
    pub(super) nodes: Vec<Node>,
    failures: Vec<String>,
}

impl Outcome {
    /// Fails, naming every node that failed.
    pub(super) fn check(&self) -> Result<()> {
        match (self.failures.as_slice(), self.nodes.len()) {
            ([], _) => Ok(()),
            ([only], 1) => bail!("{only}"),
            (all, total) => bail!("{} of {total} nodes failed:\n  {}", all.len(), all.join("\n  ")),
        }
    }

    pub(super) fn succeeded(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !node.other.contains_key("error"))
    }

    /// Lists the nodes, and then fails if any did.
    pub(super) fn show(self, out: Output) -> Result<()> {
        if out.json || self.succeeded().next().is_some() {
            node::list(&self.nodes, out)?;
        }
        self.check()
    }
}
