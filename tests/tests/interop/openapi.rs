//! The OpenAPI document against a validator, and the server against the document.

use undercroft_tests::{Ran, Site, eventually, project};

#[test]
#[ignore = "run by cargo xtask interop"]
fn every_documented_operation_answers_as_the_document_says() {
    // Without a self-test, node0's deploy could end before its console is attached.
    let site = Site::lab(
        "--machines sim --nodes 3 --bmc ipmi --machine node0:post=3 --machine node1:bmc=redfish \
         --fault node2:login-refused",
    );
    site.run(&format!("stack create site -t {} --wait", project("tests/templates/computes.yaml")))
        .succeeded();
    site.run("node deploy node2 --image overcloud-compute --yes").failed_saying(&["refused the login"]);
    eventually("the deploy is on record", || site.run("node console node0 --log").stdout.contains("wrote "));
    site.run("lab image small small.img --machines sim").succeeded();

    let mut script = site.program(super::peer("python"));
    script.arg(project("tests/tests/interop/call_openapi.py")).arg(project("docs/openapi.yaml"));
    Ran::from(script.arg("small.img")).succeeded();
}
