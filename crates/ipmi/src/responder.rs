//! The BMC's side: discovery, logins and sessions for one administrator account.

use ipmi_rs_core::connection::NetFn;

use crate::channel::Channel;
use crate::command::{ADMINISTRATOR, Code, Request, USER};
use crate::crypto::{self, Suite};
use crate::handshake::{self, Credentials, Handshake, Status, proves};
use crate::wire::{self, Frame, Packet, Reader, kind};

/// For logins and for open sessions alike. One more ends the one that has been idle longest, so no clock is
/// needed and leaked sessions lock nobody out.
pub(crate) const MAX_SESSIONS: usize = 16;
const AUTH_CAPABILITIES: u8 = 0x38;
const CIPHER_SUITES: u8 = 0x54;
const LAN_CHANNEL: u8 = 1;

pub struct Responder {
    credentials: Credentials,
    guid: [u8; 16],
    logins: Vec<Handshake>,
    sessions: Vec<Open>,
}

struct Open {
    /// Kept so that a lost RAKP 4 can be sent again.
    handshake: Handshake,
    channel: Channel,
    privilege: u8,
    newest_seen: Option<u32>,
}

impl Responder {
    pub fn new(credentials: Credentials, guid: [u8; 16]) -> Self {
        Self { credentials, guid, logins: Vec::new(), sessions: Vec::new() }
    }

    /// The datagram to send back, if any. `carry_out` gets each authorised request that is not about the
    /// session itself, and returns the data of the reply.
    pub fn receive(
        &mut self,
        datagram: &[u8],
        carry_out: impl FnOnce(Request) -> Result<Vec<u8>, Code>,
    ) -> Option<Vec<u8>> {
        if let Some(payload) = wire::decode_legacy(datagram) {
            return Some(wire::encode_legacy(&describe(payload)?));
        }
        let packet = Packet::decode(datagram)?;
        match packet.kind {
            kind::PLAIN => Some(Packet::outside_session(kind::PLAIN, &describe(packet.payload)?)),
            kind::OPEN_REQUEST => self.offer(Reader(packet.payload)),
            kind::RAKP_1 => self.challenge(Reader(packet.payload)),
            kind::RAKP_3 => self.confirm(Reader(packet.payload)),
            _ => self.serve(packet.session, datagram, carry_out),
        }
    }

    fn offer(&mut self, mut reader: Reader<'_>) -> Option<Vec<u8>> {
        let ([tag, level, _, _], console_id) = (reader.array()?, reader.u32()?);
        let Some(suite) = handshake::decode_suite(reader.array()?) else {
            return Some(handshake::packet(
                kind::OPEN_RESPONSE,
                [tag, Status::NO_SUITE.0, 0],
                console_id,
                &[],
            ));
        };
        let login = Handshake {
            suite,
            credentials: self.credentials.clone(),
            role: 0,
            console_id,
            bmc_id: crypto::random_id(),
            console_nonce: [0; 16],
            bmc_nonce: crypto::random(),
            guid: self.guid,
        };
        let rest = [&login.bmc_id.to_le_bytes()[..], &handshake::encode_suite(suite)].concat();
        push_bounded(&mut self.logins, login);
        // Level zero asks for the highest there is.
        let level = if level == 0 { ADMINISTRATOR } else { level.min(ADMINISTRATOR) };
        Some(handshake::packet(kind::OPEN_RESPONSE, [tag, 0, level], console_id, &rest))
    }

    fn challenge(&mut self, mut reader: Reader<'_>) -> Option<Vec<u8>> {
        let ([tag, _, _, _], id, nonce) = (reader.array()?, reader.u32()?, reader.array()?);
        let [role, _, _, length] = reader.array()?;
        let user = reader.bytes(length.into())?;
        let login = self.logins.iter_mut().find(|login| login.bmc_id == id)?;
        let (status, rest) = if user != login.credentials.user {
            (Status::UNKNOWN_USER, Vec::new())
        } else if !(USER..=ADMINISTRATOR).contains(&(role & 0x0f)) {
            (Status::INVALID_ROLE, Vec::new())
        } else {
            (login.role, login.console_nonce) = (role, nonce);
            (Status::OK, [&login.bmc_nonce[..], &login.guid, &login.bmc_proof()].concat())
        };
        Some(handshake::packet(kind::RAKP_2, [tag, status.0, 0], login.console_id, &rest))
    }

    fn confirm(&mut self, mut reader: Reader<'_>) -> Option<Vec<u8>> {
        let ([tag, status, _, _], id) = (reader.array()?, reader.u32()?);
        if Status(status) != Status::OK {
            self.logins.retain(|login| login.bmc_id != id);
            return None;
        }
        let open = self.sessions.iter().map(|open| &open.handshake);
        let login = self.logins.iter().chain(open).find(|login| login.bmc_id == id && login.role != 0)?;
        if !proves(&mut reader, &login.console_proof())? {
            return Some(handshake::packet(
                kind::RAKP_4,
                [tag, Status::BAD_PROOF.0, 0],
                login.console_id,
                &[],
            ));
        }
        let reply = handshake::packet(kind::RAKP_4, [tag, 0, 0], login.console_id, &login.key_proof());
        if let Some(index) = self.logins.iter().position(|login| login.bmc_id == id) {
            let handshake = self.logins.remove(index);
            let channel = handshake.bmc_channel();
            push_bounded(&mut self.sessions, Open { handshake, channel, privilege: USER, newest_seen: None });
        }
        Some(reply)
    }

    fn serve(
        &mut self,
        id: u32,
        datagram: &[u8],
        carry_out: impl FnOnce(Request) -> Result<Vec<u8>, Code>,
    ) -> Option<Vec<u8>> {
        let (index, open) = self.sessions.iter().enumerate().find(|(_, open)| open.handshake.bmc_id == id)?;
        let (sequence, frame) = open.channel.open(datagram).filter(|(n, _)| Some(*n) > open.newest_seen)?;
        let mut open = self.sessions.remove(index);
        open.newest_seen = Some(sequence);
        let request = Request::decode(&frame.message);
        let outcome = request.and_then(|request| match request {
            Request::SetPrivilege(level) => open.set_privilege(level),
            Request::CloseSession(named) if named == id => Ok(Vec::new()),
            Request::CloseSession(_) => Err(Code::UNKNOWN_SESSION),
            _ if request.privilege() > open.privilege => Err(Code::NO_PRIVILEGE),
            _ => carry_out(request),
        });
        let data = outcome.map_or_else(|code| vec![code.0], |data| [&[0][..], &data].concat());
        let reply = open.channel.seal(&frame.response(data));
        if request != Ok(Request::CloseSession(id)) {
            self.sessions.push(open);
        }
        Some(reply)
    }
}

impl Open {
    fn set_privilege(&mut self, level: u8) -> Result<Vec<u8>, Code> {
        if level > self.handshake.role & 0x0f {
            return Err(Code::ABOVE_LIMIT);
        }
        // Level zero only asks what the level is.
        if level != 0 {
            self.privilege = level;
        }
        Ok(vec![self.privilege])
    }
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() == MAX_SESSIONS {
        list.remove(0);
    }
    list.push(item);
}

/// Answers the two questions that are allowed outside a session (§22.13 and §22.15).
fn describe(payload: &[u8]) -> Option<Vec<u8>> {
    let frame =
        Frame::decode(payload).filter(|frame| frame.message.netfn_raw() == NetFn::App.request_value())?;
    let data = match (frame.message.cmd(), frame.message.data()) {
        // IPMI 2.0 only, and named users only.
        (AUTH_CAPABILITIES, [_, _]) => vec![0x80, 0x04, 0x02, 0, 0, 0, 0],
        (CIPHER_SUITES, [_, _, page]) if page & 0x3f == 0 => {
            Suite::ALL.into_iter().flat_map(record).collect()
        }
        (CIPHER_SUITES, [_, _, _]) => Vec::new(),
        _ => return None,
    };
    Some(frame.response([&[0, LAN_CHANNEL][..], &data].concat()).encode())
}

fn record(suite: Suite) -> [u8; 5] {
    let [authentication, integrity, confidentiality] = suite.algorithms();
    [0xc0, suite.number(), authentication, 0x40 | integrity, 0x80 | confidentiality]
}
