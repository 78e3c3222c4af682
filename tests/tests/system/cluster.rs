//! Several servers run one site, and carry on when one of them dies or freezes.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use undercroft_tests::{Cluster, Ran, eventually};

use crate::template;

const DEFAULT: &str = "['']";
const QUICK_SYNC: &str = "conductor.power_sync_interval = 1";

/// A download of any chunk hangs from now on. Returns what mends that.
fn stall_chunks(cluster: &Cluster) -> impl FnOnce() + use<> {
    let [chunks, aside, stalled] = ["images/chunks", "chunks", "stalled"].map(|dir| cluster.site.path(dir));
    fs::rename(&chunks, &aside).unwrap();
    fs::create_dir(&chunks).unwrap();
    let pipes = fs::read_dir(&aside).unwrap().map(|chunk| chunks.join(chunk.unwrap().file_name()));
    Ran::from(cluster.site.program("mkfifo").args(pipes)).succeeded();
    move || fs::rename(&chunks, stalled).and_then(|()| fs::rename(aside, &chunks)).unwrap()
}

#[test]
fn a_deploy_outlives_the_server_that_was_doing_it() {
    let cluster = Cluster::start("--nodes 5", QUICK_SYNC, &[DEFAULT; 3]);
    let (site, nodes) = (&cluster.site, ["node0", "node1", "node2", "node3"]);
    cluster.run(1, "node import lab/instackenv.json --provide --yes").succeeded();
    cluster.run(1, "node power --all off --yes").succeeded();
    site.run("lab image overcloud-compute disk.img --machines sim").succeeded();
    cluster.run(2, "image import overcloud-compute disk.img").succeeded();

    site.run("lab fault node4 login-refused --dir lab").succeeded();
    eventually("the power sync notices", || cluster.json(1, "node show node4")["power_state"].is_null());

    let victim = cluster.conductor(0, "node0");
    let [heir, bystander] = [1, 2].map(|step| (victim + step) % 3);
    cluster.float_to(victim);
    let (mend, before) = (stall_chunks(&cluster), site.switchings());
    cluster
        .run(victim, &format!("stack create s {} --scale NovaCompute=4", template("computes.yaml")))
        .succeeded();
    eventually("a server that hears no agent knows that all are at work", || {
        let fleet = cluster.get(bystander, "/api/v1/fleet");
        let at_work = |stage: &str| ["running the agent", "writing the image"].contains(&stage);
        let stages = fleet["nodes"].as_array().unwrap().iter().filter_map(|node| node["stage"].as_str());
        stages.filter(|stage| at_work(stage)).count() == nodes.len()
    });
    assert_eq!(cluster.json(heir, "node show node0")["reservation"], *cluster.hosts[victim].name);

    cluster.signal(victim, Signal::KILL);
    mend();
    cluster.float_to(heir);
    let status = || cluster.json(bystander, "stack show s")["stack_status"].take();
    eventually("the stack is no longer in progress", || status() != "CREATE_IN_PROGRESS");
    assert_eq!(status(), "CREATE_COMPLETE");
    assert!(!cluster.is_alive(heir, victim));
    for node in nodes {
        assert_eq!(site.metadata(node)["address"], site.host(node).1);
        assert_eq!(
            site.switchings()[node] - before[node],
            3,
            "{node} boots the agent once, and then its disk"
        );
    }

    cluster.float_to(bystander);
    cluster.run(heir, "stack delete s --yes --wait").succeeded();
    assert!(nodes.iter().all(|node| site.is_blank(node)));
    // By its own server, and again if that was the one that died.
    let timeline = cluster.run(heir, "node timeline node4").succeeded().stdout;
    assert!(timeline.matches("power is unknown").count() <= 2, "every server syncs it: {timeline}");
}

#[test]
fn a_server_that_was_paused_sends_no_stale_power_command() {
    let cluster = Cluster::start("--nodes 2", QUICK_SYNC, &[DEFAULT; 2]);
    let nodes = ["node0", "node1"];
    cluster.run(0, "node import lab/instackenv.json").succeeded();
    cluster.run(0, "node manage --all").succeeded();
    let drivers = nodes.map(|node| cluster.json(0, &format!("node show {node}"))["driver"].take());
    assert_eq!(drivers, ["ipmi", "redfish"]);
    let (victim, heir) = (0, 1);

    // Alone for a moment, it takes both orders, and keeps asking BMCs that do not answer.
    cluster.run(heir, "node power --all on --yes").succeeded();
    cluster.signal(heir, Signal::TERM);
    eventually("it is alone", || !cluster.is_alive(victim, heir));
    let set_faults = |cluster: &Cluster, clear: &str| {
        for node in nodes {
            cluster.site.run(&format!("lab fault {node} dead-bmc --dir lab {clear}")).succeeded();
        }
    };
    set_faults(&cluster, "");
    for node in nodes {
        cluster.put(victim, &format!("/v1/nodes/{node}/states/power"), json!({"target": "power off"}));
        eventually("it has begun", || {
            cluster.run(victim, &format!("node timeline {node}")).stdout.contains("powering off")
        });
    }
    cluster.signal(victim, Signal::STOP);
    set_faults(&cluster, "--clear");
    cluster.start_server(heir);

    let power = |node: &&str| cluster.json(heir, &format!("node show {node}"))["power_state"].take();
    eventually("the orders are carried out", || nodes.iter().all(|node| power(node) == "power off"));
    cluster.run(heir, "node power --all on --yes").succeeded();
    let before = cluster.site.switchings();
    cluster.signal(victim, Signal::CONT);
    eventually("it has a new lease", || {
        assert_eq!(cluster.site.switchings(), before);
        cluster.is_alive(heir, victim)
    });
    // These wait for whatever it still had to say to each BMC.
    for node in nodes {
        eventually("it talks to the BMC again", || {
            cluster.run(victim, &format!("node sensors {node}")).code == Some(0)
        });
        assert_eq!(cluster.json(victim, &format!("node show {node}"))["last_error"], json!(null));
    }
    assert_eq!(cluster.site.switchings(), before);
}

#[test]
fn a_node_is_left_to_the_servers_of_its_group() {
    let mut cluster = Cluster::start("--nodes 2", QUICK_SYNC, &[DEFAULT, "['east']"]);
    cluster.run(0, "node import lab/instackenv.json").succeeded();
    cluster.run(0, "node set node0 --conductor-group west").succeeded();
    cluster.run(1, "node manage node0").failed_saying(&["group west, which has no live server"]);
    cluster.run(0, "node set node0 --conductor-group e/ast").failed_saying(&["not a valid conductor_group"]);
    assert_eq!(cluster.json(0, "node set node0 --conductor-group East")["conductor_group"], "east");
    cluster.run(0, "node manage --all").succeeded();
    for (filter, node) in [("conductor_group=east", "node0"), ("conductor=uc0", "node1")] {
        let listed = cluster.get(1, &format!("/v1/nodes?fields=name&{filter}"))["nodes"].take();
        assert_eq!((&listed[0]["name"], &listed[1]), (&json!(node), &json!(null)));
    }
    cluster.run(0, "node sensors node0").failed_saying(&["group east", "to server uc1"]);
    cluster.run(1, "node sensors node0").succeeded();

    let token = cluster.run(0, "token create ci --role reader").succeeded().stdout;
    let list =
        |cluster: &Cluster| Ran::from(cluster.command(1, "node list").env("UNDERCROFT_TOKEN", token.trim()));
    list(&cluster).succeeded();
    cluster.run(0, "token revoke ci").succeeded();
    list(&cluster).failed_saying(&["token"]);

    let unmounted = cluster.add_host(DEFAULT);
    Ran::from(&mut cluster.local(unmounted, "serve")).failed_saying(&["keeps the site's images"]);
    Ran::from(&mut cluster.local(unmounted, "rotate-key")).failed_saying(&["uc0, uc1; stop them"]);

    cluster.signal(1, Signal::TERM);
    eventually("it has left", || !cluster.is_alive(0, 1));
    cluster.run(0, "node power node0 on").failed_saying(&["no live server; start uc1"]);
    assert_eq!(cluster.get(0, "/api/v1/nodes/node0/why")["cause"], "no_server");
    assert_eq!(cluster.get(0, "/v1/nodes/node0")["conductor"], json!(null));
}
