//! Two hundred downloads of the UEFI loader at once, each from an address of its own.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::Barrier;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::measure::Target::AtLeast;
use crate::measure::{Daemon, judge, medians, sh_in, show};
use crate::network::{Clients, SERVER, address, booting_site};

const CLIENTS: u16 = 200;
const LOADER: &str = "snponly.efi";
const BLOCK: usize = 1468;

pub(crate) fn run() {
    let clients = Clients::cable();
    let mut site = booting_site();
    // The peers give up root before they read it.
    sh_in(&site, "chmod -R a+rX .");
    let (dir, loader) = (site.path("data/boot"), std::fs::read(site.path("data/boot").join(LOADER)).unwrap());
    let race = |_server: Option<Daemon>| {
        sleep(Duration::from_secs(1));
        medians(5, || [all_at_once(&clients, &loader)])[0]
    };
    let [ours, hpa, dnsmasq] = medians(3, || {
        site.restart();
        let ours = race(None);
        site.stop();
        let hpa = ["--foreground", "--address", "198.18.0.1:69", "--secure"];
        let hpa = race(Some(Daemon::start(site.program("in.tftpd").args(hpa).arg(&dir))));
        let options = "--conf-file=/dev/null --keep-in-foreground --pid-file= --port=0 --interface=ctlplane \
                       --bind-interfaces --enable-tftp --tftp-max=1000 --quiet-tftp --tftp-root";
        [
            ours,
            hpa,
            race(Some(Daemon::start(site.program("dnsmasq").args(options.split_whitespace()).arg(&dir)))),
        ]
    });
    for (name, time) in [("Undercroft", ours), ("tftpd-hpa", hpa), ("dnsmasq", dnsmasq)] {
        show(&format!("{name}: {CLIENTS} times {} KiB", loader.len() >> 10), time * 1e3, "ms");
    }
    judge("the faster peer's time, to ours", hpa.min(dnsmasq) / ours, "times", AtLeast(1.0));
}

/// Seconds until the last has ended.
fn all_at_once(clients: &Clients, loader: &[u8]) -> f64 {
    let start = &Barrier::new(CLIENTS.into());
    let times = scope(|scope| {
        let client = |index| {
            scope.spawn(move || {
                clients.enter();
                start.wait();
                let began = Instant::now();
                assert!(download(address(index)) == loader, "the loader arrived damaged");
                (began, Instant::now())
            })
        };
        Vec::from_iter(
            Vec::from_iter((0..CLIENTS).map(client)).into_iter().map(|thread| thread.join().unwrap()),
        )
    });
    let (begins, ends): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    (*ends.iter().max().unwrap() - *begins.iter().min().unwrap()).as_secs_f64()
}

/// As firmware does it: large blocks, one at a time.
fn download(from: Ipv4Addr) -> Vec<u8> {
    let socket = UdpSocket::bind((from, 0)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let mut last = (format!("\0\x01{LOADER}\0octet\0blksize\0{BLOCK}\0").into_bytes(), (SERVER, 69).into());
    let (mut content, mut packet, mut silences) = (Vec::new(), [0; BLOCK + 4], 0);
    loop {
        socket.send_to::<std::net::SocketAddr>(&last.0, last.1).unwrap();
        let Ok((length, sender)) = socket.recv_from(&mut packet) else {
            silences += 1;
            assert!(silences < 30, "the server is silent");
            continue;
        };
        let due = ((content.len() / BLOCK + 1) as u16).to_be_bytes();
        match packet[..length] {
            [0, 6, ..] if content.is_empty() => last = (vec![0, 4, 0, 0], sender),
            [0, 3, high, low, ref data @ ..] if [high, low] == due => {
                content.extend(data);
                last = (vec![0, 4, high, low], sender);
                if data.len() < BLOCK {
                    socket.send_to(&last.0, sender).unwrap();
                    return content;
                }
            }
            [0, 5, _, _, ref why @ ..] => panic!("{}", String::from_utf8_lossy(why)),
            _ => {}
        }
    }
}
