//! Our reader and writer against PyYAML.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn pyyaml(text: &str) -> Value {
    let peers = PathBuf::from(std::env::var_os("UNDERCROFT_PEERS").expect("UNDERCROFT_PEERS is set"));
    let mut python = Command::new(peers.join("bin/python"))
        .args(["-c", "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin.buffer), sys.stdout)"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the virtualenv has a Python");
    python.stdin.take().expect("a pipe").write_all(text.as_bytes()).expect("Python reads its input");
    let output = python.wait_with_output().expect("Python ends");
    assert!(output.status.success(), "PyYAML is missing or refused the text");
    serde_json::from_slice(&output.stdout).expect("Python prints JSON")
}

/// Every string of one to `longest` characters from `alphabet`.
fn words(alphabet: &str, longest: usize) -> Vec<String> {
    let longer = |words: &Vec<String>| {
        Some(words.iter().flat_map(|word| alphabet.chars().map(move |c| format!("{word}{c}"))).collect())
    };
    std::iter::successors(Some(vec![String::new()]), longer).skip(1).take(longest).flatten().collect()
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn scalars_that_resemble_numbers_resolve_as_in_pyyaml() {
    let mut scalars = words("018_.:-+ex", 4);
    // These are not scalars, or make PyYAML crash.
    scalars.retain(|word| {
        !word.ends_with(':') && word != "-" && !["0x_", "0x__"].iter().any(|bad| word.ends_with(bad))
    });
    scalars.extend(
        ["1.5e+3", "-1_0.5E-2", "1.e+1_", "1:2:3.5", "0:59.5", "1:1.0e+1", "-0b1_0"].map(String::from),
    );
    let text: String = scalars.iter().map(|word| format!("- {word}\n")).collect();
    let (ours, theirs) = (undercroft_yaml::parse(&text).unwrap().to_json(), pyyaml(&text));
    for (index, word) in scalars.iter().enumerate() {
        assert_eq!(ours[index], theirs[index], "{word}");
    }
}

#[test]
#[ignore = "run by cargo xtask interop"]
fn pyyaml_reads_what_we_write() {
    let mut strings = words("n1 :#-'\"\\\n\u{85}\u{2028}é=<", 3);
    strings.extend(["2020-02-02", "null", "No", "\u{7f}\u{feff}😀", &"k".repeat(2000)].map(String::from));
    let keyed: Value = strings.iter().map(|text| (text.as_str(), json!([text]))).collect();
    let value = json!([keyed, 1e100, 1e-7, 3.0, [[], {}, [null, {"a": [true]}]]]);
    assert_eq!(pyyaml(&undercroft_yaml::to_yaml(&value)), value);
}
