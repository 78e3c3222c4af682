//! Runs the distribution's programs while a ramdisk is built.

use std::io::ErrorKind;
use std::process::Command;

use crate::error::{Doing, Error};

/// A command whose output can be parsed, and that finds kmod's programs for an ordinary user too.
pub(crate) fn command(program: &str) -> Command {
    let mut path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":/usr/sbin:/sbin");
    let mut command = Command::new(program);
    command.env("PATH", path).env("LC_ALL", "C");
    command
}

/// The standard output of a command that must succeed. `package` provides the program.
pub(crate) fn output(command: &mut Command, package: &str) -> Result<Vec<u8>, Error> {
    let result = match command.output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(format!("install the package {package}")),
        Err(error) => Err(error.to_string()),
    };
    result.doing(format_args!("run {}", command.get_program().display()))
}

pub(crate) fn text(command: &mut Command, package: &str) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&output(command, package)?).into_owned())
}
