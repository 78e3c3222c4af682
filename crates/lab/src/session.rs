//! The caller's side of a lab: starts the holder, runs commands beside it, and lets it go.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::directory::Directory;
use crate::holder::{Access, Notice, Plan};
use crate::options::{Machines, Options};
use crate::signals::{self, Interrupted, Signals};
use crate::{images, packages, programs, qemu, rack, say};

/// How long an interrupted command has to finish before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// A running lab. Use it from the main thread, and end it with [`Lab::stop`].
pub struct Lab {
    holder: Holder,
    signals: Signals,
    /// `None` without a server.
    access: Option<Access>,
    nodes: u16,
}

struct Holder {
    /// Takes the lab down when its standard input closes, which our death does too.
    child: Child,
    notices: Lines<BufReader<ChildStdout>>,
    directory: Directory,
}

impl Lab {
    /// Returns once the nodes are available. Given `hold_args` and then one more argument, the running
    /// program must pass that argument to [`crate::hold`]. A signal gives the error [`Interrupted`].
    pub async fn start(options: &Options, hold_args: &[&str]) -> Result<Self> {
        options.check()?;
        packages::check(&packages::needed(options))?;
        let directory = Directory::choose(options.dir.as_deref())?;
        // A download needs the network, which the holder is about to leave.
        let boot_files = match options.machines {
            Machines::Qemu if options.no_server => qemu::check_host().map(|()| None)?,
            Machines::Qemu => qemu::check_host().and_then(|()| images::real()).map(Some)?,
            Machines::Sim => None,
        };
        let mut signals = Signals::catch()?;
        let mut holder = Holder::spawn(Plan { options: options.clone(), directory, boot_files }, hold_args)?;
        let ready = tokio::select! {
            ready = holder.next_notice() => ready,
            signal = signals.next() => Err(signal.into()),
        };
        match ready {
            Ok(access) => Ok(Self { holder, signals, access, nodes: options.nodes }),
            Err(error) => {
                holder.stop().await;
                Err(error)
            }
        }
    }

    /// The variables that point a client at this lab.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let server = self.access.iter().flat_map(|Access { url, token }| {
            [("UNDERCROFT_URL", url.clone()), ("UNDERCROFT_TOKEN", token.clone())]
        });
        server.chain([("UNDERCROFT_LAB_DIR", self.holder.directory.root.display().to_string())]).collect()
    }

    /// The machines as TripleO's `instackenv.json` lists them, with their passwords.
    pub fn node_list(&self) -> Result<serde_json::Value> {
        let path = self.holder.directory.node_list();
        let list = std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(serde_json::from_slice(&list)?)
    }

    /// Whether the lab's directory goes with it.
    pub fn is_temporary(&self) -> bool {
        self.holder.directory.temporary
    }

    /// Writes named templates into one directory of the lab's, and returns it.
    pub fn write_templates(&self, templates: &[(&str, &str)]) -> Result<PathBuf> {
        let dir = self.holder.directory.templates();
        let write = |dir: &Path| {
            std::fs::create_dir_all(dir)?;
            templates.iter().try_for_each(|(name, text)| std::fs::write(dir.join(name), text))
        };
        write(&dir).with_context(|| format!("cannot write templates to {}", dir.display()))?;
        Ok(dir)
    }

    /// Each node's name, with the last line in which its console says that a demo image booted.
    pub fn boot_lines(&self) -> Vec<(String, Option<String>)> {
        let with_line = |node: String| {
            let log = std::fs::read(self.holder.directory.console(&node)).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            (node, log.lines().rfind(|line| crate::guest::is_boot_line(line)).map(str::to_owned))
        };
        (0..self.nodes).map(rack::name).map(with_line).collect()
    }

    /// Runs `command` with [`Self::environment`], passes signals on to it, and gives its status as a shell
    /// would.
    pub async fn run(&mut self, command: std::process::Command) -> Result<ExitCode> {
        let mut command = Command::from(command);
        // Lets the command call `undercroft` when that is not installed.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let own = programs::this_program()?.parent().map(Path::to_owned);
        command.env("PATH", std::env::join_paths(std::env::split_paths(&path).chain(own)).unwrap_or(path));
        programs::die_with_us(command.envs(self.environment()).as_std_mut(), Signal::TERM);
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                say(format_args!("cannot run {}: {error}", command.as_std().get_program().display()));
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let mut healthy = true;
        let status = loop {
            tokio::select! {
                biased;
                Err(error) = self.holder.next_notice(), if healthy => {
                    say(format_args!("{error:#}"));
                    healthy = false;
                }
                signal = self.signals.next() => break interrupt(&mut child, signal).await,
                status = child.wait() => break status,
            }
        };
        Ok(exit_code(status.context("cannot wait for the command")?))
    }

    /// Waits for a signal. Fails if the lab breaks first.
    pub async fn wait(&mut self) -> Result<()> {
        tokio::select! {
            Err(error) = self.holder.next_notice() => Err(error),
            _ = self.signals.next() => Ok(()),
        }
    }

    /// Returns when nothing is left of the lab.
    pub async fn stop(self) {
        self.holder.stop().await;
    }
}

impl Holder {
    fn spawn(plan: Plan, hold_args: &[&str]) -> Result<Self> {
        let mut child = Command::new(programs::this_program()?)
            .args(hold_args)
            .arg(serde_json::to_string(&plan).context("cannot describe the lab")?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C is for the command, which may want the lab while it finishes.
            .process_group(0)
            .spawn()
            .context("cannot start the lab's process")?;
        let notices = BufReader::new(child.stdout.take().context("the lab's process has no output")?).lines();
        Ok(Self { child, notices, directory: plan.directory })
    }

    async fn next_notice(&mut self) -> Result<Option<Access>> {
        let line = self.notices.next_line().await?.context("the lab's process has ended")?;
        match serde_json::from_str(&line)? {
            Notice::Ready(access) => Ok(access),
            Notice::Failed(message) => Err(anyhow!(message)),
        }
    }

    async fn stop(mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait().await;
        // A failure that nobody has heard of yet, such as the one that made the command fail.
        while let Ok(Some(line)) = self.notices.next_line().await {
            if let Ok(Notice::Failed(message)) = serde_json::from_str(&line) {
                say(message);
            }
        }
        // The holder does this itself, unless it was killed.
        self.directory.remove_if_temporary();
    }
}

async fn interrupt(child: &mut Child, Interrupted(signal): Interrupted) -> std::io::Result<ExitStatus> {
    // A terminal sends Ctrl-C to the command too, and a second signal would cut its clean-up short.
    let foreground = rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
    if !(signal == Signal::INT && foreground) {
        programs::signal(child, signal);
    }
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        say(format_args!("the command still runs {} s after the signal; killing it", GRACE.as_secs()));
        child.start_kill()?;
    }
    child.wait().await
}

fn exit_code(status: ExitStatus) -> ExitCode {
    match (status.code(), status.signal()) {
        (_, Some(signal)) => signals::exit_code(signal),
        (code, None) => {
            code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
        }
    }
}
