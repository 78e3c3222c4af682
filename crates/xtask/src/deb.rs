//! The Debian package. `deploy/debian` has its description and its scripts.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{Workspace, output, run};

/// They find each other by their own path, and only the first belongs on the `PATH`.
const PROGRAMS: [&str; 3] = ["undercroft", "undercroft-agent", "undercroft-demo-init"];
const PROGRAM_DIR: &str = "usr/lib/undercroft";

/// A file or folder of this repository, and its place in the package.
const COPIES: [(&str, &str); 9] = [
    ("deploy/debian/postinst", "DEBIAN/postinst"),
    ("deploy/debian/postrm", "DEBIAN/postrm"),
    ("deploy/debian/prerm", "DEBIAN/prerm"),
    ("deploy/debian/copyright", "usr/share/doc/undercroft/copyright"),
    ("deploy/undercroft.service", "usr/lib/systemd/system/undercroft.service"),
    ("deploy/cluster", "usr/share/doc/undercroft/deploy/cluster"),
    ("README.md", "usr/share/doc/undercroft/README.md"),
    ("docs", "usr/share/doc/undercroft/docs"),
    ("config", "usr/share/undercroft"),
];

/// A link's target and its place. The second keeps the documents' links to the examples working.
const LINKS: [(&str, &str); 2] = [
    ("../lib/undercroft/undercroft", "usr/bin/undercroft"),
    ("../../undercroft", "usr/share/doc/undercroft/config"),
];

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/undercroft"),
    ("fish", "usr/share/fish/vendor_completions.d/undercroft.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_undercroft"),
];

/// Packs the programs in `binaries`, and returns the package's path.
pub(crate) fn build(workspace: &Workspace, binaries: &Path) -> Result<PathBuf> {
    let dir = workspace.target.join("debian");
    // dpkg's tools expect a source tree with these names in it.
    let (source, tree) = (dir.join("source"), dir.join("source/debian/tmp"));
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    for name in ["control", "changelog"] {
        fs::copy(workspace.root.join("deploy/debian").join(name), place(&source.join("debian"), name)?)?;
    }
    fill(workspace, binaries, &tree)?;

    let version = env!("CARGO_PKG_VERSION");
    let programs = PROGRAMS.map(|name| tree.join(PROGRAM_DIR).join(name));
    output(Command::new("dpkg-shlibdeps").current_dir(&source).args(programs))?;
    run(Command::new("dpkg-gencontrol").current_dir(&source).arg(format!("-v{version}")))?;
    // Whatever the umask and the checkout's modes were.
    run(Command::new("chmod").args(["-R", "u=rwX,go=rX,a-s"]).arg(&tree))?;
    let package = dir.join(format!("undercroft_{version}_amd64.deb"));
    output(
        Command::new("dpkg-deb")
            .args(["--root-owner-group", "-Zgzip", "-z6", "--build"])
            .args([&tree, &package]),
    )?;
    fs::remove_dir_all(&source)?;
    Ok(package)
}

fn fill(workspace: &Workspace, binaries: &Path, tree: &Path) -> Result<()> {
    for name in PROGRAMS {
        let program = place(&tree.join(PROGRAM_DIR), name)?;
        output(Command::new("install").arg("--strip").args([binaries.join(name), program]))?;
    }
    for (from, to) in COPIES {
        output(workspace.command("cp").args(["--recursive", from]).arg(place(tree, to)?))?;
    }
    for (target, link) in LINKS {
        symlink(target, place(tree, link)?)?;
    }
    for (shell, file) in COMPLETIONS {
        let script = output(Command::new(tree.join("usr/bin/undercroft")).args(["completions", shell]))?;
        fs::write(place(tree, file)?, script)?;
    }
    let changelog = tree.join("usr/share/doc/undercroft/changelog");
    fs::copy(workspace.root.join("deploy/debian/changelog"), &changelog)?;
    output(Command::new("gzip").arg("-9n").arg(changelog)).map(drop)
}

/// The path of `file` under `root`, with its folder made.
fn place(root: &Path, file: &str) -> Result<PathBuf> {
    let path = root.join(file);
    let dir = path.parent().unwrap_or(root);
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use crate::packages::{Level, needed};

    #[test]
    fn the_package_names_all_that_the_demo_needs_at_run_time() {
        let control = include_str!("../../../deploy/debian/control");
        let named = Vec::from_iter(control.split([' ', ',', '\n']));
        // Every Debian system has util-linux.
        let given = Vec::from_iter(needed(Level::Build).map(|package| package.name).chain(["util-linux"]));
        for name in needed(Level::Demo).map(|package| package.name) {
            assert!(named.contains(&name) || given.contains(&name), "{name}");
        }
    }

    #[test]
    fn the_changelog_is_for_this_version() {
        let opening = concat!("undercroft (", env!("CARGO_PKG_VERSION"), ")");
        assert!(include_str!("../../../deploy/debian/changelog").starts_with(opening));
    }
}
