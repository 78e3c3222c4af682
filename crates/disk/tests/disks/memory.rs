//! The writer's memory does not grow with the image.

use std::fs::{self, File};
use std::process::Command;

use undercroft_disk::{CHUNK_BYTES, Manifest};

use crate::fixtures::{Bench, MIB};

const IMAGE_BYTES: u64 = 160 * MIB;
const MOST_BYTES: u64 = 64 * MIB;
/// Set in a process that runs no other test.
const ALONE: &str = "UNDERCROFT_TEST_ALONE";

fn peak_memory() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    kib.unwrap().trim().parse::<u64>().unwrap() << 10
}

#[tokio::test]
async fn an_image_is_written_in_far_less_memory_than_its_size() {
    if std::env::var_os(ALONE).is_none() {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.arg("memory::").env(ALONE, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let bench = Bench::new();
    let mut source = bench.image("echo 2048,10M | sfdisk image");
    let data = source.digests[&(5 * MIB)];
    source.digests.extend((12 * MIB..IMAGE_BYTES).step_by(CHUNK_BYTES as usize).map(|offset| (offset, data)));
    source.manifest = Manifest::new(IMAGE_BYTES, &source.digests).unwrap();
    File::create(bench.path("disk")).unwrap().set_len(2 * IMAGE_BYTES).unwrap();

    source.write(&bench.path("disk"), 512).await.unwrap();
    assert!(peak_memory() < MOST_BYTES, "it took {} MiB", peak_memory() / MIB);
    bench.sh(&format!("cmp -n {MIB} image disk {} {}", 5 * MIB, IMAGE_BYTES - MIB));
}
