//! What fails around a server that stays up: a node's power, a chunk, the disk, the database and the network.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixListener;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use undercroft_tests::{DEPLOY, Ran, Site, eventually};

use crate::{create_computes, postgres};

/// Starts `command`, and returns when node0 has half of the large image.
fn halfway(site: &Site, command: &str) -> std::process::Child {
    site.forget_history("node0");
    site.single_step("node0");
    let waiting = site.spawn(command);
    site.step_to("node0", "image:");
    // A simulated machine can get this far before its BMC has confirmed the power-on.
    eventually("it is known to be on", || site.json("node show node0")["power_state"] == "power on");
    waiting
}

/// Switches node0 behind the server's back.
fn switch(site: &Site, to: &str) {
    site.run("lab fault node0 single-step --clear --dir lab").succeeded();
    let node = &serde_json::from_str::<Value>(&site.read("lab/instackenv.json")).unwrap()["nodes"][0];
    let mut command =
        site.command(&format!("bmc power ipmi://127.0.0.1:{} {to} --user admin", node["pm_port"]));
    Ran::from(command.env("UNDERCROFT_BMC_PASSWORD", node["pm_password"].as_str().unwrap())).succeeded();
    site.run_freely("node0");
}

#[test]
#[ignore = "slow"]
fn a_node_that_loses_its_power_in_mid_write_is_written_again() {
    let site = Site::with_own_server(1, "[conductor]\npower_sync_interval = 2");
    let deploy = halfway(&site, "node deploy node0 --image large --yes");
    switch(&site, "off");
    Ran::after(deploy).succeeded();
    site.assert_runs_large_image("node0");
    assert_eq!(site.history("node0"), [&["netboot", "write", "off"][..], &DEPLOY].concat());
    assert!(site.run("node timeline node0").succeeded().stdout.contains("lost its power"));
}

#[test]
#[ignore = "slow"]
fn a_half_written_node_whose_power_returns_boots_nothing_and_gets_a_spare() {
    let site = Site::with_own_server(2, "[conductor]\npower_sync_interval = 0");
    let create = halfway(&site, &format!("{} --wait", create_computes(1, "large")));
    switch(&site, "off");
    switch(&site, "on");
    Ran::after(create).succeeded();
    assert_eq!(site.history("node0"), ["netboot", "write", "off", "disk boot", "off"]);
    assert!(site.console("node0").contains("no bootable disk") && site.is_blank("node0"));
    let reason = &site.json("node show node0")["maintenance_reason"];
    assert!(reason.as_str().unwrap().contains("the machine restarted"), "{reason}");
    site.assert_runs_large_image("node1");
}

#[test]
#[ignore = "slow"]
fn a_corrupt_chunk_is_fetched_again_and_a_corrupt_store_is_mended_by_an_import() {
    let site = Site::with_own_server(2, "");
    site.run("lab fault node0 broken-downloads --dir lab").succeeded();
    site.run("node deploy node0 --image large --yes").succeeded();
    site.assert_runs_large_image("node0");

    let chunks = fs::read_dir(site.path("lab/server/images/chunks")).unwrap().flatten();
    let chunk = chunks.max_by_key(|chunk| chunk.metadata().unwrap().len()).unwrap();
    let mut frame = fs::read(chunk.path()).unwrap();
    frame[1000] ^= 1;
    fs::write(chunk.path(), frame).unwrap();
    site.run(&format!("{} --wait", create_computes(1, "large")))
        .failed_saying(&[chunk.file_name().to_str().unwrap(), "import the image again"]);
    assert!(site.is_blank("node1"));
    assert_eq!(site.column("node list", "maintenance"), [false, false]);

    site.run("image import large large.img").succeeded();
    site.run("stack update s --wait --yes").succeeded();
    site.assert_runs_large_image("node1");
}

#[test]
#[ignore = "slow"]
fn a_full_data_disk_refuses_writes_and_work_goes_on_once_there_is_room() {
    const ON_TMPFS: &str = "cp -a lab/server copy; mount -t tmpfs -o size=32m tmpfs lab/server; \
                            cp -a copy/. lab/server; exec \"$@\"";
    let mut site = Site::with_own_server(1, "");
    site.kill();
    site.start_under(ON_TMPFS, &["unshare", "--mount", "--propagation", "private", "sh"]);
    let create = halfway(&site, &format!("{} --wait", create_computes(1, "large")));

    let filler = format!("/proc/{}/cwd/lab/server/filler", site.server_pid());
    let filled = io::copy(&mut io::repeat(1).take(33 << 20), &mut File::create(&filler).unwrap());
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    // The database's files may have some room left in them.
    let mut flavors = vec!["baremetal".to_owned()];
    eventually("a write is refused", || {
        let name = format!("f{:04}", flavors.len());
        let ran = site.run(&format!("flavor create {name}"));
        if ran.code == Some(0) {
            flavors.push(name);
            return false;
        }
        ran.failed_saying(&["is full", "free some space"]);
        true
    });
    assert_eq!(site.run("image import more small.qcow2").code, Some(1));
    assert_eq!(site.column("flavor list", "name"), flavors);
    site.run_freely("node0");
    eventually("the agent has finished", || site.history("node0").contains(&"written"));

    fs::remove_file(filler).unwrap();
    Ran::after(create).succeeded();
    assert_eq!(site.history("node0"), DEPLOY);
    site.assert_runs_large_image("node0");
    site.run("image import more small.qcow2").succeeded();
    assert_eq!(site.column("flavor list", "name"), flavors);
}

#[test]
#[ignore = "slow"]
fn work_goes_on_when_the_database_is_back() {
    let database = postgres::Server::start();
    let site = Site::with_own_server(1, &format!("database = '{}'", database.url()));
    let create = halfway(&site, &format!("{} --wait", create_computes(1, "large")));
    database.stop();
    site.run("flavor create refused").failed_saying(&["database does not answer"]);
    assert_eq!(site.curl(&format!("{}/readyz", site.url), &[]).0, 503);
    site.step_to("node0", "undercroft: wrote");
    site.step_to("node0", "undercroft: https:");
    database.resume();

    // This time it goes between a BMC's command and the commit that records it.
    site.step_to("node0", "boot from disk");
    site.step_to("node0", "power on");
    let logged = site.read("lab/server.log").len();
    database.stop();
    site.run_freely("node0");
    site.assert_runs_large_image("node0");
    eventually("the step is given up", || {
        let log = site.read("lab/server.log").split_off(logged);
        log.contains("a step could not be recorded") || log.contains("lost its lease")
    });
    database.resume();

    Ran::after(create).succeeded();
    assert_eq!(site.history("node0"), DEPLOY);
    assert_eq!(site.column("flavor list", "name"), ["baremetal"]);
    site.assert_fetched_once("node0");
    site.delete_cleanly("s", &[]);
}

#[test]
#[ignore = "slow"]
fn full_writers_do_not_wait_in_turn_for_a_database_that_refuses_connections() {
    let database = postgres::Server::start();
    let mut site = Site::stopped(&format!("database = '{}'", database.url()));
    site.restart();
    database.stop();
    // As a closed TCP port does, a socket that nobody listens on has the driver try again for 30 s.
    drop(UnixListener::bind(database.socket()).unwrap());
    let mut writers = Vec::from_iter((0..40).map(|index| site.spawn(&format!("flavor create f{index}"))));
    eventually("all are refused", || writers.iter_mut().all(|writer| writer.try_wait().unwrap().is_some()));
    for writer in writers {
        Ran::after(writer).failed_saying(&["database does not answer"]);
    }
    // Nor does the outage keep the server from stopping.
    site.stop();
}

#[test]
#[ignore = "slow"]
fn full_a_stack_comes_and_goes_while_a_tenth_of_all_packets_is_lost() {
    /// For the lab's own network, where it spares only the test's calls to the API.
    const LOSS: &str = "table inet loss { chain arriving { type filter hook input priority 0; \
                        tcp dport 6385 accept; tcp sport 6385 accept; numgen random mod 10 0 counter drop; }; }";
    let site = Site::with_own_server(4, "[conductor]\nboot_timeout = 90\nboot_attempts = 3");
    let nft = |command: &str| Ran::from(site.program("/usr/sbin/nft").arg(command)).succeeded().stdout;
    let nodes = ["node0", "node1", "node2", "node3"];
    nodes.iter().for_each(|node| site.forget_history(node));
    nft(LOSS);

    site.run(&format!("{} --wait", create_computes(4, "large"))).succeeded();
    for node in nodes {
        site.assert_runs_large_image(node);
        let history = site.history(node);
        let from_write = history.iter().position(|event| *event == "write").unwrap();
        assert_eq!(history[from_write..], DEPLOY[1..], "{node}");
    }
    site.delete_cleanly("s", &[]);
    let rules = nft("list ruleset");
    let lost: u32 =
        rules.split_once("counter packets ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    println!("{lost} packets were dropped");
    assert!(lost > 50, "{rules}");
}

#[test]
#[ignore = "slow"]
fn sigterm_answers_the_requests_under_way_and_waits_for_none_that_stalls() {
    let mut site = Site::server();
    let (address, body) =
        (site.url.trim_start_matches("http://").to_owned(), json!({"name": "late"}).to_string());
    let begin = || {
        let mut stream = TcpStream::connect(&address).unwrap();
        let head = format!(
            "POST /api/v1/flavors HTTP/1.1\r\nHost: {address}\r\nX-Auth-Token: {}\r\nExpect: 100-continue\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
            site.token,
            body.len()
        );
        stream.write_all(head.as_bytes()).unwrap();
        let mut go_on = [0; 25];
        stream.read_exact(&mut go_on).unwrap();
        assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");
        stream
    };
    let (mut finishing, _stalled) = (begin(), begin());

    let mut server = site.take_server();
    kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
    eventually("it takes no more connections", || TcpStream::connect(&address).is_err());
    finishing.write_all(body.as_bytes()).unwrap();
    let answer = io::read_to_string(finishing).unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(server.wait().unwrap().success());
    assert!(site.read("log").contains("1 request(s) were cut short"));

    fs::remove_file(site.path("data/url")).unwrap();
    site.restart();
    assert_eq!(site.column("flavor list", "name"), ["baremetal", "late"]);
}
