//! JSON and YAML.

use undercroft_model::{BAREMETAL, VerifyCa};

use super::{assert_notes, facts, import, nodes};

const TRIPLEO: &str = r#"{"nodes": [
    {"name": "a", "pm_type": "pxe_ipmitool", "pm_addr": "bmc-a", "pm_port": "6230", "pm_user": "u", "pm_password": "é",
     "cpu": "8", "mac": ["02:00:00:00:00:0A"], "colour": "red", "_comment": "new"},
    {"pm_type": "idrac", "pm_addr": "bmc-b", "pm_port": 8443, "pm_system_id": "/redfish/v1/Systems/2", "pm_user": "u",
     "pm_password": 1e3, "redfish_verify_ca": false, "ports": [{"address": "02-00-00-00-00-0b"}], "colour": "red"},
    {"name": "c", "pm_type": "pxe_ssh", "mac": ["unread"]}
]}"#;

#[test]
fn tripleos_list_is_read_however_it_was_saved() {
    let windows = format!("\u{feff}{}", TRIPLEO.replace('\n', "\r\n").replace("pm_type", "PM_Type"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for file in [TRIPLEO.as_bytes(), windows.as_bytes(), &wide] {
        let expected = [
            "a ipmi://bmc-a:6230 u é [02:00:00:00:00:0a]",
            "- redfish://bmc-b:8443/redfish/v1/Systems/2 u 1e3 [02:00:00:00:00:0b]",
        ];
        assert_eq!(facts(file), expected);
        let super::Import { report, nodes } = import(file, &[]);
        assert_notes(&report.warnings, &[(3, "\"colour\" is ignored")]);
        assert_notes(&[report.skipped[0].note.clone()], &[(6, "node c is skipped: its type, pxe_ssh")]);
        assert_eq!(nodes[0].settings.properties.cpus, Some(8));
        assert_eq!(nodes[0].settings.resource_class.as_deref(), Some(BAREMETAL));
        assert_eq!(nodes[1].settings.driver_info.redfish_verify_ca, Some(VerifyCa::Flag(false)));
    }
    assert_notes(&import(b"nodes:\n- name: caf\xe9\n", &[]).report.problems, &[(2, "not UTF-8")]);
}

#[test]
fn digits_stay_text() {
    for file in [
        "- {pm_type: ipmi, pm_addr: b, pm_user: no, pm_password: 0123, mac: 52:54:00:12:34:56}",
        "- {driver: ipmi, driver_info: {ipmi_address: b, ipmi_username: no, ipmi_password: 0123},\n   \
         ports: [{address: 525400123456}]}",
    ] {
        assert_eq!(facts(file), ["- ipmi://b:623 no 0123 [52:54:00:12:34:56]"]);
    }
}

#[test]
fn bifrosts_older_nesting_is_read_and_a_bridged_node_is_skipped() {
    let file = "
old:
  driver: agent_ilo
  driver_info:
    power: {ilo_address: bmc-a, ilo_username: u, ilo_password: p}
  nics: [{mac: '02:00:00:00:00:01'}]
  properties: {ram: '4096', disk_size: 50, cpus: null}
blade:
  driver: ipmi
  driver_info:
    power: {ipmi_address: bmc-b, ipmi_target_address: 0x72, ipmi_transit_channel: null}
";
    assert_eq!(facts(file), ["old redfish://bmc-a:443 u p [02:00:00:00:00:01]"]);
    let properties = &nodes(file)[0].settings.properties;
    assert_eq!((properties.memory_mb, properties.local_gb), (Some(4096), Some(50)));
    assert!(import(file, &[]).report.skipped[0].note.message.contains("node blade is skipped: bridged"));
}

#[test]
fn ports_are_found_under_chassis_and_port_groups() {
    let file = "
chassis:
- nodes:
  - name: a
    driver: ipmi
    portgroups: [{ports: [{address: '02:00:00:00:00:01'}]}]
    ports: [{address: '02:00:00:00:00:02', pxe_enabled: no, physical_network: storage}]
";
    let node = &nodes(file)[0];
    assert_eq!((node.boot_macs().count(), node.ports[1].physical_network.as_deref()), (1, Some("storage")));
    assert_notes(
        &import(file, &[]).report.warnings,
        &[(3, "chassis"), (4, "no BMC address"), (6, "port group")],
    );
}

#[test]
fn every_problem_is_reported_with_its_line() {
    let file = "\
- {name: a, pm_type: ipmi, pm_addr: b, mac: 02:00:00:00:00:01}
- {pm_type: redfish, pm_addr: B.}
- pm_addr: c
  mac: [hunter2, 0200.0000.0001]
  pm_port: 70000
- {pm_type: ipmi}
- 7
- {name: a, pm_addr: d, memory: lots}
- {pm_addr: 127.0.0.010}
- pm_addr: e
  pm_addr: f
- {pm_addr: 'https://root:hunter2@g'}
";
    let expected = [
        (2, "is given to node a on line 1 too"),
        (4, "not a MAC"),
        (4, "the MAC 02:00:00:00:00:01 is given to node a"),
        (5, "pm_port: must be a number"),
        (6, "address is missing"),
        (7, "must be a mapping"),
        (8, "memory: must be a whole number"),
        (8, "the name is given on line 1 too"),
        (9, "leading zeros"),
        (11, "given twice"),
        (12, "do not belong"),
    ];
    assert_notes(&import(file, &[]).report.problems, &expected);
}

#[test]
fn what_is_no_node_list_is_refused_with_the_cause() {
    for (file, line, cause) in [
        ("", 1, "empty"),
        ("{\"nodes\": [\n{\"name\": \"a\", \"mac\": \"hunter2\"", 2, "not valid JSON or YAML"),
        ("resources:\n  a: {type: b}\n", 1, "no nodes were found"),
        ("Dear all,\nthe rack has come.\n", 1, "no nodes were found"),
    ] {
        assert_notes(&import(file, &[]).report.problems, &[(line, cause)]);
    }
}
