//! The Debian package, as dpkg and systemd see it, and its server with no more rights than the unit gives.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use undercroft_tests::{Ran, binary, project};

const UNIT: &str = "usr/lib/systemd/system/undercroft.service";

#[track_caller]
fn stdout(command: &mut Command) -> String {
    Ran::from(command).succeeded().stdout
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_package_is_whole_and_its_server_boots_a_machine_unprivileged() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
    let mut xtask = Command::new(binary().with_file_name("xtask"));
    xtask.args(["package", "--binaries"]).arg(binary().parent().unwrap());
    xtask.env("CARGO_MANIFEST_DIR", project("crates/xtask")).env("CARGO_TARGET_DIR", dir.path());
    let package = stdout(&mut xtask).lines().last().unwrap().to_owned();
    let root = dir.path().join("root");
    stdout(Command::new("dpkg-deb").args(["--raw-extract", &package]).arg(&root));

    check_content(&root, &package);
    check_unit(&root);
    check_service(&root);
}

fn check_content(root: &Path, package: &str) {
    let depends = stdout(Command::new("dpkg-deb").args(["--field", package, "Depends"]));
    assert!(depends.contains("libc6 (>= ") && depends.contains("ipxe"), "{depends}");
    for file in [
        "usr/lib/undercroft/undercroft-agent",
        "usr/lib/undercroft/undercroft-demo-init",
        "usr/share/bash-completion/completions/undercroft",
        "usr/share/zsh/vendor-completions/_undercroft",
        "usr/share/doc/undercroft/docs/site.md",
        "usr/share/doc/undercroft/docs/../config/overcloud/overcloud.yaml",
    ] {
        assert!(fs::metadata(root.join(file)).is_ok_and(|file| file.len() > 0), "{file}");
    }
    // dpkg deletes what it has installed, so neither the data nor the configuration may be among that.
    assert!(!root.join("var").exists() && !root.join("etc").exists());
    let listing = stdout(Command::new("dpkg-deb").args(["--contents", package]));
    assert!(listing.lines().all(|line| line.contains(" root/root ")), "{listing}");
}

fn check_unit(root: &Path) {
    // systemd wants the program to exist, and here it is not on the usual path.
    let start = format!("ExecStart={}/usr/bin/", root.display());
    let unit = root.with_file_name("undercroft.service");
    fs::write(&unit, fs::read_to_string(root.join(UNIT)).unwrap().replace("ExecStart=", &start)).unwrap();
    let verified = Ran::from(Command::new("systemd-analyze").arg("verify").arg(&unit)).succeeded();
    assert!(!verified.stderr.contains("undercroft"), "{}", verified.stderr);
    stdout(Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=25"]).arg(&unit));
}

fn check_service(root: &Path) {
    let unit = fs::read_to_string(root.join(UNIT)).unwrap();
    let capabilities = |key: &str| {
        let names = unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        format!("-all,{}", names.replace("CAP_", "+").replace(' ', ",").to_lowercase())
    };
    // The kernel cannot be downloaded from within the namespace.
    let mut fetch = Command::new(root.join("usr/bin/undercroft"));
    stdout(fetch.args(["ramdisk", "build", "--data-dir"]).arg(root.with_file_name("first")));
    // The script's processes end with it, since it is the first of a PID namespace.
    let mut script = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        script.args(["--map-root-user", "--map-auto"]);
    }
    script.args([
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "bash",
        &project("tests/tests/interop/service.sh"),
    ]);
    script.arg(root.join("usr/bin/undercroft")).current_dir(root.parent().unwrap());
    let said = stdout(script.args(["AmbientCapabilities=", "CapabilityBoundingSet="].map(capabilities)));

    for line in ["Uid:\t900\t900\t900\t900", "CapEff:\t0000000000002400", "lease of 198.18.0.10 obtained"] {
        assert!(said.contains(line), "{line:?} is not in:\n{said}");
    }
    assert!(said.contains("the running server has CAP_NET_BIND_SERVICE and CAP_NET_RAW"), "{said}");
    // The server only warns when it cannot open its packet sockets.
    assert!(!said.contains(" WARN "), "{said}");
}
