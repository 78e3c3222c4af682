//! Every way of booting, on real firmware, and beside a DHCP server and a relay that we did not write.

use std::fs;

use undercroft_tests::{Ran, Site};

const MIB: usize = 1 << 20;
const PATTERN: &[u8; 16] = b"somebody's data\n";

/// Deploys an image to all of `nodes` at once, and waits until each runs it with its address.
#[track_caller]
fn deploy(site: &Site, nodes: &[&str], image: &str) {
    std::thread::scope(|scope| {
        for node in nodes {
            scope.spawn(move || site.run(&format!("node deploy {node} --image {image} --yes")).succeeded());
        }
    });
    for node in nodes {
        assert_eq!(site.booted(node), image);
        site.hear(node, "nothing to poll");
    }
}

/// Each line is an event's kind and its message.
fn timeline(site: &Site, node: &str) -> String {
    let events = site.json(&format!("node timeline {node}"));
    let line = |event: &serde_json::Value| format!("{} {}\n", event["kind"], event["message"]);
    events.as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_one_machine_boots_by_http_and_another_under_secure_boot_through_a_relay() {
    let site = Site::lab(
        "--nodes 2 --machine node0:boot=http-ipxe --machine node1:secure-boot=true,relayed=true,bmc=redfish-tls",
    );
    deploy(&site, &["node0", "node1"], "overcloud-compute");

    let by_http = timeline(&site, "node0");
    assert!(by_http.contains("to UEFI HTTP boot") && !by_http.contains("\"tftp\""), "{by_http}");
    assert!(!site.this_boot("node0").contains("Secure Boot is enforced"));

    assert_says(&timeline(&site, "node1"), &["leased 198.19.1.", "shimx64.efi", "grubx64.efi"]);
    site.hear("node1", "Secure Boot is enforced");
    let (_, address) = site.host("node1");
    assert!(address.starts_with("198.19.1."), "{address}");
    // Its answer can only come back through the rack's gateway.
    let mut probe = site.command("lab exec --dir lab -- timeout 60 bash -c");
    Ran::from(probe.arg(format!(": </dev/tcp/{address}/9"))).succeeded();
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_virtual_media_needs_no_dhcp_under_bios_or_secure_boot() {
    let site =
        Site::lab("--nodes 2 --dhcp off --machine node1:secure-boot=true --fault node1:redfish-usb-cd");
    deploy(&site, &["node0", "node1"], "overcloud-compute");
    site.hear("node1", "Secure Boot is enforced");
    for (node, firmware) in [("node0", "bios"), ("node1", "uefi")] {
        let boot = format!("power on: {firmware}, cdrom then disk");
        assert_says(&site.console(node), &["media inserted", &boot, "media ejected"]);
        let timeline = timeline(&site, node);
        assert!(!timeline.contains("\"dhcp") && !timeline.contains("\"tftp\""), "{timeline}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_beside_dnsmasq_the_hinted_disk_gets_the_image_and_the_other_is_untouched() {
    let site = Site::lab("--nodes 2 --dhcp proxy --machine node0:nic=e1000e,disks=nvme:192M+scsi:160M");
    let (nvme, scsi) = ("lab/disks/node0.img", "lab/disks/node0.1.img");
    let read = |file| fs::read(site.path(file)).unwrap();
    let old_data = PATTERN.repeat(160 * MIB / PATTERN.len());
    site.write(nvme, PATTERN.repeat(192 * MIB / PATTERN.len()));
    site.write(scsi, &old_data);
    site.run("lab image ours ours.img").succeeded();
    site.run("image import ours ours.img").succeeded();
    // Without the hint, the smaller disk would be chosen.
    site.run(r#"node set node0 --property root_device={"serial":"LAB00000"}"#).succeeded();

    deploy(&site, &["node0", "node1"], "ours");
    assert_says(
        &site.read("lab/dnsmasq.log"),
        &["DHCPACK(ctlplane) 198.18.2", "52:54:00:1a:00:00", "52:54:00:1a:00:01"],
    );
    for (node, firmware) in [("node0", "iPXE"), ("node1", "UEFI firmware")] {
        assert_says(&timeline(&site, node), &[&format!("answered {firmware} as a proxy")]);
    }
    // The partition table differs, since its backup moves to the disk's end and the config drive is added.
    let (image, written) = (read("ours.img"), read(nvme));
    for same in [0..440, 34 * 512..image.len() - 33 * 512] {
        assert!(written[same.clone()] == image[same.clone()], "the disk differs from the image in {same:?}");
    }
    assert!(read(scsi) == old_data, "the other disk was written to");
    let hardware = site.run("node hardware node0").succeeded().stdout;
    assert_says(&hardware, &["e1000e", "/dev/nvme0n1", "/dev/sda"]);
    assert_says(&site.run("node console node0 --log").succeeded().stdout, &["undercroft: "]);

    let spare = r#"--property skip_block_devices=[{"serial":"LAB00000-1"}]"#;
    site.run(&format!("node set node0 --property erase=full {spare}")).succeeded();
    site.run("node undeploy node0 --yes").succeeded();
    assert!(read(nvme).iter().all(|byte| *byte == 0), "the erase left data");
    assert!(read(scsi) == old_data, "the spared disk was written to");
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_a_machine_known_only_by_its_ipmi_address_is_found_and_inspected() {
    let site = Site::lab("--nodes 1 --machine node0:enrol=no-macs");
    site.run("node manage node0").succeeded();
    site.run("node inspect node0").succeeded();
    let hardware = site.run("node hardware node0").succeeded().stdout;
    assert_says(&hardware, &["52:54:00:1a:00:00", "port node0 of lab-switch", "/dev/vda (10 GiB"]);
    assert!(site.is_blank("node0"));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn full_one_boot_inspects_deploys_and_starts_the_system_under_bios_or_secure_boot() {
    let site = Site::lab("--nodes 2 --machine node1:secure-boot=true --set conductor.kexec_probe_port=9");
    for verb in ["set --capability kexec=true", "manage", "inspect", "provide --yes"] {
        site.run(&format!("node {verb} node0 node1")).succeeded();
    }
    deploy(&site, &["node0", "node1"], "overcloud-compute");
    for node in ["node0", "node1"] {
        assert_eq!(
            site.history(node),
            ["netboot", "wipe", "wiped", "write", "written"],
            "{}",
            site.console(node)
        );
        assert_says(&timeline(&site, node), &["loaded /vmlinuz", "starting the system by kexec"]);
    }
}
