//! `undercroft node console`.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Result, bail};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use serde_json::json;
use tokio::sync::mpsc;

use super::connect::connect;
use super::diagnostics::misuse;
use super::output::{Output, remark};

/// Ctrl-], as in telnet.
const DETACH: u8 = 0x1d;

#[derive(clap::Args)]
pub(super) struct Console {
    /// Its name or UUID
    node: String,
    /// Print what was recorded during the last deploy, and do not attach
    #[arg(long)]
    log: bool,
    /// Take the console from another client of the BMC
    #[arg(long, conflicts_with = "log")]
    force: bool,
}

pub(super) async fn run(Console { node, log, force }: Console, out: Output) -> Result<()> {
    if out.json && !log {
        return Err(misuse("a live console has no JSON form; add --log"));
    }
    let client = connect()?;
    if log {
        let log = client.console_log(&node).await?;
        return out.show(&json!({ "log": log }), || log.replace('\r', ""));
    }
    let mut console = client.console(&node, force).await?;
    remark(format!("attached to {node}; Ctrl-] detaches"));
    let _raw = io::stdin().is_terminal().then(Raw::enter).transpose()?;
    let mut typed = read_keys();
    loop {
        tokio::select! {
            shown = console.read() => {
                let Some(shown) = shown else { bail!("the console of {node} was lost") };
                io::stdout().write_all(&shown)?;
                io::stdout().flush()?;
            }
            Some(mut keys) = typed.recv() => {
                let detach = keys.iter().position(|key| *key == DETACH);
                keys.truncate(detach.unwrap_or(usize::MAX));
                if !keys.is_empty() {
                    client.type_on_console(&node, keys).await?;
                }
                if detach.is_some() {
                    return Ok(());
                }
            }
        }
    }
}

/// On a thread of its own, since tokio would wait for its own read of stdin before the process could end.
fn read_keys() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut buffer = [0; 1024];
        while let Ok(count @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..count].to_vec()).is_ok()
        {}
    });
    receiver
}

/// While it lives, every key goes to the node, Ctrl-C too.
struct Raw(Termios);

impl Raw {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
