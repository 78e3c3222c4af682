//! What passes a limit is refused in words, and within bounded memory.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use undercroft_tests::oversized::{MOST_MB, Oversized, measured, node_lists, templates};
use undercroft_tests::{Ran, Site, eventually};

fn inputs() -> impl Iterator<Item = Oversized> {
    templates().into_iter().chain(node_lists())
}

#[test]
fn the_command_line_refuses_oversized_inputs() {
    inputs().for_each(|input| input.check_command());
    for arguments in ["template merge /dev/zero", "node import /dev/zero"] {
        let (ran, peak) = measured("/".as_ref(), arguments);
        ran.failed_saying(&["/dev/zero", "larger than 16 MiB"]);
        assert!(peak <= MOST_MB, "{arguments}: {peak} MB");
    }
    let (ran, _) = measured("/".as_ref(), "template merge --scale A=1000000000 /dev/null");
    assert!(ran.code == Some(2) && ran.stderr.contains("at most 50000 copies"), "{ran:?}");
}

#[test]
fn the_server_refuses_oversized_inputs_that_come_all_at_once() {
    let site = &Site::server();
    let (large, values) = (&" ".repeat(33 << 20), &format!("{{\"extra\": [{}0]}}", "[0],".repeat(1 << 20)));
    std::thread::scope(|scope| {
        for input in inputs() {
            scope.spawn(move || input.check_server(site));
        }
        for (path, body, header, words) in [
            ("/v1/nodes", large, "Expect: 100-continue", "larger than 32 MiB"),
            ("/v1/nodes", large, "Expect:", "larger than 32 MiB"),
            ("/api/v1/node-list", large, "Transfer-Encoding: chunked", "larger than 32 MiB"),
            ("/v1/nodes", values, "Expect:", "more than 64 MiB of memory"),
            ("/orchestration/v1/admin/stacks", values, "Expect:", "more than 64 MiB of memory"),
        ] {
            scope.spawn(move || {
                let (status, answer) = site.post(path, body, &["-H", header]);
                assert!(status == 413 && answer.contains(words), "{path}, {header}: {status} {answer}");
            });
        }
    });
    assert!(site.peak_mb() <= MOST_MB, "{} MB", site.peak_mb());
    assert_eq!(site.json("stack list"), serde_json::json!([]));
}

#[test]
fn an_image_is_refused_where_it_passes_its_limit() {
    let site = Site::server();
    let pack = "head -c 64M /dev/zero | zstd > part && for n in $(seq 17); do cat part; done > zeros.zst";
    Ran::from(site.program("sh").args(["-c", pack])).succeeded();
    site.run("image import a zeros.zst --max-gib 1").failed_saying(&["unpacks to more than", "--max-gib"]);
    let (status, answer) = site.post("/api/v1/images/a?max_gib=0", "disk", &["-X", "PUT"]);
    assert!(status == 413 && answer.contains("larger than 0 GiB"), "{status} {answer}");
    assert!(site.peak_mb() <= MOST_MB, "{} MB", site.peak_mb());
}

#[test]
fn the_nodes_ports_refuse_oversized_bodies() {
    let site = Site::isolated_server();
    let (signal, register) =
        ("http://198.18.0.1:8080/v1/waitcondition/a/b", "https://198.18.0.1:8443/agent/v1/register");
    for (url, body, words) in [
        (signal, " ".repeat(65 << 10), "larger than 64 KiB"),
        (signal, "[".repeat(60 << 10), "more than 1 MiB of memory"),
        (register, " ".repeat(2 << 20), "larger than 1 MiB"),
        (register, "{},".repeat(100_000), "more than 4 MiB of memory"),
    ] {
        let (status, answer) = site.post(url, body, &["--insecure"]);
        assert!(status == 413 && answer.contains(words), "{url}: {status} {answer}");
    }
    assert!(site.peak_mb() <= MOST_MB, "{} MB", site.peak_mb());
}

fn limited(setting: &str) -> Site {
    let mut site = Site::server();
    site.write("config.toml", format!("[limits]\n{setting}"));
    site.restart();
    site
}

fn connect(site: &Site) -> TcpStream {
    let stream = TcpStream::connect(site.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(600))).unwrap();
    stream
}

#[test]
fn one_address_has_its_share_of_connections_and_others_keep_theirs() {
    let site = limited("connections_per_operator = 3\nidle_seconds = 3600");
    let health = |options: &[&str]| site.curl(&format!("{}/healthz", site.url), options).0;
    let answered = |_| {
        let mut stream = connect(&site);
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: site\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let held = Vec::from_iter((0..3).map(answered));
    site.run("node list").failed_saying(&["127.0.0.1 already has 3 connections", "connections_per_operator"]);
    assert_eq!(health(&["--interface", "127.0.0.2"]), 200);
    drop(held);
    eventually("its connections are free again", || health(&[]) == 200);
}

#[test]
fn a_connection_without_a_whole_request_is_closed() {
    let site = limited("idle_seconds = 1");
    let begun = ["", "GET /healthz HT", "GET /healthz HTTP/1.1\r\nHost: site\r\n\r\n"].map(|sent| {
        let mut stream = connect(&site);
        stream.write_all(sent.as_bytes()).unwrap();
        stream
    });
    for mut stream in begun {
        // Less than the HTTP library would wait by itself.
        stream.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
        let ended = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(ended, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
    }
}
