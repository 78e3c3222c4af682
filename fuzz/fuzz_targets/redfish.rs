//! Every operation of the Redfish client, against a BMC whose answers are the input.
#![no_main]

use std::time::Duration;

use serde_json::{Value, json};
use undercroft_bmc::{Bmc, BootRequest, Fence, Options};
use undercroft_model::{BmcAccess, BootDevice, BootMode, PowerState};

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    undercroft_bmc::fuzzing::script_redfish(&String::from_utf8_lossy(script));
    // Its waits take no time, and without an IO driver it can use no socket.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(operate());
});

async fn operate() {
    let access = BmcAccess::new("redfish+http://127.0.0.1:9".parse().expect("a URL"), "admin", "secret");
    let limit = Duration::from_millis(600);
    let options = Options { timeout: limit, power_timeout: limit, ..Options::default() };
    // The script answers before the fence, which stops anything else.
    let mut bmc = Bmc::fenced(access, options, Fence::new(|| false));
    let boot = BootRequest { device: BootDevice::Cdrom, mode: Some(BootMode::Uefi), persistent: true };
    let outcomes = [
        bmc.check().await.map(|report| json!(report)),
        bmc.facts().await.map(|facts| json!(facts)),
        bmc.sensors().await.map(|sensors| json!(sensors)),
        bmc.events(2).await.map(|events| json!(events)),
        bmc.insert_media("http://server/a.iso").await.map(|()| Value::Null),
        bmc.set_boot(boot).await.map(|warnings| json!(warnings)),
        bmc.ensure_power(PowerState::On).await.map(|()| Value::Null),
        bmc.eject_media().await.map(|()| Value::Null),
    ];
    bmc.close().await;
    for outcome in outcomes {
        assert_printable(&outcome.unwrap_or_else(|error| error.to_string().into()));
    }
}

/// Terminals show these.
fn assert_printable(value: &Value) {
    match value {
        Value::String(text) => assert!(!text.contains(char::is_control), "{text:?}"),
        Value::Array(items) => items.iter().for_each(assert_printable),
        Value::Object(entries) => entries.values().for_each(assert_printable),
        _ => {}
    }
}
