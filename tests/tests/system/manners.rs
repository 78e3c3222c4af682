//! What all commands share: choosing nodes, consent, JSON, progress and completions.

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, binary};

use crate::NO_NODES;

fn printed(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("not one JSON document: {ran:?}"))
}

#[test]
fn nodes_are_chosen_by_pattern_or_state_and_losing_power_needs_consent() {
    let site = Site::lab("--machines sim --nodes 3");
    let names = |choice: &str| site.column(&format!("node list {choice}"), "name");
    site.run("node set node[12] --resource-class gpu").succeeded();
    site.run("node set --class gpu node2 node0 --maintenance true").succeeded();
    site.run("node manage node0").succeeded();
    assert_eq!(names("node2 node*"), ["node2", "node0", "node1"]);
    assert_eq!(names("--resource-class gpu --not-in-maintenance"), ["node1"]);
    assert_eq!(names("--maintenance"), ["node2"]);
    assert_eq!(names("--state manageable,clean-failed"), ["node0"]);
    assert!(names("--state failed").is_empty());

    assert_eq!(site.column("node power --all on", "power_state"), ["power on"; 3]);
    let before = site.switchings();
    site.run("node power node? --class gpu off").failed_saying(&[
        "cuts the power",
        "node1",
        "node2",
        "--yes",
    ]);
    site.run("node inspect --state manageable").failed_saying(&["node0", "--yes"]);
    site.run("node delete *").failed_saying(&["forgets", "--yes"]);
    site.run("node power node0 rack* off --yes").failed_saying(&["no node's name matches 'rack*'"]);
    site.run("node undeploy --state active --yes").failed_saying(&["no node matches"]);
    for wrong in
        ["power off --yes", "power node0", "clean --yes", "delete node0 --all", "set * --name n", "list ["]
    {
        assert_eq!(site.run(&format!("node {wrong}")).code, Some(2), "{wrong}");
    }
    assert_eq!(site.switched_since(&before), NO_NODES);

    site.run("node power node0 node1 off").succeeded();
    assert_eq!(names("--power on"), ["node2"]);
    site.run("node delete --class gpu --yes").succeeded();
    assert_eq!(names(""), ["node0"]);
}

#[test]
fn one_nodes_failure_hides_no_other_result() {
    let site = Site::lab("--machines sim --nodes 3");
    site.run("node set node1 --maintenance true").succeeded();
    Ran::from(site.command("node set node2 --user admin").env("UNDERCROFT_BMC_PASSWORD", "wrong"))
        .succeeded();

    let ran = site.run("node clean --all --yes --json").failed_saying(&[
        "left out: node node1 is in maintenance",
        "erases the disks of:\n  node0 (available)\n  node2 (available)\n",
        "] node0: manageable\n",
        "2 of 3 nodes failed",
    ]);
    assert!(!ran.stderr.contains('\x1b'), "{}", ran.stderr);
    let nodes = printed(&ran);
    assert_eq!((&nodes[0]["provision_state"], &nodes[0]["error"]), (&json!("manageable"), &Value::Null));
    assert!(nodes[1]["error"].as_str().unwrap().contains("maintenance"));
    assert!(nodes[2]["error"].as_str().unwrap().contains("password"));

    // Nor does a reader that has gone away hide the failure.
    let unread = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        Ran::from(site.command(arguments).stdout(writer))
    };
    unread("node power --all on").failed_saying(&["1 of 3 nodes failed"]);
    for listing in ["node list", "completions zsh", "--help"] {
        assert_eq!(unread(listing).succeeded().stderr, "");
    }

    // util-linux's `script` gives the command a terminal.
    let command = format!("'{}' node provide node0 --yes", binary().display());
    let shown = Ran::from(site.program("script").args(["-qec", &command, "/dev/null"]).env("TERM", "xterm"));
    let shown = shown.succeeded().stdout;
    assert!(shown.contains("providing [") && !shown.contains("] node0: "), "{shown}");
}

#[test]
fn a_retained_server_is_not_listed_as_erased() {
    let site = Site::lab("--machines sim --nodes 2");
    let server = "type: OS::Nova::Server, properties: {image: overcloud-compute, flavor: baremetal}";
    let resources = format!("{{kept: {{{server}, deletion_policy: Retain}}, gone: {{{server}}}}}");
    site.write("t.yaml", format!("heat_template_version: 2016-10-14\nresources: {resources}"));
    site.run("stack create s -t t.yaml --wait").succeeded();
    let nodes = site.servers("s");

    let said = site.run("stack delete s --yes --wait").succeeded().stderr;
    let (before, after) = said.split_once("This erases the disks of:\n").unwrap();
    let listed = Vec::from_iter(after.lines().map_while(|line| line.strip_prefix("  ")?.split(' ').next()));
    assert_eq!(listed, [&nodes["gone"]]);
    assert!(before.contains(&format!("Retain, so node {} will be left", nodes["kept"])), "{said}");
    assert!(site.is_blank(&nodes["gone"]) && !site.is_blank(&nodes["kept"]));
}

#[test]
fn scripts_get_errors_as_json_and_bash_completes_commands() {
    let site = Site::server();
    let missing = printed(&site.run("node show absent --json").failed_saying(&["absent"]));
    assert_eq!(missing["error"]["status"], 404);
    let misused = site.run("node list --state availabel --json");
    assert_eq!(misused.code, Some(2));
    assert!(printed(&misused)["error"]["message"].as_str().unwrap().ends_with("did you mean available?"));
    site.write("t.yaml", "heat_template_version: 2016-10-14\nresorces: {}");
    let refused = printed(&site.run("template render -t t.yaml --json").failed_saying(&["resorces"]));
    assert_eq!(refused["error"]["diagnostics"][0]["place"]["line"], 2);

    site.write("completions", site.run("completions bash").succeeded().stdout);
    let press_tab = "source ./completions; COMP_WORDS=(undercroft node prov); COMP_CWORD=2; \
                     _undercroft undercroft prov node; echo ${COMPREPLY[*]}";
    assert_eq!(Ran::from(site.program("bash").args(["-c", press_tab])).succeeded().stdout, "provide\n");
}
