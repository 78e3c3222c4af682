//! TFTP, for clients with firmware's habits.

use std::net::{SocketAddr, UdpSocket};

use undercroft_model::{EventKind, Severity};
use undercroft_netboot::Config;

use crate::SILENCE;
use crate::support::{MAC, PATIENCE, SERVER, Site, isolated};

pub(crate) struct Client {
    socket: UdpSocket,
    /// The port that the last packet came from.
    transfer: SocketAddr,
}

impl Client {
    pub(crate) fn new(site: &Site) -> Self {
        let socket = site.on_node(|| UdpSocket::bind("0.0.0.0:0").unwrap());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, transfer: (SERVER, 69).into() }
    }

    /// Spaces in `options` stand for NULs.
    fn ask(&self, name: &str, options: &str) {
        let request = format!("\0\x01{name}\0octet\0{}", options.replace(' ', "\0"));
        self.socket.send_to(request.as_bytes(), (SERVER, 69)).unwrap();
    }

    fn receive(&mut self) -> Vec<u8> {
        let mut packet = vec![0; 2000];
        let length;
        (length, self.transfer) = self.socket.recv_from(&mut packet).unwrap();
        packet.truncate(length);
        packet
    }

    fn send(&self, packet: &[u8]) {
        self.socket.send_to(packet, self.transfer).unwrap();
    }

    /// Takes blocks from the first on, and acknowledges each `window` of them.
    fn blocks(&mut self, size: usize, window: u16) -> Vec<u8> {
        let (mut content, mut next) = (Vec::new(), 1_u16);
        loop {
            let (packet, [high, low]) = (self.receive(), next.to_be_bytes());
            if packet[..4] != [0, 3, high, low] {
                assert_ne!(packet[1], 5, "refused");
                continue;
            }
            content.extend(&packet[4..]);
            let last = packet.len() < 4 + size;
            if last || next.is_multiple_of(window) {
                self.send(&[0, 4, high, low]);
            }
            if last {
                return content;
            }
            next = next.wrapping_add(1);
        }
    }

    pub(crate) fn download(&mut self, name: &str) -> Vec<u8> {
        self.ask(name, "");
        self.blocks(512, 1)
    }
}

fn site(adjust: impl FnOnce(&mut Config)) -> Site {
    let site = Site::start(adjust).unwrap();
    site.give_node_its_address();
    site
}

#[test]
fn a_size_probe_is_neither_a_download_nor_a_failure() {
    isolated(|| {
        let site = site(|_| ());
        let (content, mut client) = (site.put("snponly.efi", 5000), Client::new(&site));
        client.ask("snponly.efi", "tsize 0 ");
        assert_eq!(client.receive(), b"\0\x06tsize\x005000\0");
        client.send(b"\0\x05\0\x08\0");
        // Some ROMs ask again from a new port, and others from the same.
        assert_eq!(Client::new(&site).download("snponly.efi"), content);
        assert_eq!(client.download("snponly.efi"), content);
        site.expect(EventKind::Tftp, "sent snponly.efi");
        site.expect(EventKind::Tftp, "sent snponly.efi");
    });
}

fn block_size_given(cap: Option<u16>, asked: u16) -> String {
    let site = site(|config| config.tftp_block_size = cap);
    let mut client = Client::new(&site);
    site.put("snponly.efi", 5000);
    client.ask("snponly.efi", &format!("blksize {asked} "));
    let answer = String::from_utf8(client.receive()).unwrap();
    client.send(&[0, 4, 0, 0]);
    let size = (client.receive().len() - 4).to_string();
    assert_eq!(answer, format!("\0\x06blksize\0{size}\0"));
    size
}

#[test]
fn blocks_fit_the_mtu() {
    isolated(|| assert_eq!(block_size_given(Some(8000), 9000), "1368"));
}

#[test]
fn blocks_keep_to_the_configured_cap() {
    isolated(|| assert_eq!(block_size_given(Some(1024), 1300), "1024"));
}

#[test]
fn no_spelling_reaches_a_file_that_is_not_served() {
    isolated(|| {
        let site = site(|_| ());
        let content = site.put("undionly.kpxe", 600);
        assert_eq!(Client::new(&site).download("\\UNDIONLY.KPXE"), content);
        site.put("secret", 1);
        let whole_path = site.boot_dir.path().join("secret");
        for name in ["secret", "grub\\..\\secret", "../secret", whole_path.to_str().unwrap()] {
            let mut client = Client::new(&site);
            client.ask(name, "");
            assert_eq!(client.receive()[..4], [0, 5, 0, 1], "{name}");
        }
    });
}

#[test]
fn block_numbers_wrap_and_a_file_of_whole_blocks_ends_with_an_empty_one() {
    isolated(|| {
        let site = site(|_| ());
        let (content, mut client) = (site.put("initramfs", 8 * 66_000), Client::new(&site));
        client.ask("initramfs", "blksize 8 windowsize 8 ");
        client.receive();
        client.send(&[0, 4, 0, 0]);
        assert!(client.blocks(8, 8) == content);
    });
}

#[test]
fn repeats_start_no_second_transfer_and_only_the_timer_sends_again() {
    isolated(|| {
        let site = site(|_| ());
        let (mut client, mut quitter) = (Client::new(&site), Client::new(&site));
        site.put("undionly.kpxe", 5000);
        client.ask("undionly.kpxe", "");
        assert_eq!(client.receive()[..4], [0, 3, 0, 1]);
        let transfer = client.transfer;
        client.ask("undionly.kpxe", "");
        quitter.ask("undionly.kpxe", "");
        quitter.receive();
        quitter.send(&[0, 4, 0, 1]);
        quitter.send(b"\0\x05\0\0\0");
        assert_eq!(site.expect(EventKind::Tftp, "stopped after 512 of 5000").severity, Severity::Info);

        (0..50).for_each(|_| client.send(&[0, 4, 0, 1]));
        client.socket.set_read_timeout(Some(SILENCE)).unwrap();
        let heard: Vec<_> = std::iter::from_fn(|| client.socket.recv_from(&mut [0; 600]).ok()).collect();
        assert!(heard.len() < 10 && heard.iter().all(|(_, from)| *from == transfer), "{heard:?}");
        client.socket.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(client.receive()[..4], [0, 3, 0, 2]);
    });
}

#[test]
fn grub_is_led_to_its_nodes_own_script_without_warnings() {
    isolated(|| {
        let site = site(|_| ());
        for optional in ["revocations_sbat.efi", "shim_certificate_0.efi", "/grub/x86_64-efi/fs.lst"] {
            let mut client = Client::new(&site);
            client.ask(optional, "");
            assert_eq!(client.receive()[..4], [0, 5, 0, 1]);
        }
        let text = |name: &str| String::from_utf8(Client::new(&site).download(name)).unwrap();
        let start = text("/grub/grub.cfg").replace("$net_default_mac", &MAC.to_string());
        let script = text(start.lines().find_map(|line| line.strip_prefix("source ")).unwrap());
        assert!(script.contains(&format!("\nlinux /vmlinuz 'undercroft.mac={MAC}' ")), "{script}");
        site.expect(EventKind::BootScript, "boots the agent");
    });
}

#[test]
fn one_address_has_at_most_sixteen_transfers() {
    isolated(|| {
        let site = site(|_| ());
        let content = site.put("undionly.kpxe", 512 * 40);
        let mut clients: Vec<Client> = Vec::new();
        for _ in 0..17 {
            // Each round moves the earlier ones on, so that none falls silent on a slow machine.
            for client in &mut clients {
                let block = client.receive();
                client.send(&[0, 4, block[2], block[3]]);
            }
            let client = Client::new(&site);
            client.ask("undionly.kpxe", "");
            clients.push(client);
        }
        assert_eq!(clients[16].receive(), b"\0\x05\0\0more than 16 transfers at once\0");
        site.expect(EventKind::Tftp, "refused more than 16 transfers at once from");
        clients[0].send(b"\0\x05\0\0\0");
        site.expect(EventKind::Tftp, "the client ended it");
        assert_eq!(Client::new(&site).download("undionly.kpxe"), content);
    });
}
