//! A private PostgreSQL server from the distribution's package, on a Unix socket.
#![allow(dead_code, reason = "several test crates include this file, and each uses a part")]

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Server {
    dir: TempDir,
}

impl Server {
    pub(crate) fn start() -> Self {
        let server = Self { dir: tempfile::tempdir().unwrap() };
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(server.dir.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        server.run(
            "initdb",
            &["--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C"],
        );
        server.resume();
        server
    }

    pub(crate) fn resume(&self) {
        let options = format!("-c listen_addresses='' -c fsync=off -k {}", self.dir.path().display());
        self.run("pg_ctl", &["start", "--wait", "--log=log", "-o", &options]);
    }

    /// Without a checkpoint, as in a crash.
    pub(crate) fn stop(&self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }

    fn run(&self, program: &str, args: &[&str]) {
        let output = self.command(program).args(args).output().unwrap();
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub(crate) fn url(&self) -> String {
        format!("postgres://test@localhost/postgres?host={}", self.dir.path().display())
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.dir.path().join(".s.PGSQL.5432")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(locate(program));
        command.current_dir(self.dir.path()).args(["-D", "data"]);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Debian keeps the server's programs off the path.
fn locate(program: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut dirs = versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    dirs.find(|dir| dir.join("initdb").exists()).expect("install the package postgresql").join(program)
}
