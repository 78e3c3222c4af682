//! The image of `config/image` on QEMU: stock cloud-init, os-collect-config, sshd and keepalived.

use std::process::Command;

use undercroft_tests::{Ran, Site, eventually, project};

const STACK: &str = "overcloud";
const SSH: &str = "ssh -F none -i key -l debian -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none \
                   -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectTimeout=30 \
                   -o ServerAliveInterval=30";

fn try_ssh(site: &Site, address: &str, command: &str) -> Ran {
    Ran::from(site.command(&format!("lab exec --dir lab -- {SSH} {address}")).arg(command))
}

#[track_caller]
fn ssh(site: &Site, address: &str, command: &str) -> String {
    try_ssh(site, address, command).succeeded().stdout.trim().to_owned()
}

/// One output of each controller.
fn outputs(site: &Site, key: &str) -> [String; 2] {
    [0, 1].map(|index| site.output(STACK, &format!("notCompute{index}{key}")))
}

fn metadata(site: &Site, address: &str, key: &str) -> String {
    ssh(site, address, &format!("sudo os-apply-config --type raw --key {key}"))
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_two_debian_controllers_boot_follow_an_update_and_share_an_address() {
    let mut build = Command::new(project("config/image/build"));
    let image = Ran::from(build.args(["--kernel", "linux-image-cloud-amd64"])).succeeded().stdout;

    // One machine has BIOS and the other UEFI.
    let site = Site::lab("--machines qemu --nodes 2 --memory 768");
    Ran::from(site.command("image import debian").arg(image.trim())).succeeded();
    Ran::from(site.program("ssh-keygen").args(["-t", "ed25519", "-N", "", "-f", "key"])).succeeded();
    site.run("key add tester key.pub").succeeded();
    site.run("node set node0 --capability kexec=true").succeeded();
    site.write("debian.yaml", include_str!("debian.yaml"));
    site.run(&format!("stack create {STACK} -t debian.yaml --scale notCompute=2 --vip notCompute --wait"))
        .succeeded();

    let addresses = outputs(&site, "Address");
    check_first_boot(&site, &addresses);
    check_update(&site, &addresses);
    check_kexec_and_reboot(&site, &addresses);
    check_failover(&site);
}

fn check_first_boot(site: &Site, addresses: &[String; 2]) {
    let internal = outputs(site, "Internal");
    for (own, peer) in [(0, 1), (1, 0)] {
        let run = |command: &str| ssh(site, &addresses[own], command);
        assert_eq!(run("hostname"), format!("notcompute{own}"));
        assert_eq!(run("cloud-init status"), "status: done");
        assert_eq!(run("sudo sed -n /WARNING/p /var/log/cloud-init.log"), "");
        assert_eq!(run("cat /var/tmp/user-data"), "ran é");
        assert_eq!(metadata(site, &addresses[own], "motto"), "<é & \"😀\">");

        let tagged = run("ip -oneline -4 address show type vlan");
        assert!(tagged.contains(".100 ") && tagged.contains(&format!(" {}/24 ", internal[own])), "{tagged}");
        run(&format!("ping -c 1 -w 30 {}", internal[peer]));
    }
}

fn check_update(site: &Site, addresses: &[String; 2]) {
    let boots =
        || addresses.each_ref().map(|address| ssh(site, address, "cat /proc/sys/kernel/random/boot_id"));
    let (old_boots, old_handles) = (boots(), outputs(site, "SignalUrl"));
    site.run(&format!("stack update {STACK} -P Greeting=goodbye --wait")).succeeded();

    let (handles, signals) = (outputs(site, "SignalUrl"), outputs(site, "Signals"));
    for (index, address) in addresses.iter().enumerate() {
        assert_eq!(metadata(site, address, "greeting"), "goodbye");
        assert_ne!(handles[index], old_handles[index]);
        let instance = ssh(site, address, "cat /var/lib/cloud/data/instance-id");
        assert!(signals[index].contains(&instance), "{instance} is not in {signals:?}");
    }
    assert_eq!(boots(), old_boots);
}

/// The second boot is the first through BIOS, whose loader adds `BOOT_IMAGE`.
fn check_kexec_and_reboot(site: &Site, addresses: &[String; 2]) {
    let timeline = site.run("node timeline node0 --json").succeeded().stdout;
    assert!(timeline.contains("loaded /vmlinuz") && !timeline.contains("of its kexec"), "{timeline}");
    let is_node0 = |address: &&String| ssh(site, address, "cat /sys/block/vda/serial") == "LAB00000";
    let address = addresses.iter().find(is_node0).unwrap();
    assert!(!ssh(site, address, "cat /proc/cmdline").contains("BOOT_IMAGE="));
    try_ssh(site, address, "sudo systemctl reboot");
    let is_back = "grep -q BOOT_IMAGE= /proc/cmdline && systemctl is-active keepalived";
    eventually("syslinux boots it", || try_ssh(site, address, is_back).stdout.trim() == "active");
}

fn check_failover(site: &Site) {
    let shared = site.output(STACK, "VirtualAddress");
    // A lab machine's disk has the serial number LAB00000, LAB00001 and so on.
    let holder =
        || try_ssh(site, &shared, "cat /sys/block/vda/serial").stdout.strip_prefix("LAB")?.parse().ok();
    let mut first: Option<u8> = None;
    eventually("the virtual address answers", || {
        first = holder();
        first.is_some()
    });
    let first = first.unwrap();
    site.run(&format!("node power node{first} off")).succeeded();
    eventually("the other controller answers there", || holder() == Some(1 - first));
}
