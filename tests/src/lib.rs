//! Runs the built binaries as a user would, for the whole-system tests.
#![allow(clippy::unwrap_used, clippy::panic, reason = "all of this is test code")]

mod checks;
mod cluster;
mod machines;
mod mcp;
pub mod oversized;
#[path = "../../crates/store/tests/store/postgres.rs"]
mod postgres;
mod site;
mod steps;
mod web_server;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

pub use checks::{check_overcloud, host, said};
pub use cluster::Cluster;
pub use site::Site;
pub use steps::{CLEANING, DEPLOY};
pub use web_server::WebServer;

/// The `undercroft` that was built with these tests.
pub fn binary() -> PathBuf {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name("undercroft");
    assert!(path.exists(), "run `cargo build --workspace --bins` first, or use `cargo xtask test`");
    path
}

/// A file or folder of this repository.
pub fn project(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path).display().to_string()
}

/// Waits for a state that other processes bring about. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(600), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// What a command left.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn from(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self::of(&output)
    }

    /// Waits for a command that [`Site::spawn`] started.
    pub fn after(child: Child) -> Self {
        Self::of(&child.wait_with_output().unwrap())
    }

    fn of(output: &Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.succeeded().stdout).unwrap()
    }

    /// Exit status 1, with all of `parts` on stderr.
    #[track_caller]
    pub fn failed_saying(self, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{}\n{}", self.stdout, self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in:\n{}", self.stderr);
        }
        self
    }
}
