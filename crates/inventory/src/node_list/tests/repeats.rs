//! Importing over enrolled nodes, and exporting them.

use serde_json::json;
use undercroft_model::import::{Action, Format};
use undercroft_model::{Fingerprint, Node, ProvisionState};

use super::{assert_notes, import, nodes};
use crate::export_nodes;

const HEADINGS: &str = "name,bmc,user,password,mac,cpus,capabilities\n";
const RACK: &str = "a,bmc-a,u,hunter2,02:00:00:00:00:0a,8,boot_mode:uefi\n\
                    b,https://bmc-b/redfish/v1/Systems/1,u,hunter2,02:00:00:00:00:0b,8,\n\
                    ,bmc-c:6230,u,hunter2,,,\n";

fn rack() -> Vec<Node> {
    nodes(format!("{HEADINGS}{RACK}"))
}

#[test]
fn a_second_import_keeps_what_has_been_learnt_since() {
    let mut enrolled = rack();
    enrolled[0].settings.properties.capabilities = Some("profile:db, boot_mode:uefi".into());
    enrolled[0].settings.resource_class = Some("gold".into());
    enrolled[0].busy = true;
    enrolled[1].settings.driver_info.redfish_fingerprint = Some(Fingerprint([7; 32]));
    enrolled[2].settings.name = Some("named-by-a-rule".into());
    let again = import(format!("{HEADINGS}{}", RACK.replace("bmc-a", "BMC-A:623")), &enrolled);
    assert_eq!((again.report.problems, again.nodes), (vec![], enrolled));
    assert!(again.report.nodes.iter().all(|node| node.action == Action::Keep));
}

#[test]
fn changes_are_shown_without_passwords() {
    let mut enrolled = rack();
    enrolled[1].state = ProvisionState::Active;
    let changed =
        import("name,password,cpus,mac\nb,hunter2b,16,02:00:00:00:00:0b 02:00:00:00:00:0c", &enrolled);
    let expected = json!([
        {"field": "driver_info.redfish_password", "from": "******", "to": "******"},
        {"field": "ports.02:00:00:00:00:0c", "from": null, "to": "may boot"},
        {"field": "properties.cpus", "from": "8", "to": "16"},
    ]);
    assert_eq!(json!(changed.report.nodes[0].changes), expected);
    assert_notes(&changed.report.problems, &[]);

    assert_eq!(changed.nodes[0].settings.driver_info.redfish_password.as_ref().unwrap().expose(), "hunter2b");
}

#[test]
fn a_free_node_follows_its_mac_to_another_bmc_and_loses_its_pin() {
    let mut enrolled = rack();
    enrolled[1].state = ProvisionState::Available;
    enrolled[1].settings.driver_info.redfish_fingerprint = Some(Fingerprint([7; 32]));
    let moved = import("name,bmc,mac\nb,bmc-new,02:00:00:00:00:0b", &enrolled);
    assert_notes(&moved.report.problems, &[]);
    assert_eq!(moved.report.nodes[0].bmc.as_ref().unwrap().url, "redfish://bmc-new:443/redfish/v1/Systems/1");
    assert_eq!(moved.nodes[0].settings.driver_info.redfish_fingerprint, None);
}

#[test]
fn one_machine_is_never_taken_for_another() {
    use ProvisionState::{Active, Available, CleanWait, Enroll};
    for (state, rows, line, cause) in [
        (Active, "a,bmc-x,,,02:00:00:00:00:0a", 2, "it is deployed"),
        (CleanWait, "a,bmc-x,,,02:00:00:00:00:0a", 2, "it is busy"),
        (Enroll, "a,bmc-x,,,02:00:00:00:00:99", 2, "another machine"),
        (Available, "a,bmc-x", 2, "no MAC in the list"),
        (Enroll, "x,bmc-x,,,02:00:00:00:00:0a", 2, "belongs to node a"),
        (Enroll, ",bmc-x,,,02:00:00:00:00:0a", 2, "belongs to node a"),
        (Enroll, "b,,,,02:00:00:00:00:0a 02:00:00:00:00:0b", 2, "belongs to node a"),
        (Enroll, "x,https://BMC-A", 2, "belongs to node a"),
        (Enroll, "x,http://bmc-b", 2, "belongs to node b"),
        (Enroll, "a,bmc-a\n,bmc-a,u", 3, "the same node as node a"),
        (Enroll, "x,::1\ny,[0::1]:623", 3, "given to node x"),
    ] {
        let mut enrolled = rack();
        (enrolled[0].state, enrolled[0].busy) = (state, !state.is_resting());
        assert_notes(&import(format!("{HEADINGS}{rows}"), &enrolled).report.problems, &[(line, cause)]);
    }
    let neighbour = format!("{HEADINGS}x,https://bmc-b/redfish/v1/Systems/2\ny,bmc-c:6231");
    assert_notes(&import(neighbour, &rack()).report.problems, &[]);
}

#[test]
fn an_export_holds_no_secret_and_imports_unchanged() {
    let mut enrolled = rack();
    enrolled.extend(nodes("- {driver: fake-hardware}\n- {name: '0012', driver: redfish}"));
    let node = &mut enrolled[0];
    node.settings.traits.insert("CUSTOM_A".into());
    node.settings.automated_clean = Some(false);
    node.settings.extra.insert("vault".into(), json!({"token": "hunter2", "path": "a"}));
    node.settings.extra.insert("slot".into(), json!([1, "02", true]));
    node.settings.properties.skip_block_devices = serde_json::from_value(json!([{"serial": "007"}])).unwrap();
    node.ports[0].physical_network = Some("storage".into());
    let texts = [
        "=1+1",
        "+a;@b",
        "'=x",
        "'tis",
        " a\r\n\"b\", é ",
        "1e5",
        "TRUE",
        "-",
        "#1",
        "=\"x\"",
        "{a",
        "null",
        "a\u{7f}\u{80}\u{ffff}b",
    ];
    for (format, text) in
        [Format::Json, Format::Yaml, Format::Csv].into_iter().flat_map(|f| texts.map(|t| (f, t)))
    {
        enrolled[1].settings.description = Some(text.into());
        let file = export_nodes(&enrolled, format).unwrap();
        assert!(!file.contains("hunter2") && !file.contains("password"), "{file}");
        let again = import(&file, &enrolled);
        assert_eq!((again.report.problems, again.report.warnings), (vec![], vec![]), "{file}");
        assert_eq!(again.nodes, enrolled, "{file}");
        assert_eq!(export_nodes(&nodes(&file), format).unwrap(), file, "on another server");
    }
}

#[test]
fn no_exported_cell_is_a_formula_or_loses_its_zeros() {
    let mut enrolled = nodes("- {name: '0012', pm_addr: b, pm_user: '@u', description: '=1+1'}");
    enrolled[0].settings.resource_class = Some("Mar-1".into());
    let file = export_nodes(&enrolled, Format::Csv).unwrap();
    for cell in ["\"'0012\"", "\"'@u\"", "\"'=1+1\"", "\"'Mar-1\""] {
        assert!(file.contains(cell), "{cell} is not in {file}");
    }
}

#[test]
fn a_careless_sheet_costs_a_node_neither_its_login_nor_its_identity() {
    let stored = nodes("name,bmc,user,password,mac\na,10.0.0.1,root,hunter2,02:00:00:00:00:01");
    for (sheet, problem) in [
        ("name,mac\na,02:00:00:00:00:02", "none of its MACs"),
        ("name,user,password\na,n/a,-", "placeholder"),
        ("name,password\na,#N/A", "formula in this cell has failed"),
        ("name,bmc,mac\nb,10.0.0.2,00:00:00:00:00:00", "no NIC has the MAC"),
        ("name,bmc,user,password,mac\nb,10.0.0.2,hunter2,02:00:00:00:00:02", "no cell of the row is missing"),
    ] {
        let report = import(sheet, &stored).report;
        assert_notes(&report.problems, &[(2, problem)]);
        assert!(!serde_json::to_string(&report).unwrap().contains("hunter2"));
    }
    assert_eq!(import("name,iLO IP,password\na,10.0.0.1,********", &stored).nodes, stored);
}

#[test]
fn a_node_without_a_bmc_is_given_one_by_its_mac() {
    let discovered = nodes("nodes: [{driver: ipmi, ports: [{address: '02:00:00:00:00:01'}]}]");
    let found = import("mac,iLO IP,user,password\n02:00:00:00:00:01,10.0.0.1,root,x", &discovered);
    assert_notes(&found.report.problems, &[]);
    assert_eq!(
        (found.nodes[0].id, found.nodes[0].settings.driver.to_string()),
        (discovered[0].id, "redfish".into())
    );
}

#[test]
fn a_discovered_node_takes_the_name_that_the_list_has_for_its_mac() {
    let discovered = nodes("nodes: [{name: sw1-7, driver: ipmi, ports: [{address: '02:00:00:00:00:01'}]}]");
    let found = import("name,bmc,user,password,mac\nr7,10.0.0.1,root,x,02:00:00:00:00:01", &discovered);
    assert_notes(&found.report.problems, &[]);
    assert_eq!((found.nodes[0].id, found.nodes[0].label()), (discovered[0].id, "r7".into()));
}
