//! A site of each released format opens whole, and one of a newer format is refused. docs/backup.md says how
//! to save one in `tests/formats`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use undercroft_tests::{Ran, Site, project};

use crate::backup::{HERE, LAB, OFFLINE, contents, restored, shown};

/// What a data directory may hold. Anything else must join the backup, or be shown not to be needed.
const BACKED_UP: [&str; 5] = ["site-key", "admin-token", "undercroft.db", "images", "format"];
const MADE_AGAIN: [&str; 6] = ["boot", "ca.pem", "lock", "server-id", "uploads", "url"];

/// So that a saved site shows the same at any age.
const TIMELESS: &str = "[retention]\nstack_event_days = 0\naudit_days = 0\n";

/// Saves a lab's site in a folder of `parent` that is named for its format, and returns the format.
fn save(parent: &Path) -> u64 {
    let mut lab = Site::lab("--machines sim --nodes 2");
    lab.write("computes.yaml", include_str!("../../templates/computes.yaml"));
    lab.run("stack create s -t computes.yaml --wait").succeeded();
    let format = lab.json(&format!("backup site.backup {LAB}"))["format"].as_u64().unwrap();
    lab.write("shown.json", format!("{:#}\n", shown(&lab)));
    lab.stop();
    for entry in fs::read_dir(lab.path("lab/server")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let name = name.trim_end_matches("-wal").trim_end_matches("-shm");
        assert!(BACKED_UP.contains(&name) || MADE_AGAIN.contains(&name), "a backup leaves out {name}");
    }
    let folder = parent.join(format.to_string());
    fs::create_dir_all(parent).unwrap();
    fs::create_dir(&folder).expect("a saved format is never replaced");
    let script = r#"cd lab; rm -r server/boot server/url server/lock; mv server "$0/data"; mv ../site.backup ../shown.json "$0""#;
    Ran::from(lab.program("sh").args(["-ec", script]).arg(folder)).succeeded();
    format
}

/// A later release may show more, but all that was shown must still be.
#[track_caller]
fn assert_covers(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_covers(&now[key], then, &format!("{path}/{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_covers(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

fn assert_opens_whole(saved: &Path) {
    let then: Value = serde_json::from_slice(&fs::read(saved.join("shown.json")).unwrap()).unwrap();
    let (label, config) = (saved.display().to_string(), [OFFLINE, TIMELESS].concat());
    let mut site = Site::stopped(&config);
    Ran::from(site.program("cp").arg("-r").arg(saved.join("data")).arg("data")).succeeded();
    // Between them, these two read every chunk and every sealed value.
    assert_eq!(site.json(&format!("backup b {HERE}"))["damaged_images"], json!([]), "{label}");
    site.run(&format!("rotate-key {HERE}")).succeeded();
    site.restart();
    assert_covers(&shown(&site), &then, &label);
    assert_covers(&shown(&restored(&saved.join("site.backup"), &config).0), &then, &label);
}

#[test]
fn every_saved_format_opens_whole() {
    let (scratch, released) = (tempfile::tempdir().unwrap(), PathBuf::from(project("tests/formats")));
    let fresh = if std::env::var_os("UNDERCROFT_SAVE_FORMAT").is_some() { &released } else { scratch.path() };
    let current = save(fresh);
    assert_opens_whole(&fresh.join(current.to_string()));
    for format in 1..=current {
        let saved = released.join(format.to_string());
        assert!(saved.exists() || format == current, "format {format} was left behind without being saved");
        if saved.exists() {
            assert_opens_whole(&saved);
        }
    }
}

#[test]
fn a_newer_data_directory_is_refused_untouched() {
    let mut site = Site::server();
    site.stop();
    let format: u32 = site.read("data/format").trim().parse().unwrap();
    site.write("data/format", (format + 1).to_string());
    let before = contents(&site.path("data"));
    for command in ["serve --listen 127.0.0.1:0", "backup b", "rotate-key", "collect"] {
        site.run(&format!("{command} {HERE}")).failed_saying(&["use a newer release"]);
    }
    assert!(contents(&site.path("data")) == before);
}
