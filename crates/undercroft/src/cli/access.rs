//! `undercroft token` and `audit`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use undercroft_client::wire::AuditLine;
use undercroft_model::{Caller, Role, Token};

use super::connect::connect;
use super::output::{Output, cell, remark};

#[derive(clap::Subcommand)]
pub(super) enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// What the audit trail calls it, and the user's name in a Basic login
        name: String,
        /// A reader looks, an operator also runs nodes and stacks, and an admin can do everything
        #[arg(long, value_parser = roles())]
        role: Role,
    },
    /// List the tokens' names and roles
    List,
    /// Refuse a token from now on
    Revoke {
        /// Its name
        name: String,
    },
}

fn roles() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(["reader", "operator", "admin"]).try_map(|name| name.parse::<Role>())
}

#[derive(clap::Args)]
pub(super) struct Audit {
    /// Only the requests of the token with this name
    #[arg(long, value_name = "NAME")]
    token: Option<String>,
    /// How many of the latest to show
    #[arg(long, default_value_t = 100, value_name = "N")]
    limit: u32,
}

pub(super) async fn token(command: TokenCommand, out: Output) -> Result<()> {
    let client = connect()?;
    match command {
        TokenCommand::Create { name, role } => {
            let made = client.create_token(&Caller { name: name.clone(), role }).await?;
            remark(format_args!("created token {name} with the role {role}; it cannot be shown again"));
            out.show(&made, || made.token.expose().to_owned())
        }
        TokenCommand::List => {
            out.list(&client.tokens().await?, ["NAME", "ROLE", "CREATED"], |Token { caller, created_at }| {
                [caller.name.clone(), caller.role.to_string(), format!("{created_at:.0}")]
            })
        }
        TokenCommand::Revoke { name } => {
            client.revoke_token(&name).await?;
            out.show(&json!({ "revoked": name }), || format!("revoked token {name}"))
        }
    }
}

pub(super) async fn audit(Audit { token, limit }: Audit, out: Output) -> Result<()> {
    let is_filtered = token.is_some();
    let lines = connect()?.audit_trail(token, limit).await?;
    if is_filtered && lines.is_empty() {
        remark("no entry has that token's name; `undercroft token list` shows the names");
    }
    let header = ["TIME", "TOKEN", "FROM", "STATUS", "METHOD", "PATH", "TARGET"];
    out.list(&lines, header, |AuditLine { entry, .. }| {
        [
            format!("{:.0}", entry.at),
            entry.token.clone(),
            entry.peer.to_string(),
            entry.status.to_string(),
            entry.method.clone(),
            entry.path.clone(),
            // A line break would pass for the start of another entry.
            cell(&entry.target).escape_debug().to_string(),
        ]
    })
}
