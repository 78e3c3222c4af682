//! Questions to the person at the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};

use super::output::remark;

#[derive(Clone, Copy, clap::Args)]
pub(super) struct Consent {
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Lists the nodes whose disks are about to be erased, and fails unless that is agreed to.
    pub(super) fn to_erase(self, nodes: &[String]) -> Result<()> {
        self.to_each("This erases the disks of", nodes)
    }

    /// Lists the nodes that something is about to happen to, if any, and fails unless that is agreed to.
    pub(super) fn to_each(self, consequence: &str, nodes: &[String]) -> Result<()> {
        if nodes.is_empty() {
            return Ok(());
        }
        remark(format!("{consequence}:\n  {}", nodes.join("\n  ")));
        // A long list scrolls away, so the question repeats its length.
        self.ask(&format!("Go ahead with {} node(s)?", nodes.len()))
    }

    pub(super) fn to_overwrite(self, disk: &str) -> Result<()> {
        remark(format!("This erases {disk}."));
        self.ask("Go ahead?")
    }

    fn ask(self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(io::stdin().is_terminal(), "nothing was done; add --yes to go ahead");
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was done");
        Ok(())
    }
}

/// Never from an argument, which other users can see.
pub(super) fn bmc_password(user: &str) -> Result<String> {
    if let Ok(password) = std::env::var("UNDERCROFT_BMC_PASSWORD") {
        return Ok(password);
    }
    ensure!(io::stdin().is_terminal(), "set UNDERCROFT_BMC_PASSWORD, or run this on a terminal to be asked");
    rpassword::prompt_password(format!("BMC password for {user}: ")).context("cannot read the password")
}
