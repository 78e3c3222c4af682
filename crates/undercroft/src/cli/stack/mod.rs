//! `undercroft stack`.

mod change;
mod delete;
mod plan;
mod progress;
mod show;

use anyhow::Result;

use self::progress::{Since, finish};
use super::connect::connect;
use super::output::Output;
use super::prompt::Consent;
use super::sources::required;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show what an update would do, or a creation if there is no such stack; touch nothing
    #[command(
        mut_arg("wait", |wait| wait.hide(true)),
        mut_arg("yes", |yes| yes.hide(true))
    )]
    Plan(change::Update),
    /// Claim available nodes and deploy a template on them
    #[command(mut_arg("templates", required))]
    Create(change::Create),
    /// Change a stack, or take up a failed one; what is not mentioned is kept
    Update(change::Update),
    /// Move a server to a spare node; its old one is powered off and put in maintenance, unwiped
    Replace(change::Replace),
    /// Show progress until the stack's operation is done, and fail if it fails
    Wait {
        /// The stack's name or id
        name: String,
    },
    /// List the stacks
    List,
    /// Show a stack's status, parameters and outputs
    Show {
        /// The stack's name or id
        name: String,
    },
    /// List a stack's resources, a nested one as PARENT/NAME
    Resources {
        /// The stack's name or id
        name: String,
    },
    /// List what has happened to a stack
    Events {
        /// The stack's name or id
        name: String,
    },
    /// Print the Metadata that a resource serves to nodes, secrets included
    Metadata {
        /// The stack's name or id
        name: String,
        /// The resource, as `stack resources` names it
        resource: String,
    },
    /// Wipe a stack's nodes, and free them and their addresses
    Delete {
        /// The stack's name or id
        name: String,
        #[command(flatten)]
        conduct: Conduct,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Conduct {
    /// Show progress until it is done, and fail if it fails
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Plan(arguments) => change::plan(arguments, out).await,
        Command::Create(arguments) => change::create(arguments, out).await,
        Command::Update(arguments) => change::update(arguments, out).await,
        Command::Replace(arguments) => change::replace(arguments, out).await,
        Command::Delete { name, conduct } => delete::delete(&name, conduct, out).await,
        Command::Wait { name } => {
            let client = connect()?;
            let id = client.stack(&name).await?.id.to_string();
            finish(&client, &id, Since::Event(client.last_stack_event(&id).await?), true, out).await
        }
        Command::List => show::list(out).await,
        Command::Show { name } => {
            let stack = connect()?.stack(&name).await?;
            out.show(&stack, || show::describe(&stack, true))
        }
        Command::Resources { name } => show::resources(&name, out).await,
        Command::Events { name } => show::events(&name, out).await,
        Command::Metadata { name, resource } => {
            let metadata = connect()?.resource_metadata(&name, &resource).await?;
            out.show(&metadata, || format!("{metadata:#}"))
        }
    }
}
