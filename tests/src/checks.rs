//! Checks an overcloud from the machines' side.

use std::path::Path;

use serde_json::Value;

/// `stack` is what `stack create --json` printed, and `lab` the lab's directory. `pointer` is where a compute
/// node's metadata holds the controller's address.
pub fn check_overcloud(stack: &Value, lab: &Path, computes: usize, pointer: &str) {
    assert_eq!(stack["stack_status"], "CREATE_COMPLETE");
    let read =
        |file: std::fs::DirEntry| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
    let consoles: Vec<String> =
        std::fs::read_dir(lab.join("consoles")).unwrap().flatten().map(read).collect();
    let booted = |image| consoles.iter().filter(move |console| said(console, "booted ") == Some(image));

    let controllers: Vec<_> = booted("overcloud-control from disk").collect();
    assert_eq!(controllers.len(), 1, "{consoles:#?}");
    let (name, controller) = host(controllers[0]);
    assert!(name.contains("-notcompute0-"), "{name}");
    let keystone =
        stack["outputs"].as_array().unwrap().iter().find(|output| output["output_key"] == "KeystoneURL");
    assert!(
        keystone.unwrap()["output_value"]
            .as_str()
            .unwrap()
            .starts_with(&format!("http://{controller}:5000/"))
    );

    let mut addresses = std::collections::BTreeSet::from([controller]);
    for console in booted("overcloud-compute from disk") {
        let (name, address) = host(console);
        assert!(name.contains("-novacompute"), "{name}");
        let metadata: Value = serde_json::from_str(said(console, "metadata ").unwrap()).unwrap();
        assert_eq!(metadata.pointer(pointer).unwrap(), controller);
        addresses.insert(address);
    }
    assert_eq!(addresses.len(), computes + 1, "{consoles:#?}");
}

/// The rest of the last line in which the demo image said `opening`.
pub fn said<'a>(console: &'a str, opening: &str) -> Option<&'a str> {
    console
        .lines()
        .rev()
        .find_map(|line| line.split_once("undercroft-demo: ")?.1.strip_prefix(opening))
        .map(str::trim)
}

/// The host name and the address that the demo image took.
pub fn host(console: &str) -> (&str, &str) {
    let (name, address) = said(console, "hostname ").unwrap().split_once(" address ").unwrap();
    (name, address.split_once('/').unwrap().0)
}
