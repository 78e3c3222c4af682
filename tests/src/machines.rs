//! A lab from its machines' side: what their consoles say, and what is on their disks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::checks::{host, said};
use crate::{Ran, Site, eventually};

const SECTOR: u64 = 512;

impl Site {
    /// Makes a demo image for sim machines, with these options of `lab image`, and imports it.
    pub fn add_image(&self, name: &str, options: &str) {
        self.run(&format!("lab image {name} {name}.img --machines sim {options}")).succeeded();
        // As qcow2, a large and empty image is a small upload.
        let convert = ["convert", "-O", "qcow2", &format!("{name}.img"), &format!("{name}.qcow2")];
        Ran::from(self.program("qemu-img").args(convert)).succeeded();
        self.run(&format!("image import {name} {name}.qcow2")).succeeded();
    }

    /// The node of each server of a stack, by the server's path.
    pub fn servers(&self, stack: &str) -> BTreeMap<String, String> {
        let placed = |resource: &Value| {
            Some((
                resource["resource_path"].as_str()?.to_owned(),
                resource["node"]["name"].as_str()?.to_owned(),
            ))
        };
        self.json(&format!("stack resources {stack}")).as_array().unwrap().iter().filter_map(placed).collect()
    }

    /// How often each machine has been switched on or off.
    pub fn switchings(&self) -> BTreeMap<String, usize> {
        let count = |file: fs::DirEntry| {
            let node = file.file_name().to_str()?.strip_suffix(".log")?.to_owned();
            let times = self.console(&node).matches("[lab] power ").count();
            Some((node, times))
        };
        fs::read_dir(self.path("lab/consoles")).unwrap().flatten().filter_map(count).collect()
    }

    /// The machines that have been switched on or off since [`Site::switchings`] gave `before`.
    pub fn switched_since(&self, before: &BTreeMap<String, usize>) -> Vec<String> {
        let now = self.switchings().into_iter();
        now.filter(|(node, times)| before.get(node).unwrap_or(&0) != times).map(|(node, _)| node).collect()
    }

    /// The console since the machine was last switched on or off.
    pub fn this_boot(&self, node: &str) -> String {
        self.console(node).rsplit("[lab] power ").next().unwrap().to_owned()
    }

    /// Waits until the system that now runs on `node` has said `opening`, and gives the rest of that line.
    #[track_caller]
    pub fn hear(&self, node: &str, opening: &str) -> String {
        let mut rest = None;
        eventually(&format!("{node} says {opening:?}"), || {
            rest = said(&self.this_boot(node), opening).map(str::to_owned);
            rest.is_some()
        });
        rest.unwrap()
    }

    /// The name of the image that `node` runs.
    pub fn booted(&self, node: &str) -> String {
        self.hear(node, "booted ").trim_end_matches(" from disk").to_owned()
    }

    /// The host name and the ctlplane address that `node` took.
    pub fn host(&self, node: &str) -> (String, String) {
        self.hear(node, "hostname ");
        let console = self.this_boot(node);
        let (name, address) = host(&console);
        (name.to_owned(), address.to_owned())
    }

    /// What `node` last fetched.
    pub fn metadata(&self, node: &str) -> Value {
        serde_json::from_str(&self.hear(node, "metadata ")).unwrap()
    }

    /// The addresses on the config drive of `node`, each with `vlan N` or `untagged`. Its system must not poll.
    pub fn addresses(&self, node: &str) -> BTreeMap<String, String> {
        // This is its last line about the drive.
        self.hear(node, "nothing to poll");
        let listed = |line: &str| {
            let (address, tag) = line.split_once("config drive lists ")?.1.split_once(' ')?;
            Some((address.to_owned(), tag.trim().to_owned()))
        };
        self.this_boot(node).lines().filter_map(listed).collect()
    }

    pub fn disk(&self, node: &str) -> File {
        File::options().read(true).write(true).open(self.path(&format!("lab/disks/{node}.img"))).unwrap()
    }

    pub fn read_disk<const N: usize>(&self, node: &str, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.disk(node).read_exact_at(&mut bytes, offset).unwrap();
        bytes
    }

    /// The bytes of each partition, as sgdisk reads the table.
    pub fn partitions(&self, node: &str) -> Vec<Range<u64>> {
        let listing =
            Ran::from(self.program("/usr/sbin/sgdisk").args(["-p", &format!("lab/disks/{node}.img")]));
        let extent = |row: &str| {
            let mut sectors = row.split_whitespace().skip(1).map(|word| word.parse::<u64>().unwrap());
            sectors.next().unwrap() * SECTOR..(sectors.next().unwrap() + 1) * SECTOR
        };
        listing
            .succeeded()
            .stdout
            .lines()
            .skip_while(|line| !line.starts_with("Number"))
            .skip(1)
            .map(extent)
            .collect()
    }

    /// A file on the config drive, which is the last partition, as mtools reads it.
    pub fn drive_file(&self, node: &str, path: &str) -> String {
        let start = self.partitions(node).iter().map(|partition| partition.start).max().unwrap();
        let arguments = ["-i", &format!("lab/disks/{node}.img@@{start}"), &format!("::{path}")];
        Ran::from(self.program("mtype").args(arguments)).succeeded().stdout
    }

    /// Whether the disk has neither a partition table nor a backup of one.
    pub fn is_blank(&self, node: &str) -> bool {
        let end = self.disk(node).metadata().unwrap().len();
        [0, end - 4096].into_iter().all(|offset| self.read_disk(node, offset) == [0; 4096])
    }

    /// No stack is left, and nothing that one held: no node, address or network.
    #[track_caller]
    pub fn assert_all_free(&self, networks: &[&str]) {
        for node in self.json("node list").as_array().unwrap() {
            assert_eq!(node["provision_state"], "available", "{node}");
            assert_eq!(node["power_state"], "power off");
            assert!(
                node["instance_uuid"].is_null() && node["driver_internal_info"]["stack_id"].is_null(),
                "{node}"
            );
        }
        assert_eq!(self.column("network list", "name"), [&["ctlplane"], networks].concat());
        assert!(self.column("network list", "reserved").iter().all(|reserved| *reserved == json!([])));
        assert_eq!(self.json("stack list"), json!([]));
    }

    /// Deletes the only stack, and checks that its machines are wiped and that only these `networks` remain.
    #[track_caller]
    pub fn delete_cleanly(&self, stack: &str, networks: &[&str]) {
        let nodes = self.servers(stack);
        let deleted = self.json(&format!("stack delete {stack} --yes --wait"));
        assert_eq!(deleted["stack_status"], "DELETE_COMPLETE");
        self.assert_all_free(networks);
        for node in nodes.values() {
            assert!(self.is_blank(node), "{node} was not wiped");
        }
    }
}
