//! Where things are, and how commands are run.

use std::env;
use std::ffi::OsStr;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Both paths are absolute.
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
}

impl Workspace {
    pub(crate) fn find() -> Result<Self> {
        let xtask = env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
        let root = Path::new(&xtask).join("../..").canonicalize()?;
        let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
        Ok(Self { root, target: path::absolute(target)? })
    }

    /// The virtualenv for Python linters and peers.
    pub(crate) fn peers(&self) -> PathBuf {
        self.target.join("peers")
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root);
        command
    }

    pub(crate) fn npm(&self, args: &str) -> Command {
        let mut npm = Command::new("npm");
        npm.current_dir(self.root.join("crates/web")).args(args.split(' '));
        npm
    }

    pub(crate) fn cargo(&self, args: &str) -> Command {
        let mut cargo = self.builder(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(args.split(' ')).env("CARGO_TARGET_DIR", &self.target);
        cargo
    }

    /// Cargo, or a program that runs it.
    pub(crate) fn builder(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        // These describe xtask. Build scripts such as ring's watch them, and would run again after each
        // plain `cargo build`.
        for (name, _) in env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|own| name.to_string_lossy().starts_with(own)) {
                command.env_remove(name);
            }
        }
        command
    }

    pub(crate) fn cargo_test(&self, args: &str) -> Command {
        let mut cargo = self.cargo(&format!("test {args}"));
        cargo.env("UNDERCROFT_CACHE_DIR", self.target.join("lab-cache"));
        cargo
    }
}

/// Shows the command, runs it, and fails if it does.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let line = describe(command);
    eprintln!("$ {line}");
    let status = command.status().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

pub(crate) fn output(command: &mut Command) -> Result<String> {
    let line = describe(command);
    let output = command.output().with_context(|| format!("cannot start `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    program.into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
}
