//! `undercroft stack plan`, `create`, `update` and `replace`.

use std::num::{NonZeroU16, NonZeroU32};

use anyhow::{Result, anyhow, ensure};
use undercroft_client::wire::{self, StackRequest, Unmentioned};
use undercroft_client::{Client, Error};
use undercroft_model::Plan;
use undercroft_stack::Sources;

use super::progress::{Since, finish};
use super::{Conduct, plan};
use crate::cli::connect::connect;
use crate::cli::diagnostics::Mistakes;
use crate::cli::output::{Output, remark, warn};
use crate::cli::sources::SourceArguments;

#[derive(clap::Args)]
struct Definition {
    /// The stack's name
    name: String,
    #[command(flatten)]
    sources: SourceArguments,
    /// Fail the operation if it takes longer
    #[arg(long, value_name = "MINUTES")]
    timeout: Option<NonZeroU32>,
}

#[derive(clap::Args)]
#[command(mut_arg("yes", |yes| yes.help("Accepted for scripts; creating a stack on available nodes asks nothing")))]
pub(in crate::cli) struct Create {
    #[command(flatten)]
    definition: Definition,
    #[command(flatten)]
    conduct: Conduct,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Update {
    #[command(flatten)]
    definition: Definition,
    /// Give a parameter its default again
    #[arg(long = "clear-parameter", value_name = "KEY")]
    clear_parameters: Vec<String>,
    /// Keep none of the stack's templates, environments, scale, virtual addresses and parameters
    #[arg(long, requires = "templates")]
    reset: bool,
    #[command(flatten)]
    roll: Roll,
    #[command(flatten)]
    conduct: Conduct,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Replace {
    /// The stack's name or id
    name: String,
    /// The server, as `stack resources` names it, or its node
    server: String,
    #[command(flatten)]
    roll: Roll,
    #[command(flatten)]
    conduct: Conduct,
}

#[derive(Clone, Copy, clap::Args)]
struct Roll {
    /// Rebuild or replace N servers at a time [default: 1]
    #[arg(long, value_name = "N")]
    max_unavailable: Option<NonZeroU32>,
    /// Besides a metadata poll or a signal, take a connection to this TCP port for a sign of life
    #[arg(long, value_name = "PORT")]
    probe_port: Option<NonZeroU16>,
    /// Stop if a new system shows no life for so long
    #[arg(long, value_name = "SECONDS")]
    life_timeout: Option<NonZeroU32>,
}

impl Definition {
    fn read(self) -> Result<(String, StackRequest)> {
        let (Sources { files, templates, environments, scale, vips }, parameters) = self.sources.read()?;
        let request = StackRequest {
            sources: wire::Sources { templates, environments, scale, vips },
            files,
            parameters,
            timeout_mins: self.timeout.map(NonZeroU32::get),
            ..StackRequest::default()
        };
        Ok((self.name, request))
    }
}

impl Roll {
    fn add_to(self, request: StackRequest) -> StackRequest {
        let Self { max_unavailable, probe_port, life_timeout } = self;
        StackRequest { max_unavailable, probe_port, life_timeout, ..request }
    }
}

/// A request to update the stack with this id.
struct Change {
    client: Client,
    id: String,
    request: StackRequest,
    rest: Unmentioned,
}

impl Update {
    fn read(self, client: Client, id: String) -> Result<Change> {
        let request = StackRequest { clear_parameters: self.clear_parameters, ..self.definition.read()?.1 };
        let rest = if self.reset { Unmentioned::Forget } else { Unmentioned::Keep };
        Ok(Change { client, id, request: self.roll.add_to(request), rest })
    }
}

impl Change {
    async fn plan(&self) -> Result<Plan> {
        let Self { client, id, request, rest } = self;
        let plan = client.plan_update(id, request, *rest).await.map_err(|error| explain(error, request))?;
        warn(&plan.warnings);
        Ok(plan)
    }

    /// The hash confines the consent to what was listed.
    async fn carry_out(self, plan: Plan, Conduct { wait, consent }: Conduct, out: Output) -> Result<()> {
        let Self { client, id, request, rest } = self;
        remark(plan::summary(&plan));
        consent.to_erase(&plan::erasures(&plan))?;
        let request = StackRequest { plan_hash: Some(plan.hash), ..request };
        let since = Since::Change(client.last_stack_event(&id).await?);
        client.update_stack(&id, &request, rest).await.map_err(|error| explain(error, &request))?;
        finish(&client, &id, since, wait, out).await
    }
}

/// Points a template's mistakes into the files that were sent.
fn explain(error: Error, request: &StackRequest) -> anyhow::Error {
    match &error {
        Error::Refused { diagnostics, .. } => match serde_json::from_value::<Vec<_>>(diagnostics.clone()) {
            Ok(diagnostics) if !diagnostics.is_empty() => {
                Mistakes { diagnostics, files: request.files.clone() }.into()
            }
            _ => error.into(),
        },
        Error::NeedsConsent { plan, .. } => anyhow!(
            "the plan changed after it was shown, so nothing was done; it would now erase:\n  {}",
            plan::erasures(plan).join("\n  ")
        ),
        _ => error.into(),
    }
}

pub(super) async fn plan(arguments: Update, out: Output) -> Result<()> {
    let client = connect()?;
    let plan = match client.stack(&arguments.definition.name).await {
        Ok(stack) => arguments.read(client, stack.id.to_string())?.plan().await?,
        Err(Error::Refused { status: 404, message, .. }) => {
            let given = !arguments.definition.sources.templates.is_empty();
            ensure!(given, "{message}; give -t FILE to plan its creation");
            let request = creation(arguments.definition)?;
            let plan = client.plan_stack(&request).await.map_err(|error| explain(error, &request))?;
            warn(&plan.warnings);
            plan
        }
        Err(error) => return Err(error.into()),
    };
    out.show(&plan, || plan::describe(&plan))
}

fn creation(definition: Definition) -> Result<StackRequest> {
    let (name, request) = definition.read()?;
    Ok(StackRequest { stack_name: Some(name), ..request })
}

pub(super) async fn create(Create { definition, conduct }: Create, out: Output) -> Result<()> {
    let request = creation(definition)?;
    let client = connect()?;
    let created = client.create_stack(&request).await.map_err(|error| explain(error, &request))?;
    warn(&created.plan.warnings);
    finish(&client, &created.stack.id.to_string(), Since::Change(None), conduct.wait, out).await
}

pub(super) async fn update(arguments: Update, out: Output) -> Result<()> {
    let (client, conduct) = (connect()?, arguments.conduct);
    let id = client.stack(&arguments.definition.name).await?.id.to_string();
    let change = arguments.read(client, id)?;
    let plan = change.plan().await?;
    change.carry_out(plan, conduct, out).await
}

pub(super) async fn replace(Replace { name, server, roll, conduct }: Replace, out: Output) -> Result<()> {
    let client = connect()?;
    let id = client.stack(&name).await?.id.to_string();
    let servers = client.stack_progress(&id).await?;
    let request = roll.add_to(StackRequest { replace: Some(server.clone()), ..StackRequest::default() });
    let change = Change { client, id, request, rest: Unmentioned::Keep };
    let plan = change.plan().await?;
    let old =
        servers.iter().find(|old| old.server == server).or(servers.iter().find(|old| old.node == server));
    if let Some(wire::ServerProgress { server, node, .. }) = old {
        let planned = plan.resources.iter().filter(|resource| resource.name == *server);
        if let Some(new) = planned.flat_map(|resource| &resource.server).find(|new| new.node != *node) {
            remark(format!("{server} moves to node {}.", new.node));
        }
        remark(format!(
            "Node {node} will be quarantined: powered off, put in maintenance, and left unwiped."
        ));
    }
    change.carry_out(plan, conduct, out).await
}
