//! The same requests to Ironic and to Undercroft, each from a new database.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use undercroft_tests::{Site, eventually};

use crate::http::Api;
use crate::ironic::{self, Ironic};
use crate::measure::Target::AtLeast;
use crate::measure::{Daemon, RUNS, children, judge, median, medians, megabytes, seconds, show};

const NODES: usize = 1000;
const DEPLOYED: usize = 100;
const OURS: &str = "http://127.0.0.1:16386";
/// Each figure's name, unit and scale, and how many times Ironic's it is to be.
const FIGURES: [(&str, &str, f64, f64); 6] = [
    ("start to first answer", "ms", 1e3, 20.0),
    ("idle memory", "MB", 1.0, 10.0),
    ("enrol 1,000 nodes with a port each", "s", 1.0, 50.0),
    ("list them in detail", "ms", 1e3, 50.0),
    ("read one", "ms", 1e3, 50.0),
    ("take 100 to active", "s", 1.0, 50.0),
];

pub(crate) fn run() {
    let figures: [f64; 12] = medians(RUNS, || {
        let (ironic, site) = (Ironic::install(), Site::stopped(""));
        let theirs = exercise(|| ironic.start(), || Some(Api::new(ironic::URL, "none")));
        let serve =
            format!("serve --config config.toml --data-dir data --listen {}", &OURS["http://".len()..]);
        let token = || Some(site.read("data/admin-token")).filter(|token| !token.is_empty());
        let ours =
            exercise(|| Daemon::start(&mut site.command(&serve)), || Some(Api::new(OURS, token()?.trim())));
        [theirs, ours].concat().try_into().unwrap()
    });
    for (index, (what, unit, scale, times)) in FIGURES.into_iter().enumerate() {
        let (theirs, ours) = (figures[index], figures[index + FIGURES.len()]);
        show(&format!("{what}: Ironic"), theirs * scale, unit);
        show(&format!("{what}: Undercroft"), ours * scale, unit);
        judge("  ratio", theirs / ours, "times", AtLeast(times));
    }
}

fn exercise(start: impl FnOnce() -> Daemon, client: impl Fn() -> Option<Api>) -> [f64; 6] {
    let (mut server, mut api) = (None, None);
    let started = seconds(|| {
        let daemon = server.insert(start());
        let answers = |api: &Api| matches!(api.send("GET", "/v1/nodes", &Value::Null), Ok((200, _)));
        while api.is_none() {
            sleep(Duration::from_millis(2));
            (api, _) = (client().filter(answers), daemon.pid());
        }
    });
    let (mut server, api) = (server.unwrap(), api.unwrap());
    eventually("it has a driver", || api.json("GET", "/v1/drivers", &Value::Null)["drivers"] != json!([]));
    sleep(Duration::from_secs(3));
    let idle = memory(server.pid());

    let enrolled = seconds(|| (0..NODES).for_each(|index| enrol(&api, index)));
    assert_eq!(api.json("GET", "/v1/nodes/detail", &Value::Null)["nodes"].as_array().unwrap().len(), NODES);
    let listed = median((0..5).map(|_| seconds(|| api.get("/v1/nodes/detail"))).collect());
    let read = median((0..NODES).map(|index| seconds(|| api.get(&format!("/v1/nodes/n{index}")))).collect());
    [started, idle, enrolled, listed, read, seconds(|| deploy(&api))]
}

/// With its children's. Pages that they share count once.
fn memory(pid: u32) -> f64 {
    megabytes(pid, "smaps_rollup", "Pss:") + children(pid).into_iter().map(memory).sum::<f64>()
}

fn enrol(api: &Api, index: usize) {
    let properties = json!({"cpus": 8, "memory_mb": 65536, "local_gb": 500, "cpu_arch": "x86_64"});
    let node = json!({"name": format!("n{index}"), "driver": "fake-hardware", "properties": properties});
    let id = api.json("POST", "/v1/nodes", &node)["uuid"].take();
    let address = format!("02:00:00:00:{:02x}:{:02x}", index / 256, index % 256);
    api.call("POST", "/v1/ports", &json!({"node_uuid": id, "address": address}));
}

/// Asks all for each step before it waits for any, so that Ironic's conductor can work on many at once.
fn deploy(api: &Api) {
    let states = Vec::from_iter((0..DEPLOYED).map(|index| format!("/v1/nodes/n{index}/states")));
    for (verb, state) in [("manage", "manageable"), ("provide", "available"), ("active", "active")] {
        for node in &states {
            api.call("PUT", &format!("{node}/provision"), &json!({"target": verb}));
        }
        for node in &states {
            eventually(state, || api.json("GET", node, &Value::Null)["provision_state"] == state);
        }
    }
}
