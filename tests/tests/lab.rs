//! The lab's promises to a script: its exit status, reachable BMCs, and nothing left behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use undercroft_tests::{Ran, Site, eventually};

/// A private `TMPDIR`. Its path is on the command line of every process of a lab that uses it.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary directory"))
    }

    fn lab(&self, args: &[&str]) -> Command {
        let mut command = Command::new(undercroft_tests::binary());
        command.arg("lab").args(&args[..1]).args(["--machines", "sim", "--nodes", "2"]).args(&args[1..]);
        command.env("TMPDIR", self.0.path()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    fn run(&self, args: &[&str]) -> Output {
        self.lab(args).output().expect("undercroft runs")
    }

    /// Starts a lab, and returns with the first line of its standard output.
    fn start(&self, args: &[&str]) -> (Child, String) {
        let mut lab = self.lab(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a lab");
        let mut line = String::new();
        BufReader::new(lab.stdout.as_mut().expect("a pipe")).read_line(&mut line).expect("a line");
        assert!(!line.is_empty(), "the lab did not start: {:?}", lab.wait_with_output());
        (lab, line)
    }

    /// A lab whose command waits for ever.
    fn start_busy(&self) -> Child {
        let script = r#"echo started; exec tail -f "$UNDERCROFT_LAB_DIR/server.toml" >/dev/null"#;
        let (lab, _) = self.start(&["run", "--", "sh", "-c", script]);
        assert!(self.processes().len() >= 2, "the holder and the server should be visible");
        lab
    }

    fn processes(&self) -> Vec<(Pid, String)> {
        let process = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let command = fs::read_to_string(entry.path().join("cmdline")).ok()?;
            command.contains(self.0.path().to_str()?).then(|| (pid, command.replace('\0', " ")))
        };
        fs::read_dir("/proc").expect("/proc").flatten().filter_map(process).collect()
    }

    fn process(&self, words: &str) -> Pid {
        self.processes().iter().find(|(_, command)| command.contains(words)).expect("such a process").0
    }

    /// The namespace and its devices have no name, so they go with the processes.
    fn leftovers(&self) -> Vec<String> {
        let files = fs::read_dir(self.0.path()).expect("the scratch directory").flatten();
        let files = files.map(|file| file.path().display().to_string());
        files.chain(self.processes().into_iter().map(|(_, command)| command)).collect()
    }

    fn assert_clean(&self) {
        assert_eq!(self.leftovers(), Vec::<String>::new());
    }

    /// For when the process that could be waited for is not the one that cleans up.
    fn assert_clean_soon(&self) {
        undercroft_tests::eventually("nothing is left of the lab", || self.leftovers().is_empty());
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn the_command_gives_the_status_and_has_standard_output_to_itself() {
    let scratch = Scratch::new();
    let output = scratch.run(&["run", "--", "sh", "-c", "pwd; readlink /proc/self/ns/net; exit 7"]);
    assert_eq!(output.status.code(), Some(7), "{output:?}");
    let namespace = fs::read_link("/proc/self/ns/net").unwrap();
    assert_eq!(text(&output.stdout), format!("{}\n{}\n", scratch.0.path().display(), namespace.display()));
    assert!(text(&output.stderr).contains("--dir"), "{output:?}");
    scratch.assert_clean();

    assert_eq!(scratch.run(&["run", "--", "./no-such-program"]).status.code(), Some(127));
    scratch.assert_clean();
}

#[test]
fn the_command_finds_available_nodes_that_will_be_cleaned_in_future() {
    let scratch = Scratch::new();
    let mut lab = scratch.lab(&["run", "--"]);
    let output = lab.arg(undercroft_tests::binary()).args(["node", "list", "--json"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let nodes: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(nodes.len(), 2);
    for node in nodes {
        assert_eq!((&node["provision_state"], &node["automated_clean"]), (&"available".into(), &true.into()));
    }
    scratch.assert_clean();
}

#[test]
fn both_kinds_of_bmc_answer_outside_the_lab_and_a_blank_disk_does_not_boot() {
    let scratch = Scratch::new();
    let (mut lab, _) =
        scratch.start(&["run", "--dir", "kept", "--", "sh", "-c", "echo started; exec sleep 600"]);
    let dir = scratch.0.path().join("kept");
    assert_eq!(fs::metadata(dir.join("instackenv.json")).unwrap().permissions().mode() & 0o777, 0o600);
    let list: Value = serde_json::from_slice(&fs::read(dir.join("instackenv.json")).unwrap()).unwrap();

    for (node, scheme) in [(&list["nodes"][0], "ipmi"), (&list["nodes"][1], "redfish+http")] {
        let mut power = Command::new(undercroft_tests::binary());
        power.args(["bmc", "power", &format!("{scheme}://127.0.0.1:{}", node["pm_port"]), "on"]);
        power.args(["--user", node["pm_user"].as_str().unwrap()]);
        let output = power.env("UNDERCROFT_BMC_PASSWORD", node["pm_password"].as_str().unwrap()).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    }
    kill_process(Pid::from_child(&lab), Signal::TERM).unwrap();
    lab.wait().unwrap();

    for (node, firmware) in [("node0", "bios"), ("node1", "uefi")] {
        let console = fs::read_to_string(dir.join(format!("consoles/{node}.log"))).unwrap();
        for expected in [&format!("[lab] power on: {firmware}"), "no bootable disk", "[lab] power off"] {
            assert!(console.contains(expected), "{console}");
        }
    }
    assert_eq!(scratch.leftovers(), [dir.display().to_string()]);
}

#[test]
fn a_signal_reaches_the_command_and_nothing_is_left() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let scratch = Scratch::new();
        let mut lab = scratch.start_busy();
        kill_process(Pid::from_child(&lab), signal).unwrap();
        assert_eq!(lab.wait().unwrap().code(), Some(status));
        scratch.assert_clean();
    }
}

#[test]
fn nothing_is_left_when_the_lab_is_killed() {
    let scratch = Scratch::new();
    let mut lab = scratch.start_busy();
    lab.kill().unwrap();
    lab.wait().unwrap();
    scratch.assert_clean_soon();
}

#[test]
fn the_death_of_the_server_or_the_holder_is_reported() {
    for (victim, report) in [(" serve ", "server has died"), (" lab hold ", "process has ended")] {
        let scratch = Scratch::new();
        let (lab, line) = scratch.start(&["up", "--json"]);
        let variables: Value = serde_json::from_str(&line).unwrap();
        assert!(variables["UNDERCROFT_URL"].as_str().unwrap().starts_with("http://127.0.0.1:"));
        kill_process(scratch.process(victim), Signal::KILL).unwrap();
        let output = lab.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains(report), "{output:?}");
        scratch.assert_clean_soon();
    }
}

#[test]
fn a_directory_that_is_not_a_labs_is_refused() {
    let scratch = Scratch::new();
    let precious = scratch.0.path().join("instackenv.json");
    fs::write(&precious, "mine").unwrap();
    let output = scratch.run(&["run", "--dir", ".", "--", "true"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("not a lab's"), "{output:?}");
    assert_eq!(fs::read_to_string(&precious).unwrap(), "mine");
    assert_eq!(scratch.leftovers(), [precious.display().to_string()]);
}

#[test]
fn a_lab_leaves_the_users_site_and_files_alone() {
    let scratch = Scratch::new();
    let run = || {
        let mut lab = scratch.lab(&["run", "--dir", "rack", "--", "undercroft", "node", "list"]);
        let output = lab.env("UNDERCROFT_DATA_DIR", scratch.0.path().join("site")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    run();
    let own = scratch.0.path().join("rack/templates");
    fs::create_dir(&own).unwrap();
    run();
    assert!(own.exists() && !scratch.0.path().join("site").exists());
}

fn wait_for_line(site: &Site, node: &str, line: &str) {
    eventually(&format!("{node} says {line}"), || site.console(node).contains(line));
}

#[test]
fn a_dead_bmc_of_either_kind_answers_again_once_it_is_mended() {
    let site = Site::lab("--machines sim --nodes 2 --fault node0:dead-bmc --set conductor.bmc_timeout=1");
    site.run("lab fault node1 dead-bmc --dir lab").succeeded();
    for node in ["node0", "node1"] {
        site.run(&format!("node power {node} on")).failed_saying(&["127.0.0.1"]);
        assert!(!site.console(node).contains("[lab] power on"));
        site.run(&format!("lab fault {node} dead-bmc --clear --dir lab")).succeeded();
        site.run(&format!("node power {node} on")).succeeded();
        wait_for_line(&site, node, "[lab] power on");
    }
    site.run("lab fault node2 dead-bmc --dir lab").failed_saying(&["no machine \"node2\""]);
}

#[test]
fn a_machine_without_its_netboot_or_its_disk_cannot_be_deployed() {
    let site = Site::lab("--machines sim --nodes 1 --fault node0:no-netboot --set conductor.boot_timeout=1");
    site.run("node deploy node0 --image overcloud-compute --yes").failed_saying(&["no DHCP request came"]);
    let console = site.console("node0");
    assert!(console.contains("the fault no-netboot") && !console.contains("leased"), "{console}");

    let site = Site::lab("--machines sim --nodes 1 --fault node0:no-disk");
    site.run("node deploy node0 --image overcloud-compute --yes").failed_saying(&["no disk"]);
}

#[test]
fn a_written_image_says_its_own_name_and_an_unbootable_one_says_nothing() {
    let site = Site::lab("--machines sim --nodes 2");
    site.run("lab image second-version a.img --machines sim --size 40").succeeded();
    site.run("lab image broken b.img --unbootable").succeeded();
    site.run("lab image other a.img --machines sim").failed_saying(&["a.img", "exists"]);
    assert_eq!(fs::metadata(site.path("a.img")).unwrap().len(), 40 << 20);

    for (node, image) in [("node0", "a"), ("node1", "b")] {
        site.run(&format!("image import {image} {image}.img")).succeeded();
        site.run(&format!("node deploy {node} --image {image} --yes")).succeeded();
    }
    wait_for_line(&site, "node1", "no bootable disk: it holds no demo image");
    wait_for_line(&site, "node0", "listening on TCP port 9");
    let console = site.console("node0");
    assert!(console.contains("booted second-version from disk"), "{console}");

    let (address, _) = console.split_once("config drive lists ").unwrap().1.split_once('/').unwrap();
    let mut probe = site.command("lab exec --dir lab -- bash -c");
    Ran::from(probe.arg(format!(": </dev/tcp/{address}/9"))).succeeded();
}

#[test]
fn a_lab_that_has_ended_cannot_be_entered_or_broken() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["run", "--dir", "rack", "--", "true"]).status.success());
    for arguments in ["exec -- true", "fault node0 no-disk"] {
        let mut command = Command::new(undercroft_tests::binary());
        command
            .arg("lab")
            .args(arguments.split(' '))
            .env("UNDERCROFT_LAB_DIR", scratch.0.path().join("rack"));
        Ran::from(&mut command).failed_saying(&["no lab is running"]);
    }
}

/// A lab with a machine for each list of faults, whose server tries each boot once.
fn rack(options: &str, faults: &[&str]) -> Site {
    let given = |(index, faults): (usize, &&str)| {
        faults.split_whitespace().map(|fault| format!(" --fault node{index}:{fault}")).collect::<String>()
    };
    let given: String = faults.iter().enumerate().map(given).collect();
    let patience = "--set conductor.boot_timeout=30 --set conductor.boot_attempts=1";
    Site::lab(&format!("--machines sim --nodes {} {patience} {options}{given}", faults.len()))
}

/// Does `work` for all the nodes at once.
fn on_each(nodes: usize, work: impl Fn(&str) + Sync) {
    std::thread::scope(|scope| {
        for index in 0..nodes {
            let work = &work;
            scope.spawn(move || work(&format!("node{index}")));
        }
    });
}

/// Deploys to every node, each with its own faults, and hears each boot.
fn survives(options: &str, faults: &[&str]) -> Site {
    let site = rack(options, faults);
    on_each(faults.len(), |node| {
        site.run(&format!("node deploy {node} --image overcloud-compute --yes")).succeeded();
        assert_eq!(site.booted(node), "overcloud-compute");
    });
    site
}

#[test]
fn a_deploy_survives_the_quirks_of_firmware() {
    let site = survives(
        "--machine node4:boot=http-ipxe --machine node5:boot=redfish-virtual-media",
        &[
            "pxe-needs-nul pxe-no-guid pxe-stale-address tftp-no-options pxe-no-broadcast-flag",
            "pxe-architecture-9 pxe-header-only pxe-changing-id tftp-size-probe pxe-no-menus",
            "pxe-lean-ipxe pxe-big-endian-guid",
            "late-disk",
            "",
            "",
        ],
    );
    assert!(site.console("node2").contains("TFTP ipxe.pxe"));
    assert!(site.console("node4").contains("HTTP http://") && !site.console("node4").contains("TFTP"));
    assert!(site.console("node5").contains("media ejected") && !site.console("node5").contains("leased"));
}

#[test]
fn a_deploy_survives_the_quirks_of_bmcs() {
    let site = survives(
        "--firmware uefi --machine node1:bmc=redfish-tls --machine node2:boot=redfish-virtual-media",
        &[
            "ipmi-supermicro ipmi-strict-power ipmi-boot-flags-lapse",
            "redfish-needs-etag redfish-boot-in-settings redfish-once-only redfish-power-conflict",
            "redfish-usb-cd redfish-odd-slots redfish-fussy-media",
            "ipmi-only-suite-3 ipmi-busy",
        ],
    );
    assert_eq!(site.column("node events node1", "message"), ["Power on", "Power off", "Power on"]);
    site.run("lab fault node1 redfish-new-certificate --dir lab").succeeded();
    site.run("node power node1 off").failed_saying(&["certificate"]);
    site.run("lab fault node1 ipmi-busy --dir lab").failed_saying(&["--bmc ipmi"]);
}

#[test]
fn a_rebuild_stays_on_its_disk_when_the_names_move() {
    let site = survives("--machine node0:disks=scsi+scsi", &["shuffled-disks"]);
    let link = || fs::read_link(site.path("lab/disks/node0.sda")).unwrap();
    let has_table = |file: &str| {
        let mut start = [0; 512];
        std::io::Read::read_exact(&mut fs::File::open(site.path(file)).unwrap(), &mut start).unwrap();
        start != [0; 512]
    };
    let tables = || ["lab/disks/node0.img", "lab/disks/node0.1.img"].map(has_table);
    let (first_name, first_tables) = (link(), tables());
    site.run("node rebuild node0 --image overcloud-control --yes --wait").succeeded();
    assert_eq!(site.booted("node0"), "overcloud-control");
    assert_ne!(link(), first_name);
    assert_eq!(tables(), first_tables);
}

#[test]
fn an_image_for_small_sectors_is_not_written_to_a_disk_with_large_ones() {
    let site = Site::lab("--machines sim --nodes 1 --fault node0:4k-sectors");
    site.run("node deploy node0 --image overcloud-compute --yes").failed_saying(&["4096"]);
    assert!(site.is_blank("node0"));
}

#[test]
fn firmware_that_misreports_itself_boots_once_the_operator_names_its_loader() {
    let site = Site::lab("--machines sim --nodes 1 --fault node0:pxe-wrong-architecture");
    let patch = serde_json::json!([{ "op": "add", "path": "/driver_info/pxe_loader", "value": "bios" }]);
    let mut deploy = site.command("node deploy node0 --image overcloud-compute --yes");
    let mut deploy = deploy.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for_line(&site, "node0", "snponly.efi is not a loader for bios");
    // The machine can get that far before the server has heard that it is on.
    eventually("the wait", || site.json("node show node0")["provision_state"] == "wait call-back");
    site.run("node abort node0").succeeded();
    deploy.wait().unwrap();
    assert_eq!(site.api("PATCH", "/v1/nodes/node0", patch).0, 200);
    site.run("node deploy node0 --image overcloud-compute --yes").succeeded();
}

#[test]
fn a_changed_password_and_a_dropped_override_show_on_either_kind_of_bmc() {
    let site = Site::lab("--machines sim --nodes 2 --set conductor.bmc_timeout=2");
    for node in ["node0", "node1"] {
        site.run(&format!("lab fault {node} login-refused --dir lab")).succeeded();
        site.run(&format!("node power {node} on")).failed_saying(&["refused the login"]);
        site.run(&format!("lab fault {node} login-refused --clear --dir lab")).succeeded();
        site.run(&format!("lab fault {node} drops-boot-override --dir lab")).succeeded();
    }
    on_each(2, |node| {
        site.run(&format!("node deploy {node} --image overcloud-compute --yes"))
            .failed_saying(&["did not report it back"]);
    });
}

#[test]
fn each_fault_of_a_boot_stops_it_at_its_own_stage() {
    let stages = ["dhcp_offer", "dhcp_ack", "tftp", "boot_script", "boot_file"];
    let faults = ["no-link", "other-nic", "pxe-ignores-offers", "loader-hangs", "kernel-hangs"];
    let site = rack("--set conductor.boot_timeout=5", &faults);
    on_each(faults.len(), |node| {
        site.run(&format!("node deploy {node} --image overcloud-compute --yes")).failed_saying(&[node]);
    });
    for (index, reached) in [0, 0, 1, 3, 5].into_iter().enumerate() {
        let timeline = site.json(&format!("node timeline node{index}")).to_string();
        let seen =
            Vec::from_iter(stages.into_iter().filter(|stage| timeline.contains(&format!("\"{stage}\""))));
        assert_eq!(seen, stages[..reached], "{}", faults[index]);
    }
}

#[test]
fn a_disk_can_refuse_writes_and_a_deployed_system_can_stay_silent() {
    let site = rack("", &["guest-no-network", "guest-no-signal", "disk-write-error"]);
    site.run("node deploy node2 --image overcloud-compute --yes").failed_saying(&["cannot write to"]);
    let computes = undercroft_tests::project("tests/templates/computes.yaml");
    site.run(&format!("stack create s -t {computes} --scale NovaCompute=2 -P SignalTimeout=3 --wait"))
        .failed_saying(&["CREATE_FAILED"]);
    wait_for_line(&site, "node0", "has no link");
    site.hear("node1", "metadata ");
    assert!(!site.console("node0").contains("metadata") && !site.console("node1").contains("signalled"));
}

#[test]
fn a_deploy_survives_the_quirks_of_networks() {
    let site = rack(
        "--set ctlplane.reply_delay_ms=150",
        &[
            "pxe-slow-to-listen pxe-no-dont-fragment tftp-no-fragments tftp-backslashes tftp-duplicates",
            "slow-switch-port",
            "other-nic broken-downloads",
            "tftp-rollover",
        ],
    );
    site.run("node set node2 --add-mac 52:54:00:1c:00:02").succeeded();
    on_each(4, |node| {
        site.run(&format!("node deploy {node} --image overcloud-compute --yes")).succeeded();
        site.hear(node, "nothing to poll");
    });
    for (node, line) in [
        ("node0", r"TFTP \UNDIONLY.KPXE"),
        ("node1", "trying again in 5 seconds"),
        ("node1", "; trying again"),
        ("node2", "the fault broken-downloads"),
        ("node3", "in 67501 blocks"),
    ] {
        assert!(site.console(node).contains(line), "{node} did not say {line:?}");
    }
}

/// What util-linux finds in the part of a disk that has this offset and size, in KiB.
fn signature(site: &Site, disk: &str, (offset, size): (u64, u64)) -> String {
    let mut blkid = site.program("/usr/sbin/blkid");
    blkid.args(format!("-p -s TYPE -o value -O {offset}K -S {size}K lab/disks/{disk}").split(' '));
    Ran::from(&mut blkid).stdout.trim().to_owned()
}

#[test]
fn cleaning_and_a_deploy_survive_the_quirks_of_disks() {
    let site = rack(
        "--machine node0:old-data=lvm --machine node1:old-data=ceph --machine node2:old-data=vmfs",
        &["phantom-disks san-volume", "stale-boot-entries", ""],
    );
    let old = [
        ("node0.img", (1024, 5 << 20), "linux_raid_member"),
        ("node0.img", (1024, 4096), "LVM2_member"),
        ("node1.img", (1 << 20, 4096), "ceph_bluestore"),
    ];
    for (disk, part, kind) in old {
        assert_eq!(signature(&site, disk, part), kind);
    }
    site.run("node clean node2 --yes").failed_saying(&["VMFS"]);
    site.run("node clean node0 node1 --yes").succeeded();
    for (disk, part, _) in old {
        assert_eq!(signature(&site, disk, part), "");
    }

    site.run("node provide node0 node1 --yes").succeeded();
    site.run("node deploy node1 --image overcloud-compute --yes").failed_saying(&["no EFI system partition"]);
    site.add_image("uefi", "--esp");
    on_each(2, |node| {
        site.run(&format!("node deploy {node} --image uefi --yes")).succeeded();
        assert_eq!(site.booted(node), "uefi");
    });
    assert!(site.console("node1").contains(r"boot entry Boot0001 for \EFI\demo\demo.efi"));
    assert!(site.console("node0").contains("sdy") && !site.console("node0").contains("sdx"));
    for disk in ["node0.dev/sdy", "node2.img"] {
        assert_eq!(signature(&site, disk, (0, 4096)), "VMFS_volume_member");
    }
}

#[test]
fn an_eject_that_fails_for_a_while_is_tried_again() {
    let site = survives("--dhcp off --set conductor.bmc_timeout=2", &["redfish-busy-eject"]);
    assert!(site.console("node0").contains("media ejected"));
}

/// Stops a process when the test ends, however it does.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

const OWN_SERVER: &str = "data_dir = 'rack/server'\n[ctlplane]\ninterface = 'ctlplane'\n\
                          address = '198.18.0.1/16'\npool = { start = '198.18.0.10', end = '198.18.0.99' }\n";

#[test]
fn a_lab_without_a_server_is_deployed_by_one_that_the_user_starts() {
    let scratch = Scratch::new();
    let path = |file: &str| scratch.0.path().join(file);
    let (lab, list) = scratch.start(&["up", "--no-server", "--json", "--dir", "rack"]);
    let _lab = Running(lab);
    assert!(scratch.processes().iter().all(|(_, command)| !command.contains(" serve ")));
    fs::write(path("nodes.json"), &list).unwrap();
    fs::write(path("own.toml"), OWN_SERVER).unwrap();

    let node = &serde_json::from_str::<Value>(&list).unwrap()["nodes"][0];
    let mut power = Command::new(undercroft_tests::binary());
    power.args(["bmc", "power", &format!("ipmi://127.0.0.1:{}", node["pm_port"]), "off", "--user", "admin"]);
    Ran::from(power.env("UNDERCROFT_BMC_PASSWORD", node["pm_password"].as_str().unwrap())).succeeded();

    let inside = |arguments: &str| {
        let mut command = Command::new(undercroft_tests::binary());
        command.args(["lab", "exec", "--dir", "rack", "--"]).arg(undercroft_tests::binary());
        command.args(arguments.split(' ')).current_dir(scratch.0.path()).stdin(Stdio::null());
        command.env_clear().env("UNDERCROFT_DATA_DIR", path("rack/server"));
        command
    };
    let mut server = Running(inside("serve --config own.toml").stderr(Stdio::null()).spawn().unwrap());
    eventually("the server listens", || {
        assert!(server.0.try_wait().unwrap().is_none(), "the server has ended");
        path("rack/server/url").exists()
    });
    for step in [
        "node import nodes.json",
        "node provide node0 node1 --yes",
        "lab image mine mine.img --machines sim",
        "image import mine mine.img",
    ] {
        Ran::from(&mut inside(step)).succeeded();
    }
    on_each(2, |node| {
        Ran::from(&mut inside(&format!("node deploy {node} --image mine --yes"))).succeeded();
        let console = path(&format!("rack/consoles/{node}.log"));
        eventually("it boots", || fs::read_to_string(&console).unwrap().contains("booted mine from disk"));
    });
}

#[test]
fn missing_packages_are_named_together_with_the_command_that_installs_them() {
    let mut demo = Command::new(undercroft_tests::binary());
    Ran::from(demo.args(["lab", "demo"]).env("PATH", "/nonexistent")).failed_saying(&[
        "sudo apt-get install ",
        "qemu-system-x86",
        "mtools",
    ]);
}
