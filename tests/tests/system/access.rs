//! Tokens, roles, the audit trail, and what the server downloads.

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site};

const POWER: &str = "/v1/nodes/a/states/power";

fn run_as(site: &Site, token: &str, arguments: &str) -> Ran {
    Ran::from(site.command(arguments).env("UNDERCROFT_TOKEN", token))
}

#[test]
fn a_token_works_in_three_forms_until_it_is_revoked() {
    let mut site = Site::server();
    let token = site.new_token("ci", "operator");
    for (arguments, why) in [
        ("token create ci --role reader", "exists already"),
        ("token create admin --role reader", "choose another"),
        ("token create a:b --role reader", "not a valid token name"),
        ("token revoke admin", "remove admin-token"),
        ("token revoke absent", "no token named"),
        (&format!("token revoke {token}"), "give a name"),
        (&format!("token revoke {}", site.token), "give a name"),
    ] {
        site.run(arguments).failed_saying(&[why]);
    }
    site.restart();
    let whoami = |options: &[&str]| site.curl(&format!("{}/api/v1/whoami", site.url), options);
    let forms = [
        ["-H", &format!("Authorization: Bearer {token}")],
        ["-H", &format!("X-Auth-Token: {token}")],
        ["-u", &format!("ci:{token}")],
    ];
    for options in &forms {
        assert_eq!(whoami(options), (200, r#"{"name":"ci","role":"operator"}"#.into()));
    }
    assert_eq!(whoami(&["-u", &format!("admin:{token}")]).0, 401);
    assert_eq!(site.column("token list", "role"), ["operator"]);
    run_as(&site, &token, "token create more --role admin").failed_saying(&["needs the role admin"]);

    site.run("token revoke ci").succeeded();
    assert_eq!(forms.map(|options| whoami(&options).0), [401; 3]);
    assert!(!site.json("audit").to_string().contains(&token));
}

#[test]
fn the_trail_has_changes_and_refusals_but_neither_reads_nor_strangers() {
    let site = Site::server();
    let [operator, reader] =
        [("ci", "operator"), ("wall", "reader")].map(|(name, role)| site.new_token(name, role));
    site.api("POST", "/v1/nodes", json!({"name": "a", "driver": "fake-hardware"}));
    let power_on = |login: &str, mark: &str| {
        let body = r#"{"target": "power on"}"#;
        let options = ["-X", "PUT", "-u", login, "-H", mark, "-H", "X-OpenStack-Ironic-API-Version: latest"];
        site.curl(&format!("{}{POWER}", site.url), &[&options[..], &["--json", body]].concat()).0
    };
    let (ci, own) = (format!("ci:{operator}"), format!("Origin: {}", site.url));
    assert_eq!(power_on("ci:uct_wrong", &own), 401);
    assert_eq!(power_on(&format!("wall:{reader}"), &own), 403);
    assert_eq!(power_on(&ci, "Sec-Fetch-Site: cross-site"), 403);
    assert_eq!(power_on(&ci, "Origin: http://other.invalid"), 403);
    assert_ne!(run_as(&site, &reader, "node show a --json").json()["power_state"], "power on");
    assert_eq!(power_on(&ci, &own), 202);
    run_as(&site, &reader, "audit").failed_saying(&["the token wall has the role reader"]);

    let trail = site.json("audit");
    let line = |entry: &Value| json!(["token", "method", "path", "target", "status"].map(|key| &entry[key]));
    assert_eq!(
        Value::from_iter(trail.as_array().unwrap().iter().map(line)),
        json!([
            ["admin", "POST", "/api/v1/tokens", "ci as operator", 201],
            ["admin", "POST", "/api/v1/tokens", "wall as reader", 201],
            ["admin", "POST", "/v1/nodes", "a", 201],
            ["wall", "PUT", POWER, "power on", 403],
            ["ci", "PUT", POWER, "power on", 403],
            ["ci", "PUT", POWER, "power on", 403],
            ["ci", "PUT", POWER, "power on", 202],
            ["wall", "GET", "/api/v1/audit", null, 403],
        ])
    );
    assert_eq!(trail[0]["peer"], "127.0.0.1");
    assert_eq!(site.column("audit --token ci --limit 2", "status"), [403, 202]);

    site.api("PUT", POWER, json!({"target": "x\nforged\u{1b}[2J"}));
    assert_eq!(site.run("audit --limit 1").succeeded().stdout.lines().count(), 2);
}

#[test]
fn an_image_url_is_refused_unless_the_configuration_lists_it() {
    let mut site = Site::isolated_server();
    let driver_info = json!({"ipmi_address": "198.18.0.2"});
    site.api("POST", "/v1/nodes", json!({"name": "a", "driver": "ipmi", "driver_info": driver_info}));
    let is_refused = |site: &Site, image: &str, checksum: &str| {
        let info = json!({"image_source": image, "image_checksum": checksum});
        let patch = json!([{"op": "add", "path": "/instance_info", "value": info}]);
        assert_eq!(site.api("PATCH", "/v1/nodes/a", patch).0, 200);
        site.api("GET", "/v1/nodes/a/validate", Value::Null).1["deploy"].to_string().contains("image_urls")
    };
    let (image, sum) = ("http://198.18.0.1:81/pub/a.qcow2", "0".repeat(64));
    assert!(is_refused(&site, image, &sum));

    site.write(
        "config.toml",
        site.read("config.toml") + "[conductor]\nimage_urls = ['http://198.18.0.1:81/pub']",
    );
    site.restart();
    assert!(!is_refused(&site, image, &sum));
    assert!(is_refused(&site, image, "http://198.18.0.1:81/SHA256SUMS"));
    let (status, refusal) = site.api("PUT", "/v1/nodes/a/states/provision", json!({"target": "active"}));
    assert!(status == 400 && refusal.to_string().contains("image_urls"), "{refusal}");
}
