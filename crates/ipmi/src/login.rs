//! The client's side of Open Session and RAKP 1 to 4.

use crate::crypto::{self, Suite};
use crate::handshake::{self, Credentials, Handshake, Status, proves};
use crate::session::Session;
use crate::wire::{Packet, Reader, kind};

/// Asks the BMC to find the user by name alone, not by name and privilege.
const NAME_ONLY_LOOKUP: u8 = 0x10;

/// One attempt to log in.
pub struct Login {
    handshake: Handshake,
    awaited: Awaited,
    tag: u8,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Awaited {
    Offer = kind::OPEN_RESPONSE,
    Challenge = kind::RAKP_2,
    Confirmation = kind::RAKP_4,
}

pub enum Progress {
    /// Send the next [`Login::packet`].
    Continue,
    /// The session starts with user privilege; raise it with [`crate::Request::SetPrivilege`].
    Open(Session),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoginError {
    #[error("{0}")]
    Refused(Status),
    #[error("only a weaker cipher suite was offered")]
    WeakSuite,
    #[error("wrong password")]
    WrongPassword,
    #[error("the session keys differ, as when the BMC has a Kg key set")]
    WrongKey,
}

impl Login {
    /// `privilege` is the highest level that the session may be raised to.
    pub fn new(credentials: Credentials, suite: Suite, privilege: u8) -> Self {
        let handshake = Handshake {
            suite,
            credentials,
            role: NAME_ONLY_LOOKUP | privilege,
            console_id: crypto::random_id(),
            bmc_id: 0,
            console_nonce: crypto::random(),
            bmc_nonce: [0; 16],
            guid: [0; 16],
        };
        Self { handshake, awaited: Awaited::Offer, tag: 0 }
    }

    /// The suite asked for, or the one that the BMC has chosen instead.
    pub fn suite(&self) -> Suite {
        self.handshake.suite
    }

    /// Whether the BMC has offered a session but has yet to answer to the user name.
    pub fn awaits_challenge(&self) -> bool {
        self.awaited == Awaited::Challenge
    }

    /// The packet to send, or to send again. A BMC may start afresh on a repeat, so only the answer to the
    /// latest one counts.
    pub fn packet(&mut self) -> Vec<u8> {
        self.tag = self.tag.wrapping_add(1);
        let Self { handshake: shake, tag, .. } = &*self;
        match self.awaited {
            Awaited::Offer => {
                // The same explicit level as in RAKP 1, since some BMCs hash this one instead.
                let head = [*tag, shake.role & !NAME_ONLY_LOOKUP, 0];
                handshake::packet(
                    kind::OPEN_REQUEST,
                    head,
                    shake.console_id,
                    &handshake::encode_suite(shake.suite),
                )
            }
            Awaited::Challenge => {
                let user = &shake.credentials.user;
                let rest = [&shake.console_nonce[..], &[shake.role, 0, 0, user.len() as u8], user].concat();
                handshake::packet(kind::RAKP_1, [*tag, 0, 0], shake.bmc_id, &rest)
            }
            Awaited::Confirmation => {
                handshake::packet(kind::RAKP_3, [*tag, 0, 0], shake.bmc_id, &shake.console_proof())
            }
        }
    }

    /// The packet that frees the BMC's half-open session after [`LoginError::WrongPassword`].
    pub fn abandon(&self) -> Vec<u8> {
        handshake::packet(kind::RAKP_3, [self.tag, Status::BAD_PROOF.0, 0], self.handshake.bmc_id, &[])
    }

    /// `None` for a datagram that is stale, repeated, cut short or not ours.
    pub fn receive(&mut self, datagram: &[u8]) -> Option<Result<Progress, LoginError>> {
        let packet = Packet::decode(datagram).filter(|packet| packet.kind == self.awaited as u8)?;
        let mut reader = Reader(packet.payload);
        let [_, status] = reader.array().filter(|[tag, _]| *tag == self.tag)?;
        if Status(status) != Status::OK {
            return Some(Err(LoginError::Refused(Status(status))));
        }
        reader.bytes(2)?;
        reader.u32().filter(|id| *id == self.handshake.console_id)?;
        match self.awaited {
            Awaited::Offer => self.take_offer(reader),
            Awaited::Challenge => self.take_challenge(reader),
            Awaited::Confirmation => self.take_confirmation(reader),
        }
    }

    /// The keys that the handshake has led to, which can seal anything.
    #[cfg(feature = "fuzzing")]
    pub(crate) fn channel(&self) -> crate::channel::Channel {
        self.handshake.console_channel()
    }

    fn take_offer(&mut self, mut reader: Reader<'_>) -> Option<Result<Progress, LoginError>> {
        self.handshake.bmc_id = reader.u32()?;
        // pyghmi offers suite 3 whatever it is asked for.
        let Some(suite) = handshake::decode_suite(reader.array()?) else {
            return Some(Err(LoginError::WeakSuite));
        };
        self.handshake.suite = suite;
        self.awaited = Awaited::Challenge;
        Some(Ok(Progress::Continue))
    }

    fn take_challenge(&mut self, mut reader: Reader<'_>) -> Option<Result<Progress, LoginError>> {
        self.handshake.bmc_nonce = reader.array()?;
        self.handshake.guid = reader.array()?;
        if !proves(&mut reader, &self.handshake.bmc_proof())? {
            return Some(Err(LoginError::WrongPassword));
        }
        self.awaited = Awaited::Confirmation;
        Some(Ok(Progress::Continue))
    }

    fn take_confirmation(&self, mut reader: Reader<'_>) -> Option<Result<Progress, LoginError>> {
        if !proves(&mut reader, &self.handshake.key_proof())? {
            return Some(Err(LoginError::WrongKey));
        }
        Some(Ok(Progress::Open(Session::new(self.handshake.console_channel(), self.handshake.bmc_id))))
    }
}
