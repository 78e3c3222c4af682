//! The API and the BMCs, at the same loopback ports outside the namespace and inside it. A socket stays in
//! the namespace in which it was opened.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use undercroft_model::BmcProtocol;

use crate::machine::Machine;
use crate::rack::Node;
use crate::vbmc;

const NO_SOCKETS: &str = "cannot open a socket for each BMC; ask for fewer nodes, or raise `ulimit -Hn`";

/// Later machines' BMCs are only inside, since a second socket for each would pass a usual limit of 20,000.
const MOST_OUTSIDE: usize = 2048;

pub(super) struct Doors {
    api: TcpListener,
    api_port: u16,
    bmcs: Vec<Bmc>,
}

struct Bmc {
    protocol: BmcProtocol,
    port: u16,
    sockets: Vec<Socket>,
}

enum Socket {
    Ipmi(UdpSocket),
    Redfish(TcpListener),
}

impl Doors {
    pub(super) fn open_outside(nodes: &[Node]) -> Result<Self> {
        let api = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1")?;
        let bmcs = nodes.iter().take(MOST_OUTSIDE).map(Bmc::open).collect::<Result<_>>()?;
        Ok(Self { api_port: api.local_addr()?.port(), api, bmcs })
    }

    /// The namespace is new, so the ports are free. The server binds the API's itself.
    pub(super) fn open_inside(mut self, nodes: &[Node]) -> Result<Self> {
        for bmc in &mut self.bmcs {
            bmc.sockets.push(Socket::bind(bmc.protocol, bmc.port).context(NO_SOCKETS)?);
        }
        let _kept_free = TcpListener::bind((Ipv4Addr::LOCALHOST, self.api_port))?;
        for node in nodes.iter().skip(MOST_OUTSIDE) {
            self.bmcs.push(Bmc::open(node)?);
        }
        Ok(self)
    }

    pub(super) fn api_port(&self) -> u16 {
        self.api_port
    }

    pub(super) fn bmc_ports(&self) -> Vec<u16> {
        self.bmcs.iter().map(|bmc| bmc.port).collect()
    }

    /// Serves until the runtime stops. `machines` are in the order of the nodes.
    pub(super) fn serve(self, machines: &[Arc<Machine>], with_api: bool) -> io::Result<()> {
        if with_api {
            tokio::spawn(relay(listener(self.api)?, self.api_port));
        }
        for (bmc, machine) in self.bmcs.into_iter().zip(machines) {
            bmc.sockets.into_iter().try_for_each(|socket| socket.serve(machine.clone()))?;
        }
        Ok(())
    }
}

impl Bmc {
    fn open(node: &Node) -> Result<Self> {
        let socket = Socket::bind(node.spec.bmc, 0).context(NO_SOCKETS)?;
        Ok(Self { protocol: node.spec.bmc, port: socket.port()?, sockets: vec![socket] })
    }
}

impl Socket {
    fn bind(protocol: BmcProtocol, port: u16) -> io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, port);
        match protocol {
            BmcProtocol::Ipmi => UdpSocket::bind(address).map(Self::Ipmi),
            _ => TcpListener::bind(address).map(Self::Redfish),
        }
    }

    fn port(&self) -> io::Result<u16> {
        let address = match self {
            Self::Ipmi(socket) => socket.local_addr(),
            Self::Redfish(socket) => socket.local_addr(),
        };
        Ok(address?.port())
    }

    fn serve(self, machine: Arc<Machine>) -> io::Result<()> {
        let login = machine.node.login.clone();
        match self {
            Self::Ipmi(socket) => {
                socket.set_nonblocking(true)?;
                tokio::spawn(vbmc::serve_ipmi(socket.try_into()?, login, machine))
            }
            Self::Redfish(socket) if machine.node.spec.bmc == BmcProtocol::Redfish => {
                tokio::spawn(vbmc::serve_redfish_tls(listener(socket)?, login, machine))
            }
            Self::Redfish(socket) => tokio::spawn(vbmc::serve_redfish(listener(socket)?, login, machine)),
        };
        Ok(())
    }
}

fn listener(socket: TcpListener) -> io::Result<tokio::net::TcpListener> {
    socket.set_nonblocking(true)?;
    socket.try_into()
}

async fn relay(outside: tokio::net::TcpListener, port: u16) {
    loop {
        let Ok((mut client, _)) = outside.accept().await else {
            // Out of descriptors, most likely; some will be closed soon.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // A failure closes the client's connection, which is how it learns of it.
        tokio::spawn(async move {
            let mut server = tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
