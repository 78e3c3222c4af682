//! A TFTP download, as a PXE ROM makes it (RFC 1350, with RFC 2348's block size and RFC 7440's window).

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UdpSocket;

pub(super) const PORT: u16 = 69;
/// What Ethernet's MTU leaves for UDP's payload.
const UNFRAGMENTED_BYTES: usize = 1472;
const WAIT: Duration = Duration::from_secs(1);
const TRIES: u32 = 10;
/// No loader is this large.
const MOST_BYTES: usize = 16 << 20;

const READ: u8 = 1;
const DATA: u8 = 3;
const ACK: u8 = 4;
const ERROR: u8 = 5;
const OPTIONS_ACK: u8 = 6;

/// The options of a request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asking {
    Nothing,
    BlockSize,
    LargeBlocks,
    TinyBlocks,
}

#[derive(Clone, Copy)]
pub(super) struct Habits {
    pub asking: Asking,
    /// Sends each packet twice.
    pub doubles: bool,
}

/// Asks for a file's size and then aborts, as UEFI firmware does before it allocates a buffer.
pub(super) async fn probe_size(own: Ipv4Addr, server: SocketAddr, name: &str) -> Result<usize> {
    let (socket, mut buffer) = (bind(own).await?, [0; 2048]);
    for _ in 0..TRIES {
        socket.send_to(&request(name, "tsize\x000\0"), server).await?;
        if let Ok(received) = tokio::time::timeout(WAIT, socket.recv_from(&mut buffer)).await {
            let (length, peer) = received?;
            socket.send_to(&[0, ERROR, 0, 8, 0], peer).await?;
            let size = buffer[..length].strip_prefix(&[0, OPTIONS_ACK]).and_then(|all| option(all, "tsize"));
            return size.with_context(|| format!("TFTP gave no size for {name}"));
        }
    }
    bail!("TFTP of {name} timed out")
}

async fn bind(own: Ipv4Addr) -> Result<UdpSocket> {
    UdpSocket::bind((own, 0)).await.with_context(|| format!("cannot take the address {own}"))
}

fn request(name: &str, options: &str) -> Vec<u8> {
    [&[0, READ], format!("{name}\0octet\0{options}").as_bytes()].concat()
}

fn option(options: &[u8], name: &str) -> Option<usize> {
    let options = String::from_utf8_lossy(options).to_lowercase();
    options.split('\0').skip_while(|word| *word != name).nth(1)?.parse().ok()
}

pub(super) async fn fetch(own: Ipv4Addr, server: SocketAddr, name: &str, habits: Habits) -> Result<Vec<u8>> {
    let socket = bind(own).await?;
    let mut download = Download::new(name, habits.asking);
    let send = async |packet: &[u8], to: SocketAddr| {
        for _ in 0..=u8::from(habits.doubles) {
            socket.send_to(packet, to).await?;
        }
        anyhow::Ok(())
    };
    // The server answers from a port of the transfer's own.
    let (mut peer, mut buffer, mut silences, mut surplus) = (server, [0; 2048], 0, 0);
    send(&download.last_sent, peer).await?;
    while !download.complete {
        match tokio::time::timeout(WAIT, socket.recv_from(&mut buffer)).await {
            Ok(Ok((length, _))) if length > UNFRAGMENTED_BYTES => continue,
            Ok(received) => {
                let (length, sender) = received?;
                if (peer != server && sender != peer) || !download.receive(&buffer[..length])? {
                    surplus += 1;
                    // One may be the work of the server's timer.
                    ensure!(!habits.doubles || surplus < 2, "TFTP of {name} answers each packet twice");
                    continue;
                }
                (peer, silences) = (sender, 0);
                if !download.is_due() {
                    continue;
                }
            }
            Err(_) => {
                silences += 1;
                ensure!(silences < TRIES, "TFTP of {name} timed out");
            }
        }
        download.unacknowledged = 0;
        send(&download.last_sent, peer).await?;
    }
    Ok(download.content)
}

struct Download {
    asking: Asking,
    content: Vec<u8>,
    block: u16,
    block_bytes: usize,
    window: usize,
    unacknowledged: usize,
    last_sent: Vec<u8>,
    complete: bool,
}

impl Download {
    fn new(name: &str, asking: Asking) -> Self {
        let options = match asking {
            Asking::Nothing => "",
            Asking::BlockSize => "blksize\x001468\0",
            Asking::LargeBlocks => "blksize\x008192\0",
            Asking::TinyBlocks => "blksize\x008\0windowsize\x008\0",
        };
        Self {
            asking,
            content: Vec::new(),
            block: 0,
            block_bytes: 512,
            window: 1,
            unacknowledged: 0,
            last_sent: request(name, options),
            complete: false,
        }
    }

    /// Whether the server is waiting for an acknowledgement.
    fn is_due(&self) -> bool {
        self.complete || self.content.is_empty() || self.unacknowledged >= self.window
    }

    /// Whether the packet moved the transfer on, in which case `last_sent` is its acknowledgement.
    fn receive(&mut self, packet: &[u8]) -> Result<bool> {
        match packet {
            [0, OPTIONS_ACK, options @ ..] if self.content.is_empty() => {
                ensure!(self.asking != Asking::Nothing, "TFTP answered with options that were not asked for");
                self.block_bytes = option(options, "blksize").unwrap_or(512);
                self.window = option(options, "windowsize").unwrap_or(1);
            }
            [0, DATA, high, low, data @ ..]
                if u16::from_be_bytes([*high, *low]) == self.block.wrapping_add(1) =>
            {
                self.block = self.block.wrapping_add(1);
                self.unacknowledged += 1;
                self.content.extend(data);
                self.complete = data.len() < self.block_bytes;
                ensure!(self.content.len() <= MOST_BYTES, "the TFTP file is too large for a loader");
            }
            [0, ERROR, _, _, message @ ..] => {
                bail!("TFTP was refused: {}", String::from_utf8_lossy(message).trim_end_matches('\0'))
            }
            _ => return Ok(false),
        }
        self.last_sent = [[0, ACK], self.block.to_be_bytes()].concat();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_block_is_taken_once_and_a_short_one_ends_the_file() {
        let mut download = Download::new("loader", Asking::BlockSize);
        assert!(download.receive(b"\0\x06BLKSIZE\08\0").unwrap());
        assert_eq!(download.last_sent, [0, ACK, 0, 0]);
        assert!(download.receive(b"\0\x03\0\x01abcdefgh").unwrap());
        assert!(!download.receive(b"\0\x03\0\x01abcdefgh").unwrap() && !download.complete);
        assert!(download.receive(b"\0\x03\0\x02").unwrap() && download.complete);
        assert_eq!((&download.content[..], &download.last_sent[..]), (&b"abcdefgh"[..], &[0, ACK, 0, 2][..]));
    }

    #[test]
    fn a_refusal_keeps_its_reason() {
        let error =
            Download::new("loader", Asking::BlockSize).receive(b"\0\x05\0\x01no such file\0").unwrap_err();
        assert_eq!(error.to_string(), "TFTP was refused: no such file");
    }
}
