//! Recorded Redfish trees, served read-only from loopback.

use std::path::PathBuf;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use serde_json::{Map, Value};
use tokio::net::TcpListener;
use undercroft_bmc::Options;

use crate::{client, directory};

async fn recorded(State(tree): State<PathBuf>, uri: Uri) -> Result<Vec<u8>, StatusCode> {
    std::fs::read(tree.join(uri.path().trim_matches('/')).join("index.json"))
        .map_err(|_| StatusCode::NOT_FOUND)
}

#[tokio::test]
#[ignore = "run by cargo xtask interop"]
async fn every_vendor_tree_is_read() {
    let corpus = directory("UNDERCROFT_CORPUS").join("redfish");
    let facts: Map<String, Value> =
        serde_json::from_slice(&std::fs::read(corpus.join("facts.json")).unwrap()).unwrap();
    assert!(!facts.is_empty());
    for (vendor, facts) in facts {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redfish+http://{}", listener.local_addr().unwrap());
        let router = Router::new().route("/{*path}", get(recorded)).with_state(corpus.join(&vendor));
        tokio::spawn(axum::serve(listener, router).into_future());

        let mut bmc = client(&url, "admin", "password", Options::default());
        let found = bmc.check().await.unwrap_or_else(|error| panic!("{vendor}: {error}")).systems;
        let expected = facts["systems"].as_array().unwrap();
        assert_eq!(found.len(), expected.len(), "{vendor}");
        for (found, expected) in found.iter().zip(expected) {
            assert_eq!(found.id, expected["id"].as_str().unwrap(), "{vendor}");
            let power = expected["power_state"].as_str().map(str::to_lowercase);
            assert_eq!(found.power_state.map(|state| state.to_string()), power, "{vendor}");
            let mut named = client(&format!("{url}{}", found.id), "admin", "password", Options::default());
            assert_eq!(named.identity().await.unwrap(), found.identity, "{vendor}");
        }
        let hosts = expected.iter().filter(|system| system["reset_target"].is_string()).count();
        assert_eq!(bmc.power_state().await.is_ok(), hosts == 1, "{vendor}");
    }
}
