//! Finds and starts other programs.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

/// The path of a program. An ordinary user's `PATH` lacks the `sbin` directories.
pub(crate) fn find(program: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin", "/sbin"].map(PathBuf::from))
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
        .with_context(|| format!("the lab needs the program {program}"))
}

pub(crate) fn this_program() -> Result<PathBuf> {
    env::current_exe().context("cannot find the running program's own file")
}

/// One of our other binaries.
pub(crate) fn sibling(name: &str) -> Result<PathBuf> {
    let path = this_program()?.with_file_name(name);
    ensure!(path.is_file(), "{} is missing; it is built and installed with undercroft", path.display());
    Ok(path)
}

/// Runs a program that must succeed.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(())
}

/// Has the kernel send the child `signal` if this process dies without stopping it.
///
/// The kernel watches the thread that spawns the child, so that must not be one of tokio's blocking pool.
#[allow(unsafe_code)]
pub(crate) fn die_with_us(command: &mut Command, signal: Signal) {
    let us = getpid();
    let arrange = move || {
        set_parent_process_death_signal(Some(signal))?;
        // We may have died since the fork.
        if getppid() == Some(us) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arrange) };
}

/// Sends `signal` to a child that has not been waited for yet.
pub(crate) fn signal(child: &tokio::process::Child, signal: Signal) {
    if let Some(pid) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.try_into().ok()?)) {
        // It fails only if the child has just ended.
        let _ = rustix::process::kill_process(pid, signal);
    }
}
