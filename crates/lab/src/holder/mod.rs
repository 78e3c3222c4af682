//! The process that holds a lab: its namespace, its machines and BMCs, its server and its directory.

mod loopback;
mod namespace;
mod server;
mod setup;
mod site;

use std::future::pending;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use undercroft_model::PowerState;

use self::loopback::Doors;
pub use self::namespace::join;
use self::server::Server;
use self::site::Site;
use crate::addresses::{BRIDGE, PREFIX, SERVER};
use crate::directory::Directory;
use crate::faults::Faults;
use crate::machine::{Backend, Machine};
use crate::options::{Machines, Options};
use crate::rack::{self, Node};
use crate::signals::Signals;
use crate::spec::Enrol;
use crate::vbmc::Chassis;
use crate::{images, qemu, say, sim};

/// The caller's orders to the holder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub options: Options,
    pub directory: Directory,
    /// Where the real boot files and demo images are; `None` asks for stand-ins.
    pub boot_files: Option<PathBuf>,
}

/// A line of JSON on the holder's standard output.
#[derive(Serialize, Deserialize)]
pub(crate) enum Notice {
    Ready(Option<Access>),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Access {
    pub url: String,
    pub token: String,
}

/// Runs a lab until standard input closes. The process must have one thread, to enter a user namespace.
pub fn hold(plan: &str) -> ExitCode {
    match build_and_run(plan) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            notify(&Notice::Failed(format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn notify(notice: &Notice) {
    // With the caller gone there is nobody to tell, and the lab is about to stop.
    if let Ok(line) = serde_json::to_string(notice) {
        let _ = writeln!(io::stdout(), "{line}");
    }
}

fn build_and_run(plan: &str) -> Result<()> {
    let plan: Plan = serde_json::from_str(plan).context("this command is for the lab's own use")?;
    let claim = plan.directory.claim()?;
    let nodes = (0..plan.options.nodes).map(|index| Node::new(index, &plan.options));
    let nodes = nodes.collect::<Result<Vec<_>>>()?;

    allow_many_files()?;
    let outside = Doors::open_outside(&nodes)?;
    namespace::enter()?;
    namespace::build_network(plan.options.machines, &nodes)?;
    let mut site = Site::start(plan.options.dhcp, has_rack(&nodes), &plan.directory)?;
    claim.publish(&namespace::whereabouts(&plan.options)?)?;
    let doors = outside.open_inside(&nodes)?;

    // Dropping the runtime waits for disk writes, before the claim removes the directory.
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(run(&plan, &nodes, doors, &mut site))
}

fn has_rack(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| node.spec.relayed)
}

/// Each node costs a few descriptors here, and a few in the server, which inherits the limit.
fn allow_many_files() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).context("cannot allow more open files")
}

async fn run(plan: &Plan, nodes: &[Node], doors: Doors, site: &mut Site) -> Result<()> {
    let started = Instant::now();
    let dismissed = dismissal()?;
    let (api_port, bmc_ports) = (doors.api_port(), doors.bmc_ports());
    let Plan { options, directory, boot_files } = plan;
    // Sim machines boot nothing but the stand-ins, whoever serves them.
    let demo_images = match (options.no_server, options.machines) {
        (true, Machines::Qemu) => Vec::new(),
        _ => images::install(boot_files.as_deref(), &directory.server_data().join("boot"))?,
    };
    setup::write_node_list(directory, nodes, &bmc_ports)?;

    let backend = Arc::new(match options.machines {
        Machines::Qemu => Backend::Qemu(qemu::Qemu::new(options.accel)?),
        Machines::Sim => Backend::Sim(sim::Sim::new(BRIDGE, options.nodes)?),
    });
    let (unplug, running) = (CancellationToken::new(), TaskTracker::new());
    let build = |node: &Node| Machine::build(node.clone(), directory, &backend, &running, &unplug);
    let machines = nodes.iter().map(build).collect::<Result<Vec<_>>>()?;
    doors.serve(&machines, !options.no_server)?;

    let start = || Server::start(directory, api_port, options, has_rack(nodes));
    let mut server = (!options.no_server).then(start).transpose()?;
    let work = async {
        let Some(server) = &mut server else {
            begin(plan, &machines, site)?;
            invite(directory);
            notify(&Notice::Ready(None));
            return pending().await;
        };
        let access = server.ready().await?;
        server.watch(setup::fill(&access, demo_images, nodes, &bmc_ports)).await?;
        begin(plan, &machines, site)?;
        let count = nodes.iter().filter(|node| node.spec.enrol == Enrol::Full).count();
        let seconds = started.elapsed().as_secs_f32();
        let plural = if count == 1 { "" } else { "s" };
        say(format_args!("{count} node{plural} available at {} after {seconds:.1} s", access.url));
        say(format_args!("consoles and the server's log are in {}", directory.root.display()));
        notify(&Notice::Ready(Some(access)));
        server.watch(pending::<Result<()>>()).await
    };
    let outcome = match dismissed.run_until_cancelled(work).await {
        Some(outcome) => outcome,
        None => server.as_mut().map_or(Ok(()), Server::check_alive),
    };
    if let Err(error) = outcome {
        notify(&Notice::Failed(format!("{error:#}")));
        // The caller's command may still want the directory and the BMCs.
        dismissed.cancelled().await;
    }
    unplug.cancel();
    running.close();
    running.wait().await;
    if let Some(server) = server {
        server.stop().await;
    }
    Ok(())
}

/// Starts the faults and the machines that were asked for.
fn begin(plan: &Plan, machines: &[Arc<Machine>], site: &mut Site) -> Result<()> {
    for &(index, fault) in &plan.options.faults {
        Faults::of(&plan.directory, &rack::name(index)).set(fault, true)?;
    }
    site.check_alive()?;
    for machine in machines.iter().filter(|machine| machine.node.spec.starts_on) {
        machine.set_power(PowerState::On);
    }
    Ok(())
}

fn invite(directory: &Directory) {
    let root = directory.root.display().to_string();
    let word = shlex::try_quote(&root).unwrap_or_default();
    say(format_args!("start your provisioner with: undercroft lab exec --dir {word} -- COMMAND"));
    say(format_args!("there, the machines are on the interface {BRIDGE}, which has {SERVER}/{PREFIX}"));
    say(format_args!("their consoles are in {root}"));
}

/// Fires when the caller closes our standard input, by choice or by dying, or when we get a signal.
fn dismissal() -> Result<CancellationToken> {
    let dismissed = CancellationToken::new();
    let (by_caller, by_signal) = (dismissed.clone(), dismissed.clone());
    // Not a tokio task: the runtime would wait for this read before it stopped.
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        by_caller.cancel();
    });
    let mut signals = Signals::catch()?;
    tokio::spawn(async move {
        signals.next().await;
        by_signal.cancel();
    });
    Ok(dismissed)
}
