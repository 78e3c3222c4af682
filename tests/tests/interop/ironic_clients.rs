//! openstacksdk's own tests, the `baremetal` command and metalsmith, all unchanged.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, WebServer, project};

use crate::peer;

const SUITES: [&str; 8] =
    ["node", "port", "port_group", "chassis", "allocation", "driver", "conductor", "shard"];

/// With a fixed endpoint and login, a client calls nothing else.
fn client(site: &Site, program: &str, arguments: &str) -> Command {
    let mut command = site.program(peer(program));
    command
        .env_remove("OS_CLOUD")
        .env("XDG_CACHE_HOME", site.path("cache"))
        .args(arguments.split_whitespace());
    command.env("OS_AUTH_TYPE", "http_basic").env("OS_ENDPOINT", &site.url);
    command.env("OS_USERNAME", "admin").env("OS_PASSWORD", &site.token);
    command
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_sdks_tests_pass_but_for_those_that_the_manual_lists() {
    let site = Site::server();
    let auth = json!({"endpoint": site.url, "username": "admin", "password": site.token});
    // A fixed endpoint counts as every service's, and the tests' set-up would ask it for flavors and images.
    let cloud = json!({
        "auth_type": "http_basic", "auth": auth, "baremetal_endpoint_override": site.url,
        "has_compute": false, "has_image": false,
    });
    site.write("clouds.yaml", json!({"clouds": {"site": cloud}}).to_string());
    let mut pytest = site.program(peer("python"));
    pytest.args([
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-q",
        "-rA",
        "--tb=short",
        "--show-capture=no",
        "--pyargs",
    ]);
    pytest.args(SUITES.map(|suite| format!("openstack.tests.functional.baremetal.v1.test_{suite}")));
    pytest.env("OS_CLIENT_CONFIG_FILE", "clouds.yaml").env("OS_CLOUD", "site");
    // The usual five seconds are less than the SDK takes over its retries of a 409.
    pytest.env("OS_TEST_TIMEOUT", "300");
    for role in ["DEMO_CLOUD", "DEMO_CLOUD_ALT", "OPERATOR_CLOUD", "SYSTEM_ADMIN_CLOUD"] {
        pytest.env(format!("OPENSTACKSDK_{role}"), "site");
    }
    let Ran { stdout, stderr, .. } = Ran::from(&mut pytest);
    let with = |outcome: &str| {
        let tests = stdout.lines().filter_map(|line| line.strip_prefix(outcome)?.split(' ').next());
        Vec::from_iter(tests.filter_map(|test| test.rsplit("::").next()))
    };

    let manual = std::fs::read_to_string(project("docs/ironic.md")).unwrap();
    let listed = manual.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let listed = BTreeSet::from_iter(listed.filter(|name| name.starts_with("test_")));
    assert_eq!(BTreeSet::from_iter(with("FAILED ")), listed, "{stdout}\n{stderr}");
    assert!(with("SKIPPED ").is_empty() && with("ERROR ").is_empty(), "{stdout}");
    let count = format!("{} pass", with("PASSED ").len());
    assert!(manual.contains(&format!(", {count}")), "the manual should say that {count}:\n{stdout}");
}

/// Enrols the lab's one machine with the stock command, and makes it available.
fn enrol(site: &Site) {
    let list: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let entry = &list["nodes"][0];
    let text = |key: &str| entry[key].as_str().unwrap();
    let create = format!(
        "node create --name web --driver ipmi --resource-class baremetal --deploy-interface direct \
         --driver-info ipmi_address={} --driver-info ipmi_port={} --driver-info ipmi_username={} \
         --driver-info ipmi_password={} --property capabilities={} -f json",
        text("pm_addr"),
        entry["pm_port"],
        text("pm_user"),
        text("pm_password"),
        text("capabilities")
    );
    let node = baremetal(site, &create).json();
    assert_eq!(node["driver_info"]["ipmi_password"], "******");
    let (mac, node) = (entry["mac"][0].as_str().unwrap(), node["uuid"].as_str().unwrap());
    for command in
        [&format!("port create {mac} --node {node}"), "node manage web --wait", "node provide web --wait"]
    {
        baremetal(site, command).succeeded();
    }
}

fn baremetal(site: &Site, arguments: &str) -> Ran {
    Ran::from(&mut client(site, "baremetal", arguments))
}

fn metalsmith(site: &Site, arguments: &str) -> Ran {
    Ran::from(&mut client(site, "metalsmith", arguments))
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn baremetal_enrols_a_node_and_metalsmith_deploys_an_image_from_a_url() {
    let site = Site::lab("--machines sim --nodes 1 --bmc ipmi --machine node0:enrol=none");
    let web = WebServer::start(&site);
    let checksum = web.add_image(&site, "remote");
    enrol(&site);

    site.write("key.pub", "ssh-ed25519 AAAAC3Nz admin\n");
    let deploy = format!(
        "--format json deploy --resource-class baremetal --hostname www --ssh-public-key key.pub \
         --image {} --image-checksum {checksum}",
        WebServer::url("remote.qcow2")
    );
    let instance = metalsmith(&site, &deploy).json();
    assert_eq!(site.booted("node0"), "remote");
    let (hostname, address) = site.host("node0");
    assert_eq!((hostname.as_str(), &instance["ip_addresses"]), ("www", &json!({"ctlplane": [address]})));
    assert!(site.drive_file("node0", "openstack/latest/meta_data.json").contains("AAAAC3Nz"));
    assert!(metalsmith(&site, "list").succeeded().stdout.contains("ACTIVE"));

    // Of a folder, the command makes an ISO image with genisoimage.
    std::fs::create_dir_all(site.path("drive/openstack/latest")).unwrap();
    site.write("drive/openstack/latest/meta_data.json", r#"{"uuid": "u", "hostname": "packed"}"#);
    baremetal(&site, "node rebuild web --config-drive drive --wait").succeeded();
    assert_eq!(site.host("node0"), ("packed".to_owned(), address));

    metalsmith(&site, "undeploy www --wait 300").succeeded();
    assert_eq!(baremetal(&site, "allocation list -f json").json(), json!([]));
    site.assert_all_free(&[]);
    assert!(site.is_blank("node0"));
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn the_stock_clients_trust_the_sites_authority_and_show_a_readers_refusal() {
    let mut site = Site::server();
    let token = site.new_token("wall", "reader");
    site.write("config.toml", "[tls]\nenabled = true");
    site.restart();
    let run = |program: &str, arguments: &str| {
        let mut command = client(&site, program, arguments);
        command.env("OS_USERNAME", "wall").env("OS_PASSWORD", &token).env("OS_CACERT", "data/ca.pem");
        if program == "openstack" {
            command.env("OS_ENDPOINT", format!("{}/orchestration/v1/admin", site.url));
        }
        Ran::from(&mut command)
    };
    assert!(site.url.starts_with("https://"));
    run("metalsmith", "list").succeeded();
    run("baremetal", "node create --driver ipmi").failed_saying(&["needs the role operator"]);
    run("openstack", "stack template show s").failed_saying(&["needs the role operator"]);
}
