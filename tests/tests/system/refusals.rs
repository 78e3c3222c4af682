//! Bad input is refused by name, before any machine is touched.

use undercroft_tests::{Ran, Site};

use crate::write_overcloud;

#[test]
fn a_stack_that_cannot_be_built_touches_nothing() {
    let site = Site::lab("--machines sim --nodes 3");
    let create =
        |options: &str| site.run(&format!("stack create overcloud -t overcloud.yaml --wait {options}"));

    for (right, wrong, parts) in [
        (
            "{Ref: ComputeImage}",
            "{Ref: ComputeImag}",
            &["compute.yaml:15:", "15 | ", "did you mean `ComputeImage`"][..],
        ),
        (
            "OS::Nova::Server",
            "OS::Nova::Sever",
            &["compute.yaml:14:", "14 | ", "did you mean OS::Nova::Server"],
        ),
        (
            "key_name:",
            "keyname:",
            &["overcloud.yaml:", "keyname is not a supported property", "did you mean key_name"],
        ),
        (
            "[NovaCompute0, first_address]",
            "[NovaCompute0, address]",
            &["compute.yaml:", "has no attribute address"],
        ),
        (
            "[NovaCompute0Config]",
            "[NovaCompute0Conf]",
            &["compute.yaml:6:", "did you mean NovaCompute0Config"],
        ),
        (
            "{Handle: {Ref: NovaCompute0Handle}",
            "{Handle: {Ref: NovaCompute0Key}",
            &["Handle takes a reference to a wait condition handle"],
        ),
        ("role: compute", "role: [compute", &["compute.yaml:"]),
    ] {
        write_overcloud(&site, |text| text.replace(right, wrong));
        create("--scale NovaCompute=2").failed_saying(parts);
    }

    write_overcloud(&site, |text| text);
    create("-P ComputeImage=overcloud-comput")
        .failed_saying(&["no image named \"overcloud-comput\"", "did you mean overcloud-compute"]);
    create("-P Flavor=huge").failed_saying(&["no flavor named \"huge\""]);
    create("-P KeyName=mine").failed_saying(&["no key named \"mine\"", "undercroft key add"]);
    create("-P Flavour=baremetal").failed_saying(&["Flavour"]);
    create("-P SignalTimeout=0").failed_saying(&["Timeout must be a whole number from 1 to 43200"]);

    site.run(r#"node set node0 --property root_device={"serail":"x"}"#)
        .failed_saying(&["the device hint \"serail\""]);

    site.run("node set node1 --maintenance true").succeeded();
    site.run("node set node2 --resource-class storage").succeeded();
    create("--scale NovaCompute=2").failed_saying(&[
        "3 needed, 1 suitable",
        "passed over node1: in maintenance",
        "passed over node2: resource class is storage, not baremetal",
    ]);

    site.assert_all_free(&[]);
    for node in ["node0", "node1", "node2"] {
        assert!(!site.column(&format!("node timeline {node}"), "kind").contains(&"dhcp_offer".into()));
    }
}

#[test]
fn a_damaged_image_is_refused_and_leaves_no_name() {
    let site = Site::server();
    let shell = |script: &str| {
        Ran::from(site.program("sh").args(["-c", &format!("PATH=$PATH:/usr/sbin; {script}")])).succeeded()
    };
    shell("head -c 8M /dev/urandom > disk.raw && sgdisk -Z disk.raw; sgdisk -n 1 disk.raw");
    shell(
        "qemu-img convert -O qcow2 disk.raw disk.qcow2 && qemu-img create -f qcow2 -b disk.raw -F raw child.qcow2",
    );
    shell("head -c 4M disk.raw > cut.raw && head -c 4M disk.qcow2 > cut.qcow2");

    site.run("image import bad cut.raw").failed_saying(&["cut.raw", "truncated"]);
    site.run("image import bad cut.qcow2").failed_saying(&["cut.qcow2", "truncated"]);
    site.run("image import bad child.qcow2").failed_saying(&["child.qcow2", "backing file"]);
    assert_eq!(
        site.json("image import a disk.raw")["digest"],
        site.json("image import b disk.qcow2")["digest"]
    );
    assert_eq!(site.column("image list", "name"), ["a", "b"]);
}

#[test]
fn a_server_without_a_provisioning_interface_says_that_it_cannot_deploy() {
    let site = Site::server();
    assert!(site.read("log").contains("cannot deploy"));
    site.write("waits.yaml", "HeatTemplateFormatVersion: '2012-12-12'\nResources: {H: {Type: AWS::CloudFormation::WaitConditionHandle}}");
    site.run("stack create s -t waits.yaml").failed_saying(&["[ctlplane]"]);
    site.run("serve --data-dir data --listen 127.0.0.1:0").failed_saying(&["another server is using"]);
    assert_eq!(site.run("stack frobnicate").code, Some(2));
}
