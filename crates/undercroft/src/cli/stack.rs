//! `undercroft stack`.

use anyhow::{Result, ensure};
use undercroft_client::wire::{NewStack, Sources, Stack};
use undercroft_client::{Client, Error};
use undercroft_model::{ProvisionState, StackStatus};
use undercroft_template::{Diagnostic, Scale};
use uuid::Uuid;

use super::connect::connect;
use super::key_value;
use super::output::{Output, cell, remark, table};
use super::progress::follow;
use super::prompt::Consent;
use super::template::FileSystem;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Claim available nodes and deploy a template on them
    #[command(
        after_help = "Example: undercroft stack create overcloud -t overcloud.yaml --scale NovaCompute=2 --wait"
    )]
    Create(Create),
    /// Show progress until the stack's operation is done, and fail if it fails
    Wait { name: String },
    /// List the stacks
    List,
    /// Show a stack's status, parameters and outputs
    Show { name: String },
    /// List a stack's resources
    Resources { name: String },
    /// List what has happened to a stack
    Events { name: String },
    /// Print the Metadata that a resource serves to nodes, secrets included
    Metadata { name: String, resource: String },
    /// Wipe a stack's nodes, and free them and their addresses
    Delete {
        name: String,
        /// Show progress until it is done, and fail if it fails
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
pub(super) struct Create {
    name: String,
    /// A template; several are merged
    #[arg(short, long = "template", value_name = "FILE", required = true)]
    templates: Vec<String>,
    /// Make N copies of whatever is named NAME0
    #[arg(long, value_name = "NAME=N")]
    scale: Vec<Scale>,
    /// A parameter's value
    #[arg(short = 'P', long = "parameter", value_name = "KEY=VALUE", value_parser = key_value)]
    parameters: Vec<(String, String)>,
    /// Fail the stack if it takes longer
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Show progress until it is done, and fail if it fails
    #[arg(long)]
    wait: bool,
    /// Accepted for scripts; creating a stack on available nodes asks nothing
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Create(request) => create(request, out).await,
        Command::Delete { name, wait, consent } => delete(&name, wait, consent, out).await,
        Command::Wait { name } => {
            let client = connect()?;
            let id = client.stack(&name).await?.id.to_string();
            finish(&client, &id, last_event(&client, &id).await?, true, out).await
        }
        Command::List => {
            out.list(&connect()?.stacks().await?, ["NAME", "STATUS", "CREATED", "ID"], |stack| {
                [cell(&stack.stack_name), cell(stack.stack_status), cell(stack.creation_time), cell(stack.id)]
            })
        }
        Command::Show { name } => {
            let stack = connect()?.stack(&name).await?;
            out.show(&stack, || describe(&stack, true))
        }
        Command::Resources { name } => out.list(
            &connect()?.resources(&name).await?,
            ["NAME", "TYPE", "STATUS", "NODE", "REASON"],
            |resource| {
                let node = resource.other.get("node").map(|node| &node["name"]);
                let reason = cell(&resource.resource_status_reason);
                [
                    cell(&resource.resource_name),
                    cell(&resource.resource_type),
                    cell(resource.resource_status),
                    cell(node),
                    reason,
                ]
            },
        ),
        Command::Events { name } => out.list(
            &connect()?.stack_events(&name, None).await?,
            ["TIME", "RESOURCE", "STATUS", "REASON"],
            |event| {
                [
                    cell(event.event_time),
                    cell(&event.resource_name),
                    cell(event.resource_status),
                    cell(&event.resource_status_reason),
                ]
            },
        ),
        Command::Metadata { name, resource } => {
            let metadata = connect()?.resource_metadata(&name, &resource).await?;
            out.show(&metadata, || format!("{metadata:#}"))
        }
    }
}

fn describe(stack: &Stack, with_parameters: bool) -> String {
    let row = |label: &str, text: String| [label.to_owned(), text];
    let mut rows = vec![
        row("name", cell(&stack.stack_name)),
        row("id", cell(stack.id)),
        row("status", cell(stack.stack_status)),
        row("reason", cell(&stack.stack_status_reason)),
        row("created", cell(stack.creation_time)),
    ];
    for (key, value) in stack.parameters.iter().flatten().filter(|_| with_parameters) {
        rows.push(row(&format!("parameter {key}"), value.clone()));
    }
    for output in stack.outputs.iter().flatten() {
        let text = output
            .output_error
            .as_ref()
            .map_or_else(|| cell(&output.output_value), |error| format!("error: {error}"));
        rows.push(row(&format!("output {}", output.output_key), text));
    }
    table(rows)
}

async fn create(
    Create { name, templates, scale, parameters, timeout, wait, yes: _ }: Create,
    out: Output,
) -> Result<()> {
    // The server merges for itself; merging here finds the included files to send.
    let loader = FileSystem::default();
    undercroft_template::load(&loader, &templates, &scale).map_err(|found| loader.mistakes(found))?;
    let request = NewStack {
        stack_name: name,
        sources: Some(Sources { templates, scale: scale.iter().map(Scale::to_string).collect() }),
        files: loader.files(),
        parameters: parameters.into_iter().map(|(key, value)| (key, value.into())).collect(),
        timeout_mins: timeout,
        ..NewStack::default()
    };
    let client = connect()?;
    let created = client.create_stack(&request).await.map_err(|error| match diagnostics_in(&error) {
        Some(found) => loader.mistakes(found.into_iter().collect()).into(),
        None => anyhow::Error::from(error),
    })?;
    created.warnings.iter().for_each(|warning| remark(format!("warning: {warning}")));
    finish(&client, &created.id.to_string(), None, wait, out).await
}

fn diagnostics_in(error: &Error) -> Option<Vec<Diagnostic>> {
    let Error::Refused { diagnostics, .. } = error else { return None };
    serde_json::from_value(diagnostics.clone()).ok().filter(|found: &Vec<_>| !found.is_empty())
}

async fn delete(name: &str, wait: bool, consent: Consent, out: Output) -> Result<()> {
    let client = connect()?;
    let id = client.stack(name).await?.id.to_string();
    let servers = client.stack_progress(&id).await?;
    let used = servers.iter().filter(|server| server.provision_state != ProvisionState::Available);
    let (spared, wiped): (Vec<_>, Vec<_>) = used.partition(|server| server.maintenance);
    for server in spared {
        remark(format!(
            "warning: node {} is in maintenance, and will be left as it is, unwiped",
            server.node
        ));
    }
    consent.to_erase(&Vec::from_iter(
        wiped.iter().map(|server| format!("{} ({}, {})", server.node, server.server, server.address)),
    ))?;
    let seen = last_event(&client, &id).await?;
    client.delete_stack(&id).await?;
    finish(&client, &id, seen, wait, out).await
}

async fn last_event(client: &Client, id: &str) -> Result<Option<Uuid>> {
    Ok(client.stack_events(id, None).await?.last().map(|event| event.id))
}

/// `seen` is the last event before the wait, or `None` for a stack that this command created.
async fn finish(client: &Client, id: &str, seen: Option<Uuid>, wait: bool, out: Output) -> Result<()> {
    // An operation that has ended already may have no event left to wait for.
    if wait && (seen.is_none() || client.stack(id).await?.stack_status.is_in_progress()) {
        follow(client, id, seen).await?;
    }
    let stack = client.stack(id).await?;
    out.show(&stack, || describe(&stack, false))?;
    let failed = stack.stack_status.is_failed();
    ensure!(!failed, "stack {} is {}: {}", stack.stack_name, stack.stack_status, stack.stack_status_reason);
    // Somebody else's delete can end a creation that we were waiting for.
    let overtaken = seen.is_none() && stack.stack_status == StackStatus::DeleteComplete;
    ensure!(!overtaken, "stack {} was deleted before it was complete", stack.stack_name);
    Ok(())
}
