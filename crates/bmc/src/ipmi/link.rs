//! The UDP socket of one IPMI session, which its requests and its console share, and retransmission over it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::UdpSocket;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use undercroft_ipmi::{Code, Login, LoginError, MAX_PACKET, Progress, Request, Session, is_serial};

use crate::Fence;

/// Beyond this, datagrams that nobody has read are dropped, as a socket would drop them.
const QUEUED_DATAGRAMS: usize = 32;

pub(super) type Reply = Result<Vec<u8>, Code>;

/// One side of a question that is repeated until it is answered.
pub(super) trait Question {
    type Answer;
    fn packet(&mut self) -> Vec<u8>;
    fn receive(&mut self, datagram: &[u8]) -> Option<Self::Answer>;
}

impl Question for Login {
    type Answer = Result<Progress, LoginError>;

    fn packet(&mut self) -> Vec<u8> {
        self.packet()
    }

    fn receive(&mut self, datagram: &[u8]) -> Option<Self::Answer> {
        self.receive(datagram)
    }
}

impl Question for Arc<Mutex<Session>> {
    type Answer = Reply;

    fn packet(&mut self) -> Vec<u8> {
        self.lock().packet()
    }

    fn receive(&mut self, datagram: &[u8]) -> Option<Self::Answer> {
        self.lock().receive(datagram)
    }
}

/// Each login gets a new one, since some BMCs know a session by its source port.
pub(super) struct Link {
    socket: Arc<UdpSocket>,
    fence: Fence,
    first_wait: Duration,
    answers: mpsc::Receiver<io::Result<Vec<u8>>>,
    serial: broadcast::Sender<Vec<u8>>,
    sorter: JoinHandle<()>,
}

impl Link {
    pub(super) async fn connect(bmc: SocketAddr, first_wait: Duration, fence: Fence) -> io::Result<Self> {
        let any = if bmc.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = Arc::new(UdpSocket::bind(SocketAddr::new(any, 0)).await?);
        socket.connect(bmc).await?;
        let (answered, answers) = mpsc::channel(QUEUED_DATAGRAMS);
        let serial = broadcast::Sender::new(QUEUED_DATAGRAMS);
        let sorter = tokio::spawn(sort(socket.clone(), answered, serial.clone()));
        Ok(Self { socket, fence, first_wait, answers, serial, sorter })
    }

    /// Sends with doubling waits; `None` if nothing has answered by `deadline`.
    pub(super) async fn ask<Q: Question>(
        &mut self,
        question: &mut Q,
        deadline: Instant,
    ) -> io::Result<Option<Q::Answer>> {
        // What came before the question, errors included, cannot answer it.
        while self.answers.try_recv().is_ok() {}
        let mut wait = self.first_wait;
        while Instant::now() < deadline {
            self.fence.pass(self.socket.send(&question.packet())).await.map_err(io::Error::other)??;
            let until = deadline.min(Instant::now() + wait);
            while let Ok(Some(datagram)) = timeout_at(until, self.answers.recv()).await {
                if let Some(answer) = question.receive(&datagram?) {
                    return Ok(Some(answer));
                }
            }
            wait *= 2;
        }
        Ok(None)
    }

    /// Sends once. If that is lost, the BMC's own idle timer does the same job later.
    pub(super) fn farewell(&self, packet: &[u8]) {
        if self.fence.is_open() {
            let _ = self.socket.try_send(packet);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.sorter.abort();
    }
}

/// Parts the console's datagrams from the rest, so that neither reader waits for the other.
async fn sort(
    socket: Arc<UdpSocket>,
    answers: mpsc::Sender<io::Result<Vec<u8>>>,
    serial: broadcast::Sender<Vec<u8>>,
) {
    let mut buffer = [0; MAX_PACKET];
    loop {
        match socket.recv(&mut buffer).await.map(|length| buffer[..length].to_vec()) {
            Ok(datagram) if is_serial(&datagram) => drop(serial.send(datagram)),
            other => drop(answers.try_send(other)),
        }
    }
}

/// Whether a session has the BMC's console.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    No,
    /// It was granted, by a BMC that does not say who has it.
    Assumed,
    Confirmed,
}

/// An open session, which is closed however its owner ends: by error, by cancellation or in good order.
pub(super) struct Connection {
    link: Link,
    session: Arc<Mutex<Session>>,
    closed: bool,
    pub hold: Hold,
    pub last_answer: Instant,
}

impl Connection {
    pub(super) fn new(link: Link, session: Session) -> Self {
        let session = Arc::new(Mutex::new(session));
        Self { link, session, closed: false, hold: Hold::No, last_answer: Instant::now() }
    }

    pub(super) fn id(&self) -> u32 {
        self.session.lock().id()
    }

    pub(super) async fn ask(&mut self, request: Request, deadline: Instant) -> io::Result<Option<Reply>> {
        self.session.lock().start(request);
        let answer = self.link.ask(&mut self.session, deadline).await?;
        if let Some(reply) = &answer {
            self.last_answer = Instant::now();
            self.closed = matches!(request, Request::CloseSession(_)) && reply.is_ok();
        }
        Ok(answer)
    }

    pub(super) fn serial_port(&self) -> SerialPort {
        let (socket, session) = (self.link.socket.clone(), self.session.clone());
        SerialPort {
            socket,
            fence: self.link.fence.clone(),
            session,
            datagrams: self.link.serial.subscribe(),
        }
    }

    fn farewell(&self, request: Request) {
        let mut session = self.session.lock();
        session.start(request);
        self.link.farewell(&session.packet());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing the session should free its console too, but pyghmi keeps it.
        if self.hold != Hold::No {
            self.farewell(Request::DeactivateConsole);
        }
        if !self.closed {
            self.farewell(Request::CloseSession(self.id()));
        }
    }
}

/// The serial-over-LAN payloads of one [`Connection`].
pub(super) struct SerialPort {
    socket: Arc<UdpSocket>,
    fence: Fence,
    session: Arc<Mutex<Session>>,
    datagrams: broadcast::Receiver<Vec<u8>>,
}

impl SerialPort {
    /// A failure counts as a lost packet; keeping the session alive finds out whether it is more.
    pub(super) async fn send(&self, payload: &[u8]) {
        let packet = self.session.lock().serial_packet(payload);
        let _ = self.fence.pass(self.socket.send(&packet)).await;
    }

    /// `None` once the connection is gone.
    pub(super) async fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.datagrams.recv().await {
                Ok(datagram) => {
                    if let Some(payload) = self.session.lock().receive_serial(&datagram) {
                        return Some(payload);
                    }
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    }
}
