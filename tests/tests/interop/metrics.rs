//! `/metrics` against Prometheus's Python client.

use std::fs::{self, File};

use undercroft_tests::{Ran, Site, project};

#[test]
#[ignore = "run by cargo xtask interop"]
fn prometheus_reads_every_metric_and_the_manual_lists_it() {
    let site = Site::lab("--machines sim --nodes 1");
    site.run("node power node0 on").succeeded();
    let (status, text) = site.curl(&format!("{}/metrics", site.url), &["--oauth2-bearer", &site.token]);
    assert_eq!(status, 200);
    site.write("metrics", &text);

    let mut parser = site.program(super::peer("python"));
    parser
        .arg(project("tests/tests/interop/parse_metrics.py"))
        .stdin(File::open(site.path("metrics")).unwrap());
    let types = Ran::from(&mut parser).json();
    assert_eq!(types.as_object().unwrap().len(), text.matches("# TYPE ").count(), "{types}\n{text}");
    assert_eq!(types["undercroft_nodes"], "gauge");
    assert_eq!(types["undercroft_events"], "counter");
    assert_eq!(types["undercroft_operation_duration_seconds"], "histogram");
    let manual = fs::read_to_string(project("docs/monitoring.md")).unwrap();
    types.as_object().unwrap().keys().for_each(|name| assert!(manual.contains(name), "{name}"));
}
