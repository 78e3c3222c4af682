//! Writing an image of real files to a loop device.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;

use serde_json::Value;
use undercroft_tests::{Ran, Site, binary, project};

use crate::boot::nginx;
use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{judge, medians, seconds, sh, sh_in, show};
use crate::network::Clients;

const MIB: usize = 1 << 20;
const WEB: &str = "127.0.0.1:18080";

/// Adds the image `real`, and the file `data` with its MiBs that are not all zeros. Gives their offsets.
fn add_image(site: &Site) -> Vec<u64> {
    Ran::from(site.program("bash").arg(project("tests/benches/peers/image.sh"))).succeeded();
    site.run("image import real raw").succeeded();
    let (mut raw, mut data) =
        (File::open(site.path("raw")).unwrap(), File::create(site.path("data.bin")).unwrap());
    let (mut piece, zeros, mut offsets) = (vec![0; MIB], vec![0; MIB], Vec::new());
    for offset in (0..2 << 30).step_by(MIB) {
        raw.read_exact(&mut piece).unwrap();
        if piece != zeros {
            data.write_all(&piece).unwrap();
            offsets.push(offset);
        }
    }
    offsets
}

/// A loop device over a new sparse file.
struct Disk(String);

impl Disk {
    fn new(site: &Site, gib: u32) -> Self {
        // Nothing of an earlier run is left to be written out during this one.
        let script =
            format!("f=$(mktemp -p .); truncate -s {gib}G $f; losetup --find --show $f; rm $f; sync");
        Self(sh_in(site, &script))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        sh(&format!("losetup --detach {}", self.0));
    }
}

pub(crate) fn write() {
    let site = &Site::server();
    let (offsets, _web) = (add_image(site), nginx(site, WEB, "."));
    let convert = |name: &str| {
        format!(
            "mkdir -p got; cd got; curl -sSfO {WEB}/{name}.qcow2; sha256sum --quiet --check ../{name}.sum
             qemu-img convert -t none -W -O host_device {name}.qcow2 $DISK; rm {name}.qcow2"
        )
    };
    let dd = "dd of=$DISK bs=1M iflag=fullblock oflag=direct conv=fsync status=none";
    let ways = [
        ("Undercroft", format!("{} image write real $DISK --yes", binary().display())),
        ("download, sha256 and qemu-img convert", convert("plain")),
        ("the same with a compressed qcow2", convert("packed")),
        ("curl | zstd | dd", format!("curl -sSf {WEB}/raw.zst | zstd -d | {dd}")),
        ("dd of the data alone", format!("{dd} if=data.bin")),
    ];
    let times = medians(5, || {
        ways.each_ref().map(|(_, script)| {
            let disk = Disk::new(site, 3);
            let time = seconds(|| sh_in(site, &format!("DISK={}; {script}", disk.0)));
            let expected = if script.ends_with("data.bin") { "data.bin" } else { "raw" };
            sh_in(site, &format!("cmp -n $(stat -c %s {expected}) {expected} {}", disk.0));
            time
        })
    });
    show("data in the image", offsets.len() as f64, "MiB");
    ways.iter().zip(times).for_each(|((name, _), time)| show(name, time, "s"));
    let [ours, plain, _, piped, alone] = times;
    judge("qemu-img's time, to ours", plain / ours, "times", AtLeast(3.0));
    judge("the pipe's time, to ours", piped / ours, "times", AtLeast(2.5));
    judge("our time, to dd's", ours / alone, "times", AtMost(1.3));
    rebuild(site, &offsets);
}

/// A twentieth of the data is replaced by other data of the image's, in 20 runs that ignore the chunks' bounds.
fn rebuild(site: &Site, offsets: &[u64]) {
    let (raw, mut rng) =
        (File::options().write(true).open(site.path("raw")).unwrap(), fastrand::Rng::with_seed(1));
    let (data, mut run) = (File::open(site.path("data.bin")).unwrap(), vec![0; offsets.len() * MIB / 400]);
    for part in offsets.chunks_exact(offsets.len() / 20).take(20) {
        data.read_exact_at(&mut run, rng.u64(..(offsets.len() * MIB) as u64 * 9 / 10)).unwrap();
        raw.write_all_at(&run, part[part.len() / 2] + rng.u64(..256) * 4096).unwrap();
    }
    site.run("image import changed raw").succeeded();
    let disk = Disk::new(site, 3);
    let fetched = |arguments: &str| {
        let written: Value = site.json(&format!("image write {arguments} {} --yes", disk.0));
        written["fetched_bytes"].as_f64().unwrap()
    };
    let (whole, _, mut changed) = (fetched("changed"), fetched("real"), 0.0);
    show("a rebuild with 5% changed", seconds(|| changed = fetched("--changed-only changed")), "s");
    sh_in(site, &format!("cmp -n 2G raw {}", disk.0));
    show("a full deploy fetches", whole / 1e6, "MB");
    judge("the rebuild fetches", 100.0 * changed / whole, "%", AtMost(10.0));
}

pub(crate) fn memory() {
    let site = &Site::server();
    add_image(site);
    // Every chunk holds data. The store keeps each once, and the writer cannot tell.
    let large = format!(
        "(head -c 1M raw; while cat data.bin; do :; done) | head -c 20G | {} image import large /dev/stdin",
        binary().display()
    );
    sh_in(site, &format!("set +o pipefail; {large}"));
    let disk = Disk::new(site, 21);
    sh_in(
        site,
        &format!(
            "command time --format %M --output peak {} image write large {} --yes",
            binary().display(),
            disk.0
        ),
    );
    let kib: f64 = fs::read_to_string(site.path("peak")).unwrap().trim().parse().unwrap();
    judge("the peak while writing 20 GiB", kib * 1024e-6, "MB", AtMost(64.0));
}

/// Four writers begin together behind one link of 2 Gbit/s.
pub(crate) fn share() {
    let clients = Clients::cable();
    sh("tc qdisc add dev ctlplane root tbf rate 2gbit burst 1mb latency 20ms");
    let mut site = Site::stopped("[tls]\nenabled = false\n");
    site.restart_here("198.18.0.1:6385");
    add_image(&site);
    let (site, clients) = (&site, &clients);
    let disks = [(); 4].map(|()| Disk::new(site, 3));
    let times = std::thread::scope(|scope| {
        let writers = disks.each_ref().map(|disk| {
            let mut write = clients.command(&binary().display().to_string());
            write.args(["image", "write", "real", &disk.0, "--yes"]);
            write.env("UNDERCROFT_URL", &site.url).env("UNDERCROFT_TOKEN", &site.token);
            scope.spawn(move || seconds(|| Ran::from(&mut write).succeeded()))
        });
        writers.map(|writer| writer.join().unwrap())
    });
    let (first, last) = (times.into_iter().fold(f64::MAX, f64::min), times.into_iter().fold(0.0, f64::max));
    show("the first ends after", first, "s");
    show("the last ends after", last, "s");
}
