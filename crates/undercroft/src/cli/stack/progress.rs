//! Follows a stack operation: a live line for each node on a terminal, and plain lines elsewhere.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use undercroft_client::wire::{ServerProgress, StackEvent};
use undercroft_client::{Client, Error, Patience};
use undercroft_model::{ProvisionState, StackStatus};
use uuid::Uuid;

use super::show::describe;
use crate::cli::output::{Output, printable, remark};
use crate::cli::progress::stamped;

const POLL: Duration = Duration::from_millis(250);
/// Listing thousands of servers is work for the server, which has those to deploy.
const SERVERS_FOR_EACH_POLL: u32 = 250;

/// Where a command's own operation began.
#[derive(Clone, Copy)]
pub(super) enum Since {
    /// The command created or updated the stack, after this event if any.
    Change(Option<Uuid>),
    /// It started a deletion or nothing at all, so there may be no event left to wait for.
    Event(Option<Uuid>),
}

/// Waits if asked to, prints the stack, and fails if the stack did.
pub(super) async fn finish(client: &Client, id: &str, since: Since, wait: bool, out: Output) -> Result<()> {
    let (Since::Change(marker) | Since::Event(marker)) = since;
    let changed = matches!(since, Since::Change(_));
    if wait && (changed || client.stack(id).await?.stack_status.is_in_progress()) {
        follow(client, id, marker).await?;
    }
    let stack = client.stack(id).await?;
    out.show(&stack, || describe(&stack, false))?;
    let failed = stack.stack_status.is_failed();
    ensure!(!failed, "stack {} is {}: {}", stack.stack_name, stack.stack_status, stack.stack_status_reason);
    // Somebody else's delete can end the operation that we were waiting for.
    let overtaken = changed && stack.stack_status == StackStatus::DeleteComplete;
    ensure!(!overtaken, "stack {} was deleted before it was complete", stack.stack_name);
    Ok(())
}

/// Returns when the stack's operation has ended, however it ended. `marker` is the last event before it.
async fn follow(client: &Client, stack: &str, mut marker: Option<Uuid>) -> Result<()> {
    let mut display = Display {
        began: Instant::now(),
        bars: MultiProgress::new(),
        under_way: HashSet::new(),
        servers: HashMap::new(),
    };
    let mut patience = Patience::default();
    loop {
        let told = patience.is_tried();
        match patience.bear(look(client, stack, marker).await)? {
            Some((events, servers)) => {
                marker = events.last().map(|event| event.id).or(marker);
                display.show(&events, &servers);
                let own = |event: &&StackEvent| event.physical_resource_id == stack;
                if events.iter().rfind(own).is_some_and(|event| !event.resource_status.is_in_progress()) {
                    return Ok(());
                }
            }
            None if told => {}
            None => display
                .line(&format!("the server does not answer; trying for {} s", Patience::LIMIT.as_secs())),
        }
        tokio::time::sleep(POLL * (1 + display.servers.len() as u32 / SERVERS_FOR_EACH_POLL)).await;
    }
}

/// The events first, so that the servers are never older than the event that ends the wait.
async fn look(
    client: &Client,
    stack: &str,
    marker: Option<Uuid>,
) -> Result<(Vec<StackEvent>, Vec<ServerProgress>), Error> {
    Ok((client.stack_events(stack, marker).await?, client.stack_progress(stack).await?))
}

struct Display {
    began: Instant,
    /// Hidden when stderr is no terminal.
    bars: MultiProgress,
    /// The resources that have been seen in progress.
    under_way: HashSet<String>,
    /// By server and node: the stage last seen, and the bar of one that has had something to show.
    servers: HashMap<(String, String), (String, Option<ProgressBar>)>,
}

impl Display {
    fn show(&mut self, events: &[StackEvent], servers: &[ServerProgress]) {
        events.iter().for_each(|event| self.show_event(event));
        // A server that is no longer listed with a node has given it up.
        let listed: HashSet<_> = servers.iter().map(|server| (&server.server, &server.node)).collect();
        for (_, (_, bar)) in self.servers.extract_if(|(server, node), _| !listed.contains(&(server, node))) {
            bar.inspect(|bar| bar.abandon_with_message("released"));
        }
        servers.iter().for_each(|server| self.show_server(server));
    }

    fn show_server(&mut self, server: &ServerProgress) {
        let ServerProgress { server: name, node, address, stage, percent, .. } = server;
        let (seen, bar) =
            self.servers.entry((name.clone(), node.clone())).or_insert_with(|| (stage.clone(), None));
        let changed = std::mem::replace(seen, stage.clone()) != *stage;
        // An update leaves most servers alone, and their lines would hide the others.
        let at_rest = server.provision_state == ProvisionState::Active && !server.status.is_in_progress();
        let first = bar.is_none();
        if first && at_rest && !changed {
            return;
        }
        let bar = bar.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {prefix} {wide_msg}")
                .unwrap_or(ProgressStyle::default_spinner());
            let prefix = printable(format!("{name:<14} {node:<10} {:<15}", address.to_string()));
            self.bars.add(ProgressBar::new_spinner().with_style(style).with_prefix(prefix))
        });
        bar.set_message(match percent.map(|percent| usize::from(percent.min(100))) {
            Some(percent) => format!("{stage} [{:<20}] {percent}%", "#".repeat(percent / 5)),
            None if at_rest => format!("{} ({stage})", server.status),
            None => stage.clone(),
        });
        bar.tick();
        if (first || changed) && self.bars.is_hidden() {
            self.line(&format!("{name} ({node}): {stage}"));
        }
    }

    fn show_event(&mut self, event: &StackEvent) {
        let StackEvent {
            resource_path: name, resource_status: status, resource_status_reason: reason, ..
        } = event;
        // Bars show the usual course. A second report on the way is news, such as a spare taking over.
        let news = status.is_failed() || (status.is_in_progress() && !self.under_way.insert(name.clone()));
        match reason.as_str() {
            _ if !news && !self.bars.is_hidden() => {}
            "state changed" if status.is_in_progress() => {}
            "state changed" => self.line(&format!("{name} {status}")),
            reason => self.line(&format!("{name} {status}: {reason}")),
        }
    }

    fn line(&self, text: &str) {
        self.bars.suspend(|| remark(stamped(self.began.elapsed(), text)));
    }
}

impl Drop for Display {
    /// Leaves each node's last line on the screen.
    fn drop(&mut self) {
        self.servers.values().flat_map(|(_, bar)| bar).for_each(ProgressBar::abandon);
    }
}
