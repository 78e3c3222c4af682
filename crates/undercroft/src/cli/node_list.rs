//! `undercroft node import` and `export`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use undercroft_client::wire::{ImportOptions, Node, Verb};
use undercroft_client::{Client, Error};
use undercroft_inventory::NodeList;
use undercroft_model::ProvisionState::{CleanFailed, Enroll, InspectFailed, Manageable};
use undercroft_model::import::{Action, Change, Format, ImportedNode, Note, Report};
use uuid::Uuid;

use super::bulk::{Batch, Board};
use super::connect::connect;
use super::output::{Output, cell, remark, table};
use super::prompt::Consent;

const DRY_RUN: ImportOptions = ImportOptions { dry_run: true, only_new: false };

#[derive(clap::Args)]
pub(super) struct Import {
    /// A spreadsheet's CSV, or a list of TripleO's, Bifrost's or `baremetal create`'s; - is standard input
    file: PathBuf,
    /// Only show what would be added and changed; needs no server
    #[arg(long)]
    dry_run: bool,
    /// Then wipe the nodes that are not yet in use, and make them available
    #[arg(long)]
    provide: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn import(import: Import, out: Output) -> Result<()> {
    let file = read(&import.file).with_context(|| format!("cannot read {}", import.file.display()))?;
    if import.dry_run {
        let (plan, compared) = preview(file).await?;
        check(&plan, &import.file, out)?;
        if import.provide {
            remark(format!("--provide would erase the disks of: {}", cell(doomed(&plan))));
        }
        return show(&plan, compared, out);
    }
    let client = connect()?;
    let plan = client.import_nodes(file.clone(), DRY_RUN).await?;
    check(&plan, &import.file, out)?;
    ensure!(
        !plan.nodes.is_empty() || plan.skipped.is_empty(),
        "nothing was imported, since every node was skipped"
    );
    if import.provide {
        import.consent.to_erase(&doomed(&plan))?;
    }
    let report = client.import_nodes(file, ImportOptions::default()).await.context("nothing was imported")?;
    if import.provide {
        return provide(&client, &plan, report, out).await;
    }
    show(&report, true, out)?;
    if report.nodes.iter().any(|node| node.action == Action::Add) {
        remark("with --provide, this command also wipes the new nodes and makes them available");
    }
    Ok(())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path == Path::new("-") {
        super::read_bounded(io::stdin())
    } else {
        super::read_bounded(std::fs::File::open(path)?)
    }
}

/// The plan, and whether there was a server's nodes to compare the file with.
async fn preview(file: Vec<u8>) -> Result<(Report, bool)> {
    if let Ok(client) = connect() {
        match client.import_nodes(file.clone(), DRY_RUN).await {
            Err(error @ Error::Unreachable { .. }) => remark(format!("warning: {error}")),
            answer => return Ok((answer?, true)),
        }
    }
    Ok((NodeList::read(&file).compare(&[], false, jiff::Timestamp::now()).report, false))
}

/// Says the warnings, and fails with all the problems if there are any.
fn check(plan: &Report, file: &Path, out: Output) -> Result<()> {
    let placed = |note: &Note| format!("{}, line {}: {}", file.display(), note.line, note.message);
    for warning in plan.skipped.iter().map(|skipped| &skipped.note).chain(&plan.warnings) {
        remark(format!("warning: {}", placed(warning)));
    }
    if plan.problems.is_empty() {
        return Ok(());
    }
    if out.json {
        out.show(&Report { nodes: Vec::new(), ..plan.clone() }, String::new)?;
    }
    bail!("nothing was imported\n{}", Vec::from_iter(plan.problems.iter().map(placed)).join("\n"))
}

/// A node whose adoption failed may be running something.
fn awaits_wipe(node: &ImportedNode) -> bool {
    matches!(node.provision_state, Enroll | Manageable | InspectFailed | CleanFailed)
}

fn doomed(plan: &Report) -> Vec<String> {
    let line = |node: &ImportedNode| {
        let state = if node.action == Action::Add { "new".into() } else { node.provision_state.to_string() };
        let bmc = node.bmc.as_ref().map(|bmc| format!(", {}", bmc.url)).unwrap_or_default();
        format!("{} ({state}{bmc})", node.label())
    };
    plan.nodes.iter().filter(|node| awaits_wipe(node)).map(line).collect()
}

/// Wipes only what was agreed to, although the nodes may have changed while the question stood.
async fn provide(client: &Client, agreed: &Report, mut report: Report, out: Output) -> Result<()> {
    let pairs = agreed.nodes.iter().zip(&mut report.nodes);
    let mut going: HashMap<Uuid, &mut ImportedNode> = pairs
        .filter(|(then, now)| awaits_wipe(then) && awaits_wipe(now) && then.action == now.action)
        .filter_map(|(_, now)| Some((now.uuid?, now)))
        .collect();
    let mut nodes = client.nodes().await?;
    nodes.retain(|node| going.contains_key(&node.uuid));
    let walk = async |node: &Node, board: &Board| {
        let listed = going.get(&node.uuid);
        let lacks_macs = listed.is_some_and(|listed| listed.macs.is_empty() && listed.bmc.is_some());
        carry_to_available(client, node.clone(), lacks_macs, board).await
    };
    let unmoved = |node: &Node| {
        let (name, state) = (node.label(), node.provision_state);
        let agreed = going.get(&node.uuid).is_some_and(|listed| listed.provision_state == state);
        ensure!(agreed, "node {name} has meanwhile gone to state {state}");
        Ok(())
    };
    let outcome = Batch::new(nodes, unmoved).run(client, "providing", walk).await;
    for node in &outcome.nodes {
        let Some(listed) = going.remove(&node.uuid) else { continue };
        listed.provision_state = node.provision_state;
        if listed.macs.is_empty() {
            listed.macs =
                client.ports(&node.uuid.to_string()).await?.iter().map(|port| port.address).collect();
        }
    }
    show(&report, true, out)?;
    outcome.check().context("the list was imported, but not every node became available")
}

async fn carry_to_available(
    client: &Client,
    mut node: Node,
    lacks_macs: bool,
    board: &Board,
) -> Result<Node> {
    let id = node.uuid.to_string();
    for verb in [Verb::Manage, Verb::Inspect, Verb::Provide] {
        match verb {
            Verb::Manage if node.provision_state == Manageable => continue,
            Verb::Inspect if !lacks_macs => continue,
            _ => client.provision(&id, verb).await?,
        }
        node = board.settle(&node).await?;
    }
    Ok(node)
}

fn show(report: &Report, compared: bool, out: Output) -> Result<()> {
    let mut shown = json!(report);
    shown["compared"] = compared.into();
    out.show(&shown, || describe(report, compared))
}

fn describe(report: &Report, compared: bool) -> String {
    let header = ["ACTION", "NAME", "STATE", "BMC", "USER", "MACS"].map(str::to_owned);
    let row = |node: &ImportedNode| {
        let (state, bmc) = (node.uuid.map(|_| node.provision_state), node.bmc.as_ref());
        let (url, user) = (bmc.map(|bmc| &bmc.url), bmc.map(|bmc| &bmc.user));
        [node.action.to_string(), cell(&node.name), cell(state), cell(url), cell(user), cell(&node.macs)]
    };
    let mut lines = vec![table(std::iter::once(header).chain(report.nodes.iter().map(row))), String::new()];
    for node in &report.nodes {
        let line = |Change { field, from, to }: &Change| {
            format!("{}: {field}: {} -> {}", node.label(), cell(from), cell(to))
        };
        lines.extend(node.changes.iter().map(line));
    }
    let [added, changed, kept] = [Action::Add, Action::Change, Action::Keep]
        .map(|action| report.nodes.iter().filter(|node| node.action == action).count());
    let skipped = report.skipped.len();
    lines.push(match (report.applied, compared) {
        (true, _) => format!("{added} added, {changed} changed, {kept} unchanged, {skipped} skipped"),
        (false, true) => {
            format!("dry run: {added} to add, {changed} to change, {kept} unchanged, {skipped} skipped")
        }
        (false, false) => {
            format!("dry run: {added} read, {skipped} skipped; no server was found to compare them with")
        }
    });
    lines.join("\n")
}

#[derive(clap::Args)]
pub(super) struct Export {
    /// Where to write [default: standard output]
    file: Option<PathBuf>,
    /// json, yaml or csv [default: as the file's name ends, or json]
    #[arg(long)]
    format: Option<Format>,
}

pub(super) async fn export(Export { file, format }: Export, out: Output) -> Result<()> {
    let file = file.filter(|path| path != Path::new("-"));
    let by_name = || file.as_ref()?.extension()?.to_str()?.replace("yml", "yaml").parse().ok();
    let format = format.or_else(by_name).unwrap_or_default();
    ensure!(!out.json || format == Format::Json, "--json cannot go with the format {format}");
    let list = connect()?.export_nodes(format).await?;
    let Some(path) = file else { return Ok(io::stdout().write_all(&list)?) };
    // The list that the nodes came from may be the only other copy of their passwords.
    let written = std::fs::File::create_new(&path).and_then(|mut file| file.write_all(&list));
    written.with_context(|| format!("cannot write {} as a new file", path.display()))
}
