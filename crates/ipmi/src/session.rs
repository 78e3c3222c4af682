//! The client's side of an open session: one request at a time, matched to its reply.

use crate::channel::Channel;
use crate::command::{Code, Request};
use crate::wire::Frame;

pub struct Session {
    channel: Channel,
    bmc_id: u32,
    request: Frame,
    answered: bool,
    newest_seen: u32,
}

impl Session {
    pub(crate) fn new(channel: Channel, bmc_id: u32) -> Self {
        let request = Frame::request(0, Request::ADMINISTRATOR.into());
        Self { channel, bmc_id, request, answered: false, newest_seen: 0 }
    }

    /// The request that ends this session.
    pub fn closing(&self) -> Request {
        Request::CloseSession(self.bmc_id)
    }

    /// Makes `request` the current one. Replies to earlier ones are dropped from now on.
    pub fn start(&mut self, request: Request) {
        self.request = Frame::request((self.request.number + 1) % 64, request.into());
        self.answered = false;
    }

    /// The current request, to send or to send again. Each copy has a new session sequence number, or the
    /// BMC would drop it as a replay.
    pub fn packet(&mut self) -> Vec<u8> {
        self.channel.seal(&self.request)
    }

    /// The first reply to the current request; `None` for any other datagram.
    pub fn receive(&mut self, datagram: &[u8]) -> Option<Result<Vec<u8>, Code>> {
        let (sequence, frame) = self.channel.open(datagram)?;
        // Request numbers repeat after 64, so a very late reply is known only by its sequence number.
        if self.answered || sequence < self.newest_seen || !frame.answers(&self.request) {
            return None;
        }
        let (&code, data) = frame.message.data().split_first()?;
        (self.answered, self.newest_seen) = (true, sequence);
        Some(if code == 0 { Ok(data.to_vec()) } else { Err(Code(code)) })
    }
}
