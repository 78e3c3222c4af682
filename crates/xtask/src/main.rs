//! The project's routine work, each task with its own set-up. Run it as `cargo xtask TASK`.

mod bench;
mod deb;
mod fuzz;
mod lint;
mod packages;
mod setup;
mod task;
mod workspace;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};

use packages::Level;
use task::{Task, USAGE};
use workspace::{Workspace, run};

fn main() -> ExitCode {
    let task = match Task::parse(std::env::args_os().skip(1)) {
        Ok(task) => task,
        Err(error) => {
            eprintln!("error: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    match perform(task) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn perform(task: Task) -> Result<()> {
    match task {
        Task::Help => {
            println!("{USAGE}");
            Ok(())
        }
        Task::Bench(bench) => bench.run(&Workspace::find()?),
        Task::Demo(args) => demo(&Workspace::find()?, &args),
        Task::Fuzz(fuzz) => fuzz.run(&Workspace::find()?),
        Task::Lint => lint(&Workspace::find()?),
        Task::Test => test(&Workspace::find()?),
        Task::Interop { corpus, full } => interop(&Workspace::find()?, &corpus, full),
        Task::Chaos { full, seeds } => chaos(&Workspace::find()?, full, &seeds),
        Task::Package { binaries } => package(&Workspace::find()?, binaries),
    }
}

fn demo(workspace: &Workspace, args: &[OsString]) -> Result<()> {
    setup::system_packages(Level::Demo)?;
    build(workspace)?;
    let program = workspace.target.join("debug/undercroft");
    // The lab takes over this process, so that signals reach it and the shell waits while it cleans up.
    let error = Command::new(&program).args(["lab", "demo"]).args(args).exec();
    Err(error).with_context(|| format!("cannot start {}", program.display()))
}

fn lint(workspace: &Workspace) -> Result<()> {
    setup::system_packages(Level::Test)?;
    setup::rust_components(workspace)?;
    run(&mut workspace.cargo("fmt --all --check"))?;
    run(&mut workspace
        .cargo("clippy --workspace --all-targets --features undercroft-fuzz/targets -- -D warnings"))?;
    lint::other_languages(workspace)
}

fn test(workspace: &Workspace) -> Result<()> {
    setup::system_packages(Level::Test)?;
    build(workspace)?;
    run(&mut workspace.cargo_test("--workspace"))
}

fn find_corpus(corpus: &Path) -> Result<PathBuf> {
    ensure!(corpus.is_dir(), "the corpus {} is not a directory; check --corpus", corpus.display());
    Ok(corpus.canonicalize()?)
}

fn interop(workspace: &Workspace, corpus: &Path, full: bool) -> Result<()> {
    let corpus = find_corpus(corpus)?;
    setup::system_packages(if full { Level::Full } else { Level::Interop })?;
    setup::virtualenv(workspace, packages::PYTHON_PEERS)?;
    setup::node_packages(workspace)?;
    build(workspace)?;
    let mut tests = workspace.cargo_test("--workspace --test interop* -- --ignored");
    if !full {
        tests.args(["--skip", "full_"]);
    }
    run(tests.env("UNDERCROFT_CORPUS", corpus).env("UNDERCROFT_PEERS", workspace.peers()))
}

fn chaos(workspace: &Workspace, full: bool, seeds: &[u64]) -> Result<()> {
    setup::system_packages(Level::Interop)?;
    let packages = if full {
        build_release(workspace)?;
        "--release --package undercroft-tests"
    } else {
        build(workspace)?;
        "--workspace"
    };
    let mut test = workspace.cargo_test(&format!("{packages} --test chaos -- --ignored --nocapture"));
    test.envs(full.then_some(("UNDERCROFT_FULL", "1")));
    run(test.env("UNDERCROFT_SEEDS", Vec::from_iter(seeds.iter().map(u64::to_string)).join(" ")))
}

fn package(workspace: &Workspace, binaries: Option<PathBuf>) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "nodes run the agent that is built here, so build on x86-64");
    setup::system_packages(Level::Build)?;
    let binaries = match binaries {
        Some(dir) => std::path::absolute(dir)?,
        None => {
            build_release(workspace)?;
            workspace.target.join("release")
        }
    };
    println!("{}", deb::build(workspace, &binaries)?.display());
    Ok(())
}

/// Uses the tests' profile, so that one build serves every task.
fn build(workspace: &Workspace) -> Result<()> {
    run(&mut workspace.cargo("build --workspace --bins"))
}

fn build_release(workspace: &Workspace) -> Result<()> {
    run(&mut workspace.cargo("build --release --locked --package undercroft"))
}
