//! Setting a server up, checking it and watching it.

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site};

/// The findings of `doctor` that are not in order, as `STATUS CHECK: MESSAGE`.
fn complaints(ran: &Ran) -> Vec<String> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.code, Some(if report["ok"] == true { 0 } else { 1 }));
    let line = |finding: &Value| {
        assert!(finding["remedy"].is_string(), "{finding}");
        let [status, check, message] =
            ["status", "check", "message"].map(|key| finding[key].as_str().unwrap());
        format!("{status} {check}: {message}")
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["status"] != "ok")
        .map(line)
        .collect()
}

fn failures(site: &Site, options: &str) -> Vec<String> {
    let mut found = complaints(&site.run(&format!("doctor --json {options}")));
    found.retain(|line| line.starts_with("failure"));
    found
}

#[test]
fn init_writes_what_doctor_passes_and_overwrites_nothing() {
    let site = Site::isolated_server();
    let init = "init --interface ctlplane --config new.toml --data-dir new --no-boot-files";
    assert_eq!(site.json(init)["pool"], json!({"start": "198.18.0.10", "end": "198.18.0.250"}));
    site.run(init).succeeded();
    site.run(&format!("{init} --dns 198.18.0.2")).failed_saying(&["new.toml exists", "--force"]);
    let first = site.read("new.toml");
    site.run(&format!("{init} --dns 198.18.0.2 --force")).succeeded();
    site.run(&format!("{init} --dns 198.18.0.3 --force")).succeeded();
    assert_eq!(site.read("new.toml.old"), first);
    site.run(&format!("{} --force", init.replace("dir new", "dir other"))).failed_saying(&["--data-dir"]);

    // The site's own server has the provisioning ports.
    let held = failures(&site, "--config new.toml");
    assert_eq!(held.iter().filter(|line| line.contains("is held by undercroft")).count(), 4, "{held:#?}");
    let own = "--config new.toml --data-dir data";
    let lacking = failures(&site, own);
    assert!(matches!(&lacking[..], [line] if line.contains("lacks undionly.kpxe")), "{lacking:#?}");
    std::fs::create_dir(site.path("data/boot")).unwrap();
    for file in ["vmlinuz", "initramfs", "undionly.kpxe", "snponly.efi"] {
        site.write(&format!("data/boot/{file}"), "stand-in");
    }
    assert_eq!(failures(&site, own), [""; 0]);

    site.write("data/site-key", "another");
    assert_eq!(failures(&site, own), ["failure database: the site key does not open this database"]);
    site.write("new.toml", "listen = 1");
    assert!(failures(&site, own)[0].starts_with("failure configuration"));
}

#[test]
fn health_is_open_and_metrics_follow_a_deploy() {
    let site = Site::lab("--machines sim --nodes 2");
    let get = |path: &str, options: &[&str]| site.curl(&format!("{}{path}", site.url), options);
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(|path| get(path, &[]).0), [200, 200, 401]);
    super::create_computes(&site, 1, "");
    assert_eq!(site.api("GET", "/api/v1/nodes/node0/hardware", Value::Null).0, 200);

    let (_, metrics) = get("/metrics", &["--oauth2-bearer", &site.token]);
    for line in [
        r#"undercroft_nodes{maintenance="false",power="on",state="active"} 1"#,
        r#"undercroft_nodes{maintenance="false",power="off",state="available"} 1"#,
        r#"undercroft_stacks{status="CREATE_COMPLETE"} 1"#,
        r#"duration_seconds_count{operation="deploy",outcome="success",subject="node"} 1"#,
        r#"duration_seconds_count{operation="create",outcome="success",subject="stack"} 1"#,
        r#"undercroft_events_total{kind="tftp",severity="info"}"#,
        r#"undercroft_api_requests_total{method="GET",route="/metrics",status="401"} 1"#,
        r#"route="/api/v1/nodes/{node}/hardware",status="200"}"#,
        "undercroft_events_dropped_total 0",
        "undercroft_database_up 1",
        "undercroft_netboot_ready 1",
    ] {
        assert!(metrics.contains(line), "{line} is not in:\n{metrics}");
    }
}

#[test]
fn the_log_can_be_json_to_its_last_line() {
    let mut site = Site::server();
    site.write("config.toml", "log_format = 'json'");
    site.restart();
    assert_eq!(site.curl(&format!("{}/readyz", site.url), &[]).0, 200);
    let log = site.read("log");
    // The first start wrote text, and the last line may be half written.
    let lines = log
        .split_inclusive('\n')
        .skip_while(|line| !line.starts_with('{'))
        .filter(|line| line.ends_with('\n'));
    let lines = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let warning = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert!(
        warning["message"].as_str().unwrap().contains("cannot deploy") && warning["timestamp"].is_string()
    );

    let refused = site.run("serve --log-format json --config absent.toml").failed_saying(&["absent.toml"]);
    assert_eq!(serde_json::from_str::<Value>(&refused.stderr).unwrap()["level"], "ERROR");
}
