//! Importing images: the command line fetches and verifies, and the server takes only bytes.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::{fs, thread};

use serde_json::json;
use undercroft_tests::{Ran, Site};

fn sh(site: &Site, script: &str) -> String {
    let script = format!("PATH=$PATH:/usr/sbin; {script}");
    Ran::from(site.program("sh").args(["-ec", &script])).succeeded().stdout.trim().to_owned()
}

/// A server, and in its directory the disk `disk.raw`.
fn site() -> Site {
    let site = Site::server();
    sh(
        &site,
        "truncate -s 3M disk.raw; sgdisk -n1:2048:+1M disk.raw; qemu-img convert -O qcow2 disk.raw disk.qcow2",
    );
    site
}

/// Serves the site's directory on loopback.
fn serve_files(site: &Site) -> String {
    let (listener, dir) = (TcpListener::bind("127.0.0.1:0").unwrap(), site.path(""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = Vec::from_iter(request.take_while(|line| !line.is_empty()));
            let body = fs::read(dir.join(&request[0].split([' ', '?']).nth(1).unwrap()[1..]));
            let status = if body.is_ok() { "200 OK" } else { "404 Not Found" };
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n");
            let _ = stream.write_all(&[head.into_bytes(), body.unwrap_or_default()].concat());
        }
    });
    url
}

#[test]
fn an_image_is_downloaded_verified_and_unpacked() {
    let site = site();
    let web = serve_files(&site);
    let sum = sh(
        &site,
        "xz -k disk.qcow2; gzip -k disk.raw; sha256sum disk.* > SUMS; sha512sum < disk.raw.gz | cut -c-128",
    );
    let digest = site.json("image import a disk.raw")["digest"].clone();
    for options in [
        format!("{web}/disk.qcow2.xz?key=1 --checksum-file {web}/SUMS --format qcow2"),
        format!("{web}/disk.raw.gz --checksum {sum}"),
        "disk.qcow2.xz --checksum-file SUMS".into(),
        format!("disk.raw.gz --checksum sha512:{sum} --format raw"),
    ] {
        let ran = site.run(&format!("--json image import a {options}"));
        assert!(ran.stderr.contains("] importing a\n") && !ran.stderr.contains("warning"), "{}", ran.stderr);
        assert_eq!(ran.json()["digest"], digest, "{options}");
    }
    assert!(site.run(&format!("image import a {web}/disk.raw")).succeeded().stderr.contains("not verified"));

    for (options, cause) in [
        (format!("disk.raw --checksum {sum}"), "was expected"),
        (format!("{web}/disk.raw --checksum {sum} --retries 0"), "was expected"),
        (format!("{web}/absent?key=secret"), "404"),
        (format!("{web}/absent --checksum-file SUMS"), "no line for \"absent\""),
        ("disk.qcow2 --format raw".into(), "declared to be raw"),
        ("disk.raw.gz --max-gib 0".into(), "--max-gib"),
    ] {
        let ran = site.run(&format!("image import b {options}")).failed_saying(&[cause]);
        assert!(!ran.stderr.contains("secret"), "{}", ran.stderr);
    }
    assert_eq!(site.column("image list", "name"), ["a"]);
}

#[test]
fn a_partition_image_needs_its_kernel_and_the_boot_loaders() {
    let site = site();
    let mut kernel = vec![0; 1024];
    for (at, bytes) in [(0, &b"MZ"[..]), (0x202, b"HdrS"), (0x236, &[1])] {
        kernel[at..at + bytes.len()].copy_from_slice(bytes);
    }
    site.write("vmlinuz", kernel);
    sh(&site, "mke2fs -q root 2M; echo initrd > initrd; sha256sum root vmlinuz initrd > SUMS");
    assert!(site.run("image import a root").succeeded().stderr.contains("--kernel"));

    let import = "image import a root --kernel vmlinuz --initrd initrd --checksum-file SUMS";
    assert_eq!(site.json(import)["table"]["kind"], "gpt");
    site.run("image import a root").failed_saying(&["the image a can be booted"]);
    Ran::from(site.command(import).env("PATH", site.path(""))).failed_saying(&["mtools syslinux"]);
    site.run("image import a root --kernel initrd --initrd vmlinuz").failed_saying(&["not a Linux kernel"]);
    site.write("initrd", "altered");
    site.run(import).failed_saying(&["initrd", "was expected"]);
}

#[test]
fn no_route_opens_a_path_nor_a_url_without_a_checksum() {
    let site = site();
    let bait = TcpListener::bind("127.0.0.1:0").unwrap();
    bait.set_nonblocking(true).unwrap();
    let bmc = UdpSocket::bind("127.0.0.1:0").unwrap();
    let driver_info = json!({"ipmi_address": "127.0.0.1", "ipmi_port": bmc.local_addr().unwrap().port()});
    let node = json!({"name": "n", "driver": "ipmi", "driver_info": driver_info});
    assert_eq!(site.api("POST", "/v1/nodes", node).0, 201);

    let path = site.path("disk.raw").display().to_string();
    for (place, cause) in [
        (format!("file://{path}"), "no http or https URL"),
        (format!("http://{}/disk.raw", bait.local_addr().unwrap()), "image_checksum"),
        (path, "no image named"),
    ] {
        for key in ["url", "path"] {
            assert_eq!(site.api("PUT", &format!("/api/v1/images/a?{key}={place}"), json!("x")).0, 400);
        }
        let body = json!({"url": place, "path": place});
        assert_eq!(site.api("POST", "/api/v1/images", body.clone()).0, 405);
        assert_eq!(site.api("PUT", "/api/v1/images/a", body.clone()).1["bytes"], body.to_string().len());

        let patch = json!([{"op": "add", "path": "/instance_info/image_source", "value": place}]);
        assert_eq!(site.api("PATCH", "/v1/nodes/n", patch).0, 200);
        let (status, refusal) = site.api("PUT", "/v1/nodes/n/states/provision", json!({"target": "active"}));
        assert!(status == 400 && refusal.to_string().contains(cause), "{refusal}");
    }
    assert!(bait.accept().is_err());
}
