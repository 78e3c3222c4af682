//! Backups, restores, new keys and the collection of images.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, eventually};

use crate::{create_computes, postgres, template};

pub(crate) const LAB: &str = "--config lab/server.toml --data-dir lab/server";
pub(crate) const HERE: &str = "--config config.toml --data-dir data";
/// The lab's BMCs are not this server's to call.
pub(crate) const OFFLINE: &str = "[conductor]\npower_sync_interval = 0\n";

/// What a site with the stack `s` shows of itself, by command. It leaves out what a restore or another
/// machine changes.
pub(crate) fn shown(site: &Site) -> Value {
    let commands = [
        "node list",
        "image list",
        "network list",
        "flavor list",
        "token list",
        "audit",
        "stack show s",
        "stack resources s",
        "stack events s",
        "stack metadata s NovaCompute0",
    ];
    let mut shown = Value::from_iter(commands.map(|command| (command, site.json(command))));
    forget(
        &mut shown,
        &["maintenance", "maintenance_reason", "updated_at", "links", "activity", "conductor"],
    );
    shown
}

fn forget(value: &mut Value, keys: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| forget(item, keys)),
        Value::Object(fields) => {
            // Links name the server's port.
            let is_link = |value: &Value| value.get(0).is_some_and(|first| first.get("href").is_some());
            fields.retain(|key, value| !keys.contains(&key.as_str()) && !is_link(value));
            fields.values_mut().for_each(|field| forget(field, keys));
        }
        _ => {}
    }
}

/// Each file's content, by its path within `dir`.
pub(crate) fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            found.extend(contents(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            found.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    found
}

/// A running server with this backup's site, and what the restore said.
pub(crate) fn restored(backup: &Path, config: &str) -> (Site, Value) {
    let mut site = Site::stopped(config);
    let said = site.json(&format!("restore {} {HERE}", backup.display()));
    assert!(site.path("data/images/owner").exists());
    site.restart();
    (site, said)
}

#[test]
fn a_running_site_moves_to_postgresql_gets_a_new_key_and_moves_back() {
    let lab = Site::lab("--machines sim --nodes 2");
    lab.add_image("pinned", "");
    create_computes(&lab, 1, "-P Image=pinned");
    let chunks = |site: &Site, dir: &str| contents(&site.path(&format!("{dir}/images/chunks")));
    let in_use = chunks(&lab, "lab/server");
    lab.add_image("unused", "");
    for image in ["pinned", "unused"] {
        lab.run(&format!("image delete {image}")).succeeded();
    }
    let reader = lab.new_token("wall", "reader");
    let before = shown(&lab);
    assert!(before["stack metadata s NovaCompute0"].to_string().contains("secret_access_key"));

    assert_eq!(lab.json(&format!("backup site.backup {LAB}"))["damaged_images"], json!([]));
    assert_eq!(fs::metadata(lab.path("site.backup")).unwrap().permissions().mode() & 0o777, 0o600);
    let listed = Ran::from(lab.program("tar").args(["-tf", "site.backup"])).succeeded();
    assert!(listed.stdout.starts_with("undercroft-backup.json\nsite-key\n"), "{}", listed.stdout);
    assert!(chunks(&lab, "lab/server") != in_use);
    lab.run(&format!("collect {LAB}")).succeeded();
    assert!(chunks(&lab, "lab/server") == in_use, "the stack still needs the image that has no name");

    let database = postgres::Server::start();
    let config = format!("database = '{}'\n{OFFLINE}", database.url());
    let (mut grown, said) = restored(&lab.path("site.backup"), &config);
    assert_eq!(said["held"]["nodes"], 2);
    assert_eq!((shown(&grown), &grown.token), (before.clone(), &lab.token));
    assert!(chunks(&grown, "data") == in_use);
    let again =
        format!("restore {} --config config.toml --data-dir other", lab.path("site.backup").display());
    grown.run(&again).failed_saying(&["database is not empty"]);
    assert!(!grown.path("other").exists());

    grown.run(&format!("rotate-key {HERE}")).failed_saying(&["stop the server first"]);
    grown.stop();
    grown.run(&format!("rotate-key {HERE}")).succeeded();
    assert_eq!(grown.read("data/site-key").lines().count(), 1);
    assert_ne!(grown.read("data/site-key"), lab.read("lab/server/site-key"));
    grown.restart();
    assert_eq!(shown(&grown), before);
    Ran::from(grown.command("node list").env("UNDERCROFT_TOKEN", reader)).succeeded();

    grown.run(&format!("backup site.backup {HERE}")).succeeded();
    let (back, said) = restored(&grown.path("site.backup"), OFFLINE);
    assert_eq!(said["held"]["in_maintenance_before"], json!(["node0", "node1"]));
    assert_eq!(shown(&back), before);
}

#[test]
fn a_restored_site_takes_up_no_work_and_erases_nothing() {
    let lab = Site::lab("--machines sim --nodes 2");
    lab.run("lab fault node0 no-netboot --dir lab").succeeded();
    lab.run(&format!("stack create s {}", template("computes.yaml"))).succeeded();
    let state = |site: &Site| site.json("node show node0")["provision_state"].clone();
    eventually("node0 is being deployed", || state(&lab) == "wait call-back");
    lab.run(&format!("backup site.backup {LAB}")).succeeded();

    let (site, said) = restored(&lab.path("site.backup"), OFFLINE);
    assert_eq!(
        [&said["held"]["stopped_nodes"], &said["held"]["stopped_stacks"]],
        [&json!(["node0"]), &json!(["s"])]
    );
    site.run("stack wait s").failed_saying(&["CREATE_FAILED", "restored from a backup"]);
    assert_eq!(state(&site), "deploy failed");
    assert!(site.run("node why node0").stdout.contains("restored from a backup"));
    site.run("node deploy node1 --image overcloud-compute --yes").failed_saying(&["maintenance"]);

    site.run("stack delete s --yes --wait").succeeded();
    assert_eq!(site.column("node list", "provision_state"), ["deploy failed", "available"]);
    assert_eq!(site.column("node list", "maintenance"), [true, true]);
    site.run("node set --all --maintenance false").succeeded();
    assert_eq!(site.column("node list", "maintenance"), [false, false]);
}

#[test]
fn a_mistake_overwrites_nothing() {
    let mut site = Site::server();
    site.run("backup b --data-dir nowhere").failed_saying(&["no site was found"]);
    site.run(&format!("backup data/site-key {HERE}")).failed_saying(&["not a backup"]);
    for _ in 0..2 {
        site.run(&format!("backup b {HERE}")).succeeded();
    }
    let (good, other) = (fs::read(site.path("b")).unwrap(), Site::server());
    other.run(&format!("backup {} {HERE}", site.path("b").display())).failed_saying(&["another site"]);
    site.add_image("rotten", "");
    let chunk = fs::read_dir(site.path("data/images/chunks")).unwrap().next().unwrap().unwrap();
    fs::write(chunk.path(), "rot").unwrap();
    site.run(&format!("backup b {HERE}")).failed_saying(&["was kept", "rotten"]);
    assert_eq!(site.json(&format!("backup c {HERE}"))["damaged_images"], json!(["rotten"]));
    assert!(fs::read(site.path("b")).unwrap() == good);
    site.stop();
    let before = contents(&site.path("data"));
    site.run(&format!("restore b {HERE}")).failed_saying(&["is not empty"]);
    assert!(contents(&site.path("data")) == before);

    let whole = fs::read(site.path("b")).unwrap();
    site.write("cut", &whole[..whole.len() - 1000]);
    site.run("restore cut --data-dir new").failed_saying(&["truncated or altered"]);
    site.run("restore config.toml --data-dir new").failed_saying(&["not a backup"]);
    site.write("down.toml", "database = 'postgres://nobody@localhost/none?host=/nonexistent'");
    site.run("restore b --config down.toml --data-dir new").failed_saying(&["database"]);
    assert!(!site.path("new").exists() && !site.path("nowhere").exists());
}

#[test]
fn the_server_collects_images_and_starts_on_no_database_but_their_own() {
    let mut site = Site::server();
    site.add_image("gone", "");
    site.run("image delete gone").succeeded();
    let count = |site: &Site| fs::read_dir(site.path("data/images/chunks")).unwrap().count();

    site.stop();
    fs::create_dir(site.path("aside")).unwrap();
    Ran::from(site.program("sh").args(["-c", "mv data/undercroft.db* aside"])).succeeded();
    let serve = format!("serve {HERE} --listen 127.0.0.1:0");
    site.run(&serve).failed_saying(&["holds a site but no undercroft.db"]);
    assert!(site.run(&format!("doctor {HERE}")).stdout.contains("holds a site but no undercroft.db"));
    let database = postgres::Server::start();
    site.write("config.toml", format!("database = '{}'", database.url()));
    site.run(&serve).failed_saying(&["another database"]);
    site.run(&format!("collect {HERE}")).failed_saying(&["another database"]);
    assert_ne!(count(&site), 0);

    site.write("config.toml", "");
    Ran::from(site.program("sh").args(["-c", "mv aside/* data"])).succeeded();
    site.restart();
    eventually("the chunks are gone", || count(&site) == 0);
}
