//! The UDP socket of one IPMI session, and retransmission over it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};
use undercroft_ipmi::{Code, Login, LoginError, MAX_PACKET, Progress, Request, Session};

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

impl Question for Session {
    type Answer = Result<Vec<u8>, Code>;

    fn packet(&mut self) -> Vec<u8> {
        self.packet()
    }

    fn receive(&mut self, datagram: &[u8]) -> Option<Self::Answer> {
        self.receive(datagram)
    }
}

/// Each login gets a new one, since some BMCs know a session by its source port.
pub(super) struct Link {
    socket: UdpSocket,
    first_wait: Duration,
}

impl Link {
    pub(super) async fn connect(bmc: SocketAddr, first_wait: Duration) -> io::Result<Self> {
        let any = if bmc.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
        socket.connect(bmc).await?;
        Ok(Self { socket, first_wait })
    }

    /// Sends with doubling waits; `None` if nothing has answered by `deadline`.
    pub(super) async fn ask<Q: Question>(
        &self,
        question: &mut Q,
        deadline: Instant,
    ) -> io::Result<Option<Q::Answer>> {
        let mut wait = self.first_wait;
        let mut buffer = [0; MAX_PACKET];
        while Instant::now() < deadline {
            self.socket.send(&question.packet()).await?;
            let until = deadline.min(Instant::now() + wait);
            while let Ok(length) = timeout_at(until, self.socket.recv(&mut buffer)).await {
                if let Some(answer) = question.receive(&buffer[..length?]) {
                    return Ok(Some(answer));
                }
            }
            wait *= 2;
        }
        Ok(None)
    }

    /// Sends once. If that is lost, the BMC's own idle timer does the same job later.
    pub(super) fn farewell(&self, packet: &[u8]) {
        let _ = self.socket.try_send(packet);
    }
}

/// An open session, which is closed however its owner ends: by error, by cancellation or in good order.
pub(super) struct Connection {
    link: Link,
    session: Session,
    closed: bool,
    pub last_answer: Instant,
}

impl Connection {
    pub(super) fn new(link: Link, session: Session) -> Self {
        Self { link, session, closed: false, last_answer: Instant::now() }
    }

    pub(super) fn closing(&self) -> Request {
        self.session.closing()
    }

    pub(super) async fn ask(
        &mut self,
        request: Request,
        deadline: Instant,
    ) -> io::Result<Option<Result<Vec<u8>, Code>>> {
        self.session.start(request);
        let answer = self.link.ask(&mut self.session, deadline).await?;
        if answer.is_some() {
            self.last_answer = Instant::now();
            self.closed = request == self.closing();
        }
        Ok(answer)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.closed {
            self.session.start(self.closing());
            self.link.farewell(&self.session.packet());
        }
    }
}
