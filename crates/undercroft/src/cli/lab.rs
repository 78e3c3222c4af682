//! `undercroft lab`: a rack of virtual machines, with a server of its own.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, ExitCode};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use undercroft_lab::{Fault, ImageOptions, Interrupted, Lab, Options};

/// The first includes the second.
const DEMO_TEMPLATES: [(&str, &str); 2] = [
    ("overcloud.yaml", include_str!("../../../../config/overcloud/overcloud.yaml")),
    ("compute.yaml", include_str!("../../../../config/overcloud/compute.yaml")),
];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Deploy a small overcloud in a lab, and show that each machine booted it
    Demo {
        #[command(flatten)]
        options: Options,
        /// Keep the lab running afterwards, until interrupted
        #[arg(long)]
        keep: bool,
    },
    /// Start a lab, print the variables that point a client at it, and run until interrupted
    Up {
        #[command(flatten)]
        options: Options,
        /// Start only machines and BMCs, for your own provisioner, and print their node list with passwords
        #[arg(long, conflicts_with = "settings")]
        no_server: bool,
    },
    /// Start a lab, run a command with UNDERCROFT_URL and UNDERCROFT_TOKEN set, and clean up
    Run {
        #[command(flatten)]
        options: Options,
        /// The program and its arguments; its exit status becomes ours
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Run a command inside a running lab's network, where it can reach the machines
    Exec {
        #[command(flatten)]
        lab: Running,
        /// The program and its arguments; its exit status becomes ours
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Break a machine of a running lab, or mend it
    Fault {
        /// The machine, such as node0
        node: String,
        /// What goes wrong
        #[arg(value_enum)]
        fault: Fault,
        /// Take the fault away
        #[arg(long)]
        clear: bool,
        #[command(flatten)]
        lab: Running,
    },
    /// Write a demo image to a file, for `image import`
    Image(ImageOptions),
    /// The process that holds a lab's namespace
    #[command(hide = true)]
    Hold { plan: String },
}

#[derive(clap::Args)]
pub(crate) struct Running {
    /// The lab's directory
    #[arg(long, env = "UNDERCROFT_LAB_DIR")]
    dir: PathBuf,
}

pub(crate) fn run(command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Hold { plan } => Ok(undercroft_lab::hold(&plan)),
        Command::Up { mut options, no_server } => {
            options.no_server = no_server;
            with_lab(&options, async |lab| {
                match (no_server, json) {
                    (false, _) => print_environment(lab, json)?,
                    (true, false) => writeln!(io::stdout(), "{:#}", lab.node_list()?)?,
                    (true, true) => writeln!(io::stdout(), "{}", lab.node_list()?)?,
                }
                stay_up(lab).await.map(|()| ExitCode::SUCCESS)
            })
        }
        Command::Run { options, command } => {
            let command = users_command(&command)?;
            with_lab(&options, async |lab| run_in(lab, command).await)
        }
        Command::Exec { lab, command } => {
            let mut command = users_command(&command)?;
            undercroft_lab::join(&lab.dir)?;
            Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
        }
        Command::Fault { node, fault, clear, lab } => {
            undercroft_lab::set_fault(&lab.dir, &node, fault, !clear).map(|()| ExitCode::SUCCESS)
        }
        Command::Image(options) => undercroft_lab::write_image(&options).map(|()| ExitCode::SUCCESS),
        Command::Demo { options, keep } => with_lab(&options, async |lab| {
            let status = demo(lab, options.nodes, keep, json).await?;
            if keep {
                stay_up(lab).await?;
            }
            Ok(status)
        }),
    }
}

fn users_command(words: &[OsString]) -> Result<process::Command> {
    let (program, args) = words.split_first().context("give a command after --")?;
    let mut command = process::Command::new(program);
    command.args(args);
    Ok(command)
}

fn with_lab(options: &Options, work: impl AsyncFnOnce(&mut Lab) -> Result<ExitCode>) -> Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut lab = match Lab::start(options, &["lab", "hold"]).await {
            Ok(lab) => lab,
            Err(error) => return error.downcast().map(Interrupted::exit_code),
        };
        let outcome = work(&mut lab).await;
        lab.stop().await;
        outcome
    })
}

async fn run_in(lab: &mut Lab, command: process::Command) -> Result<ExitCode> {
    let status = lab.run(command).await?;
    if status != ExitCode::SUCCESS && lab.is_temporary() {
        let _ = writeln!(io::stderr(), "lab: the command failed; --dir DIR keeps the consoles and logs");
    }
    Ok(status)
}

async fn stay_up(lab: &mut Lab) -> Result<()> {
    writeln!(io::stderr(), "lab: running until interrupted")?;
    lab.wait().await
}

async fn demo(lab: &mut Lab, nodes: u16, keep: bool, json: bool) -> Result<ExitCode> {
    let mut create = process::Command::new(std::env::current_exe()?);
    create.current_dir(lab.write_templates(&DEMO_TEMPLATES)?);
    create.args(["stack", "create", "overcloud", "--wait", "-t", DEMO_TEMPLATES[0].0]);
    create.args(["--scale", &format!("NovaCompute={}", nodes - 1)]);
    if json {
        create.stdout(io::stderr());
    }
    let status = run_in(lab, create).await?;

    let boots = lab.boot_lines();
    if json {
        let nodes: Vec<_> =
            boots.iter().map(|(name, line)| json!({ "name": name, "console": line })).collect();
        let environment = keep.then(|| environment(lab));
        writeln!(io::stdout(), "{:#}", json!({ "nodes": nodes, "environment": environment }))?;
        return Ok(status);
    }
    writeln!(io::stdout(), "\nFrom the serial consoles:")?;
    for (name, line) in boots {
        writeln!(io::stdout(), "  {name}  {}", line.as_deref().unwrap_or("(did not boot from its disk)"))?;
    }
    if keep {
        print_environment(lab, false)?;
    }
    Ok(status)
}

fn environment(lab: &Lab) -> Value {
    lab.environment()
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .collect::<Map<_, _>>()
        .into()
}

fn print_environment(lab: &Lab, json: bool) -> io::Result<()> {
    if json {
        // One line, so that a script can read it while the lab runs on.
        return writeln!(io::stdout(), "{}", environment(lab));
    }
    let export =
        |(name, value): (&str, String)| format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
    io::stdout().write_all(String::from_iter(lab.environment().into_iter().map(export)).as_bytes())
}
