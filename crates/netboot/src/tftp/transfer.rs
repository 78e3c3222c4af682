//! One download: send a window of blocks, wait for its acknowledgement, go on.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use super::packet::{Packet, Terms, data_header};

const RESEND_AFTER: Duration = Duration::from_secs(1);
const SENDS: u32 = 8;

/// Why a transfer ended early.
#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("the client ended it")]
    Aborted,
    #[error("the client fell silent")]
    Silent,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) struct Transfer {
    /// Connected to the client, so the kernel drops what others send.
    socket: UdpSocket,
    terms: Terms,
    /// The number of the last block that was acknowledged, unwrapped.
    done: u64,
}

impl Transfer {
    pub(super) fn new(socket: UdpSocket, terms: Terms) -> Self {
        Self { socket, terms, done: 0 }
    }

    pub(super) fn bytes_done(&self) -> u64 {
        self.done * u64::from(self.terms.block_size)
    }

    pub(super) async fn send(&mut self, mut content: impl AsyncRead + Unpin) -> Result<(), Stop> {
        if let Some(acknowledgement) = self.terms.acknowledgement.take() {
            self.exchange(0, &[acknowledgement].into()).await?;
        }
        let block_size = self.terms.block_size;
        let (mut window, mut all_read) = (VecDeque::new(), false);
        loop {
            while !all_read && window.len() < self.terms.window.into() {
                // With room to spare, so that the end of the block is found without growing it.
                let mut packet = Vec::with_capacity(usize::from(block_size) + 64);
                packet.extend(data_header(self.done + 1 + window.len() as u64));
                // A short block ends the file, so a file of whole blocks is followed by an empty one.
                all_read = (&mut content).take(block_size.into()).read_to_end(&mut packet).await?
                    < block_size.into();
                window.push_back(packet);
            }
            if window.is_empty() {
                return Ok(());
            }
            let count = self.exchange(self.done + 1, &window).await?;
            window.drain(..count);
            self.done += count as u64;
        }
    }

    /// Sends `window`, whose first block is `first`, until some of it is acknowledged, and says how much.
    async fn exchange(&self, first: u64, window: &VecDeque<Vec<u8>>) -> Result<usize, Stop> {
        let mut buffer = [0; 4];
        for _ in 0..SENDS {
            for packet in window {
                self.socket.send(packet).await?;
            }
            let deadline = Instant::now() + RESEND_AFTER;
            while let Ok(length) = timeout_at(deadline, self.socket.recv(&mut buffer)).await {
                match Packet::parse(&buffer[..length?]) {
                    Some(Packet::Ack(block)) => {
                        // RFC 1123 §4.2.3.1: answering a repeated ACK would double every later block, so
                        // only the timer sends again.
                        let index = usize::from(block.wrapping_sub(first as u16));
                        if index < window.len() {
                            return Ok(index + 1);
                        }
                    }
                    Some(Packet::Error) => return Err(Stop::Aborted),
                    _ => {}
                }
            }
        }
        Err(Stop::Silent)
    }
}
