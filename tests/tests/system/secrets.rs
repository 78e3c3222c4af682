//! Secrets of every kind are put to use, and then looked for wherever they must not be.

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, eventually};

const HIDDEN: &str = "hidden-parameter-7f3a";
/// Not hidden, so only readers must not see it.
const PLAIN: &str = "plain-parameter-7f3a";
const USER_DATA: &str = "user-data-7f3a";
const SIGNED_URL: &str = "url-signature-7f3a";

const FOR_READERS: &str = "
    /v1/nodes/detail /v1/nodes/NODE /v1/nodes/NODE/states /v1/nodes/NODE/history?detail=true /v1/nodes/NODE/validate
    /v1/nodes/NODE/inventory /v1/ports/detail /api/v1/fleet /api/v1/nodes/NODE/timeline /api/v1/nodes/NODE/why
    /api/v1/nodes/NODE/phases /api/v1/nodes/NODE/hardware /api/v1/nodes/NODE/event-log /api/v1/images /metrics
    /api/v1/stacks/s/servers HEAT?show_nested=true HEAT/s HEAT/s/resources?nested_depth=MAX HEAT/s/resources/nested
    HEAT/s/events?nested_depth=MAX HEAT/NESTED";
const FOR_ADMINS: &str = "/api/v1/audit /api/v1/tokens /api/v1/node-list HEAT/s/template HEAT/s/environment";

/// Each answer, with the path that gave it.
fn answers(site: &Site, token: &str, paths: &str) -> Vec<(String, String)> {
    let heat = "/orchestration/v1/admin/stacks";
    let nested = site.api("GET", &format!("{heat}/s/resources/nested"), Value::Null).1;
    let paths = paths
        .replace("HEAT", heat)
        .replace("NESTED", nested["resource"]["physical_resource_id"].as_str().unwrap());
    let answer = |path: String| {
        let options = ["-L", "--oauth2-bearer", token, "-H", "X-OpenStack-Ironic-API-Version: latest"];
        let (status, body) = site.curl(&format!("{}{path}", site.url), &options);
        assert_eq!(status, 200, "{path}: {body}");
        (path, body)
    };
    let nodes = |path: &str| if path.contains("NODE") { &["node0", "node1"][..] } else { &[""][..] };
    let each =
        paths.split_whitespace().flat_map(|path| nodes(path).iter().map(|node| path.replace("NODE", node)));
    each.map(answer).collect()
}

#[track_caller]
fn assert_absent(secrets: &[&str], places: &[(String, String)]) {
    for (place, text) in places {
        for secret in secrets {
            assert!(!text.contains(secret), "{place} has {secret}");
        }
    }
}

/// A stack takes one node and an operator deploys the other. Gives the stack's node.
fn deploy(site: &Site, operator: &str) -> String {
    let run =
        |arguments: &str| Ran::from(site.command(arguments).env("UNDERCROFT_TOKEN", operator)).succeeded();
    let template = super::template("secrets.yaml");
    run(&format!("stack create s {template} -P password={HIDDEN} -P plain={PLAIN}"));
    eventually("the stack has a node", || !site.servers("s").is_empty());
    let taken = site.servers("s").remove("server").unwrap();
    let other = if taken == "node0" { "node1" } else { "node0" };
    site.write("user-data", format!("# {USER_DATA}"));
    run(&format!("node deploy {other} --image overcloud-compute --user-data user-data --yes"));
    for node in ["node0", "node1"] {
        site.booted(node);
        eventually("it is active", || site.json(&format!("node show {node}"))["provision_state"] == "active");
    }
    assert!(site.drive_file(other, "openstack/latest/user_data").contains(USER_DATA));
    let url = format!("https://images.invalid/a?signature={SIGNED_URL}");
    let patch = json!([{"op": "add", "path": "/instance_info/image_source", "value": url}]);
    assert_eq!(site.api("PATCH", &format!("/v1/nodes/{other}"), patch).0, 200);
    taken
}

/// From the provisioning network, as a node would.
fn signal(site: &Site, url: &str, status: &str) -> String {
    let body = json!({"Status": status, "Reason": "x\nforged\u{1b}line", "UniqueId": "a", "Data": HIDDEN})
        .to_string();
    let mut curl =
        site.command("lab exec --dir lab -- curl -s -m 60 -o /dev/null -w %{http_code} -X PUT --data-binary");
    Ran::from(curl.arg(body).arg(url)).succeeded().stdout
}

#[test]
fn no_secret_reaches_the_log_the_database_or_an_answer() {
    let site = Site::lab_logging("debug", "--machines sim --nodes 2");
    let [operator, reader] =
        [("ci", "operator"), ("wall", "reader")].map(|(name, role)| site.new_token(name, role));
    let node = deploy(&site, &operator);
    let [key, url, random] = ["key", "url", "random"].map(|key| site.secret("s", key));
    assert_eq!(signal(&site, &format!("{url}0"), "SUCCESS"), "403");
    assert_eq!(signal(&site, &url, "FAILURE"), "200");
    eventually("the stack fails", || site.json("stack show s")["stack_status"] == "CREATE_FAILED");

    let listed: Value = serde_json::from_str(&site.read("lab/instackenv.json")).unwrap();
    let passwords = [0, 1].map(|at| listed["nodes"][at]["pm_password"].as_str().unwrap());
    let never = [passwords[0], passwords[1], &operator, &reader, &site.token];
    let in_stack = [HIDDEN, &key, url.rsplit('/').next().unwrap(), &random];
    let all = [&never[..], &in_stack, &[USER_DATA, PLAIN, SIGNED_URL]].concat();

    assert_absent(&all, &answers(&site, &reader, FOR_READERS));
    let files = ["lab/server.log", "lab/server/undercroft.db", "lab/server/undercroft.db-wal"];
    let files = files.map(|file| (file.to_owned(), site.read(file)));
    assert!(files.iter().all(|(_, text)| !text.is_empty()) && files[0].1.contains("DEBUG"));
    assert_absent(&all, &files);
    assert!(files[0].1.contains("x forged line") && !files[0].1.contains("\nforged"));

    // Outputs and metadata are the exception.
    let paths = format!("{} {FOR_ADMINS}", FOR_READERS.replace("HEAT/s ", "HEAT/s?resolve_outputs=false "));
    let seen = answers(&site, &site.token, &paths);
    assert!(seen.iter().filter(|(_, body)| body.contains(PLAIN)).count() >= 4);
    assert_absent(&[&never[..], &in_stack, &[USER_DATA]].concat(), &seen);
    assert_eq!(site.secret("s", "password"), HIDDEN);

    // What a node is given has its own secrets, and none of the site's.
    let drive = ["user_data", "meta_data.json", "network_data.json"];
    let drive =
        drive.map(|file| (file.to_owned(), site.drive_file(&node, &format!("openstack/latest/{file}"))));
    assert!(drive[0].1.contains(HIDDEN));
    assert_absent(&[&never[..], &[USER_DATA]].concat(), &drive);
}
