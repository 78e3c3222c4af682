//! Installs the peers, and runs `tests/benches/peers` where none of them can reach a real network.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::packages::{BENCH_PYTHON, BENCH_SERVERS, Level};
use crate::setup;
use crate::workspace::{Workspace, output, run};

/// Cargo starts the benchmarks through this.
const SANDBOX: &str = "unshare --net --pid --fork --kill-child --mount-proc";
/// Ironic needs it.
const PYTHON: &str = "python3.12";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Bench {
    pub(crate) corpus: PathBuf,
    /// Empty for all.
    pub(crate) names: Vec<OsString>,
}

impl Bench {
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<()> {
        ensure!(setup::is_root()?, "the benchmarks make loop devices and namespaces, so run them as root");
        let corpus = crate::find_corpus(&self.corpus)?;
        setup::system_packages(Level::Bench)?;
        let peers = workspace.target.join("bench-peers");
        setup::virtualenv_at(&peers, python, BENCH_PYTHON)?;
        let servers = workspace.target.join("bench-servers");
        setup::unpack(&servers, BENCH_SERVERS)?;
        crate::build_release(workspace)?;

        // The kernel cannot be downloaded from within the sandbox.
        let cache = workspace.target.join("lab-cache");
        let mut fetch = workspace.command(workspace.target.join("release/undercroft"));
        fetch.args(["ramdisk", "build", "--data-dir"]).arg(workspace.target.join("tmp/bench"));
        run(fetch.env("UNDERCROFT_CACHE_DIR", &cache))?;

        let mut bench = workspace.cargo("bench --locked --package undercroft-tests --bench peers --");
        bench.args(&self.names).env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER", SANDBOX);
        bench.env("PATH", format!("{}/usr/sbin:{}:/usr/sbin", servers.display(), std::env::var("PATH")?));
        run(bench
            .env("UNDERCROFT_CACHE_DIR", cache)
            .env("UNDERCROFT_CORPUS", corpus)
            .env("UNDERCROFT_PEERS", peers))
    }
}

/// pyenv's shim for it works only once it is told the version.
fn python() -> Result<Command> {
    let command = || {
        let mut python = Command::new(PYTHON);
        python.env("PYENV_VERSION", &PYTHON["python".len()..]);
        python
    };
    output(command().arg("--version")).with_context(|| format!("Ironic needs {PYTHON}; install it"))?;
    Ok(command())
}
