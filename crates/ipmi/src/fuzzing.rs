//! Entry points for the targets in `fuzz/`.
//!
//! A fuzzer cannot guess a random id or a signature. So the two ends log in as usual, and its bytes either
//! damage their packets or are sealed with their keys.

use ipmi_rs_core::connection::Message;

use crate::channel::Channel;
use crate::command::ADMINISTRATOR;
use crate::wire::{Frame, Packet, kind};
use crate::*;

/// Answers each request with nothing, and returns serial payloads as they came.
struct Echo;

impl Device for Echo {
    fn carry_out(&mut self, _: u32, _: Request) -> Result<Vec<u8>, Code> {
        Ok(Vec::new())
    }

    fn serial(&mut self, _: u32, payload: &[u8]) -> Option<Vec<u8>> {
        Some(payload.to_vec())
    }
}

fn ends(suite: Suite) -> (Login, Responder) {
    let credentials = Credentials::new("admin", "secret").expect("they are short enough");
    (Login::new(credentials.clone(), suite, ADMINISTRATOR), Responder::new(credentials, [7; 16]))
}

/// XORs each packet of a login with the next mask. A mask that is longer than its packet takes its place.
pub fn login<'a>(suite: Suite, mut masks: impl Iterator<Item = &'a [u8]>) {
    let mut damage = |mut packet: Vec<u8>| match masks.next().unwrap_or_default() {
        mask if mask.len() > packet.len() => mask.to_vec(),
        mask => {
            packet.iter_mut().zip(mask).for_each(|(byte, change)| *byte ^= change);
            packet
        }
    };
    let (mut client, mut bmc) = ends(suite);
    for _ in 0..8 {
        let Some(reply) = bmc.receive(&damage(client.packet()), &mut Echo) else { continue };
        if let Some(Ok(Progress::Open(mut session))) = client.receive(&damage(reply)) {
            assert!(bmc.is_open(session.id()), "the client was let in by a BMC that has no session for it");
            if let Some(reply) = bmc.receive(&damage(session.packet()), &mut Echo) {
                assert!(session.receive(&damage(reply)).is_none_or(|answer| answer == Ok(Vec::new())));
            }
            return;
        }
    }
}

/// Sends a BMC each of `requests`: a network function, a command and its data. Every one gets an answer.
pub fn requests<'a>(suite: Suite, requests: impl Iterator<Item = &'a [u8]>) {
    let (mut client, mut bmc) = ends(suite);
    for _ in 0..3 {
        let reply = bmc.receive(&client.packet(), &mut Echo).expect("the BMC answers a login");
        client.receive(&reply);
    }
    let mut channel = client.channel();
    for bytes in requests {
        let [netfn, command, data @ ..] = bytes else { continue };
        let request = Frame::request(1, Message::new_raw(netfn & 0x3e, *command, data.to_vec()));
        let decoded = Request::decode(&request.message, 0);
        if let Ok(decoded) = decoded {
            assert_eq!(Request::decode(&decoded.into(), 0), Ok(decoded));
        }
        bmc.receive(&Packet::outside_session(kind::PLAIN, &request.encode()), &mut Echo);
        bmc.receive(&channel.seal(kind::SERIAL, bytes), &mut Echo).expect("the console echoes");
        let reply = bmc.receive(&channel.seal(kind::SEALED, &request.encode()), &mut Echo);
        let (_, content) = reply.and_then(|reply| channel.open(kind::SEALED, &reply)).expect("a reply");
        assert!(Frame::decode(&content).is_some_and(|reply| reply.answers(&request)));
    }
}

/// Sends a client each of `payloads`: as a whole message, as the data of a reply, and on the console.
pub fn replies<'a>(suite: Suite, payloads: impl Iterator<Item = &'a [u8]>) {
    let mut bmc = Channel::new(suite, b"key", 1, 2);
    let (mut session, mut console) = (Session::new(Channel::new(suite, b"key", 2, 1), 1), Sol::new(20));
    for payload in payloads {
        session.start(Request::BootFlags);
        let (_, request) = bmc.open(kind::SEALED, &session.packet()).expect("the keys agree");
        let reply = Frame::decode(&request).expect("a request").response(payload.to_vec()).encode();
        let answers = [payload, &reply].map(|content| session.receive(&bmc.seal(kind::SEALED, content)));
        assert_eq!(answers.iter().flatten().count(), usize::from(!payload.is_empty()));
        if let Some(flags) = BootFlags::from_reply(payload) {
            assert_eq!(BootFlags::from_reply(&flags.to_reply()), Some(flags));
        }

        assert_eq!(session.receive_serial(&bmc.seal(kind::SERIAL, payload)).as_deref(), Some(payload));
        console.push(payload);
        assert!(console.poll(payload.len() % 2 == 0).is_none_or(|sent| sent.len() <= 20));
        assert!(console.receive(payload, true).bytes.len() <= payload.len());
    }
}
