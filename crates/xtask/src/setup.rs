//! Installs what a task needs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::packages::{Level, Package, needed};
use crate::workspace::{Workspace, output, run};

pub(crate) fn system_packages(level: Level) -> Result<()> {
    if is_debian_family(&fs::read_to_string("/etc/os-release").unwrap_or_default()) {
        install_missing(level)
    } else {
        check_programs(level)
    }
}

/// Puts pinned PyPI packages in the workspace's virtualenv. pip fetches nothing that is already there.
pub(crate) fn virtualenv(workspace: &Workspace, pins: &[&str]) -> Result<()> {
    virtualenv_at(&workspace.peers(), || Ok(Command::new("python3")), pins)
}

pub(crate) fn virtualenv_at(peers: &Path, python: fn() -> Result<Command>, pins: &[&str]) -> Result<()> {
    if !peers.join("bin/pip").exists() {
        run(python()?.args(["-m", "venv"]).arg(peers))?;
    }
    let mut pip = Command::new(peers.join("bin/pip"));
    run(pip.args(["install", "--quiet", "--disable-pip-version-check"]).args(pins))
}

/// Installs the dashboard's linters and its browser driver, as the lock file has them.
pub(crate) fn node_packages(workspace: &Workspace) -> Result<()> {
    run(&mut workspace.npm("ci --prefer-offline --ignore-scripts --no-audit --no-fund"))
}

/// A minimal Rust installation has neither the formatter nor the linter.
pub(crate) fn rust_components(workspace: &Workspace) -> Result<()> {
    for (name, probe) in [("rustfmt", "fmt --version"), ("clippy", "clippy --version")] {
        rust_component(name, &mut workspace.cargo(probe), || workspace.command("rustup"))?;
    }
    Ok(())
}

fn rust_component(name: &str, probe: &mut Command, rustup: impl Fn() -> Command) -> Result<()> {
    if output(probe).is_ok() {
        return Ok(());
    }
    let needed = format!("this task needs {name}; install it from where your Rust came, then try again");
    ensure!(output(rustup().arg("--version")).is_ok(), needed);
    run(rustup().args(["component", "add", name])).context(needed)
}

fn is_debian_family(os_release: &str) -> bool {
    let ids =
        os_release.lines().filter_map(|line| line.strip_prefix("ID=").or(line.strip_prefix("ID_LIKE=")));
    ids.flat_map(|ids| ids.split([' ', '"', '\''])).any(|id| id == "debian" || id == "ubuntu")
}

fn install_missing(level: Level) -> Result<()> {
    // Installing QEMU removes a newer qemu-utils, and apt refuses if both are named. The second round puts
    // the matching one back.
    for round in 0..2 {
        let missing = missing_now(level)?;
        if missing.is_empty() {
            return Ok(());
        }
        eprintln!("Installing missing system packages: {}", missing.join(" "));
        if round == 0 {
            // One unreachable repository fails the update, though the others may have all that we need.
            run(apt_get()?.arg("update")).unwrap_or_else(|error| eprintln!("warning: {error:#}"));
        }
        run(apt_get()?.args(["install", "--yes", "--no-install-recommends"]).args(&missing))
            .with_context(|| format!("install these packages, then try again: {}", missing.join(" ")))?;
    }
    let missing = missing_now(level)?;
    ensure!(missing.is_empty(), "apt-get left these packages missing: {}", missing.join(" "));
    Ok(())
}

fn missing_now(level: Level) -> Result<Vec<&'static str>> {
    let format = "--showformat=${db:Status-Status} ${Package}, ${Provides}\\n";
    Ok(missing(level, &output(Command::new("dpkg-query").args(["--show", format]))?))
}

fn missing(level: Level, statuses: &str) -> Vec<&'static str> {
    let lines = statuses.lines().filter_map(|line| line.strip_prefix("installed "));
    // Another package may provide one, and conflict with it: Node's own `nodejs` includes npm.
    let installed: Vec<_> = lines.flat_map(|names| names.split([',', ' '])).collect();
    needed(level).map(|package| package.name).filter(|name| !installed.contains(name)).collect()
}

pub(crate) fn is_root() -> Result<bool> {
    Ok(output(Command::new("id").arg("-u"))?.trim() == "0")
}

/// Unpacks packages into `dir`, for those whose installation would start a server on this machine's network.
pub(crate) fn unpack(dir: &Path, packages: &[&str]) -> Result<()> {
    if dir.exists() {
        return Ok(());
    }
    let scratch = dir.with_extension("new");
    fs::create_dir_all(&scratch)?;
    run(apt_get()?.args(["-o", "APT::Sandbox::User=root", "download"]).args(packages).current_dir(&scratch))?;
    run(Command::new("sh")
        .args(["-ec", "for deb in *.deb; do dpkg-deb -x $deb .; done"])
        .current_dir(&scratch))?;
    Ok(fs::rename(scratch, dir)?)
}

fn apt_get() -> Result<Command> {
    let root = is_root()?;
    let mut command = Command::new(if root { "env" } else { "sudo" });
    if !root {
        command.arg("env");
    }
    // A new machine is often still installing its own updates.
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q", "-o", "DPkg::Lock::Timeout=300"]);
    Ok(command)
}

fn check_programs(level: Level) -> Result<()> {
    let names: Vec<_> = needed(level).map(|package| package.name).collect();
    eprintln!("This task needs your system's equivalents of these Debian packages: {}", names.join(" "));
    let mut dirs: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    dirs.extend(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let absent = absent_programs(level, |program| dirs.iter().any(|dir| dir.join(program).is_file()));
    ensure!(absent.is_empty(), "install these programs, then try again: {}", absent.join(", "));
    Ok(())
}

fn absent_programs(level: Level, exists: impl Fn(&Path) -> bool) -> Vec<String> {
    let absent = |package: &Package| {
        let program = package.program.filter(|program| !exists(Path::new(program)))?;
        Some(format!("{program} (Debian's {})", package.name))
    };
    needed(level).filter_map(absent).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derivatives_count_as_debian() {
        assert!(is_debian_family("NAME=\"Debian GNU/Linux\"\nID=debian\n"));
        assert!(is_debian_family("ID=pop\nID_LIKE=\"ubuntu debian\"\n"));
        assert!(!is_debian_family("ID=\"rocky\"\nID_LIKE=\"rhel fedora\"\nVARIANT_ID=debian\n"));
    }

    #[test]
    fn a_package_is_missing_unless_it_is_fully_installed() {
        let all: String =
            needed(Level::Demo).map(|package| format!("installed {}\n", package.name)).collect();
        let removed = all.replace("installed ipxe\n", "config-files ipxe\n");
        assert_eq!(missing(Level::Demo, &removed), ["ipxe"]);
        assert!(!missing(Level::Test, "installed nodejs, nodejs-doc, npm (= 10)\n").contains(&"npm"));
        for name in ["dosfstools", "gdisk", "postgresql"] {
            assert!(missing(Level::Test, &all).contains(&name), "{name}");
        }
        assert!(!missing(Level::Test, &all).contains(&"atftp"));
        assert!(!missing(Level::Interop, &all).contains(&"mmdebstrap"));
    }

    #[test]
    fn elsewhere_an_absent_program_is_named_with_its_package() {
        assert_eq!(absent_programs(Level::Demo, |program| program != "ip"), ["ip (Debian's iproute2)"]);
    }

    #[test]
    fn a_missing_component_is_added_by_rustup_or_named() {
        let no_rustup = || Command::new("/nonexistent/rustup");
        assert!(rust_component("clippy", &mut Command::new("true"), no_rustup).is_ok());
        let error = rust_component("clippy", &mut Command::new("false"), no_rustup).unwrap_err();
        assert!(error.to_string().contains("needs clippy"), "{error}");

        let rustup = || {
            let mut shell = Command::new("sh");
            shell.args(["-c", r#"[ "$*" = --version ] || [ "$*" = "component add clippy" ]"#, "rustup"]);
            shell
        };
        assert!(rust_component("clippy", &mut Command::new("false"), rustup).is_ok());
        assert!(rust_component("rustfmt", &mut Command::new("false"), rustup).is_err());
    }
}
