//! A lab whose server is the test's own, to kill and to start again.

use std::fs::File;
use std::process::{Child, Stdio};

use super::{Site, first_line};
use crate::{binary, eventually};

/// The port is free, since the lab's network is new.
const LISTEN: &str = "127.0.0.1:6385";
const CTLPLANE: &str = "[ctlplane]\ninterface = 'ctlplane'\naddress = '198.18.0.1/16'\n\
                        pool = { start = '198.18.0.10', end = '198.18.0.99' }\n";

impl Site {
    /// `undercroft lab up --no-server` with these options. Every command runs in its network.
    pub fn rack(options: &str) -> Self {
        let mut site = Self::new();
        let mut lab = site.command(&format!("lab up --no-server --json --dir lab {options}"));
        let list =
            first_line(site.rack.insert(lab.stdout(Stdio::piped()).stderr(site.log()).spawn().unwrap()));
        assert!(!list.is_empty(), "{}", site.read("log"));
        site
    }

    /// Available sim machines, the images `small` and `large`, and a server whose file begins with `config`.
    pub fn with_own_server(nodes: usize, config: &str) -> Self {
        let mut site = Self::rack(&format!("--machines sim --nodes {nodes}"));
        site.write("config.toml", format!("{config}\n{CTLPLANE}"));
        site.url = format!("http://{LISTEN}");
        site.start();
        site.token = site.read("lab/server/admin-token").trim().to_owned();

        site.run("node import lab/instackenv.json").succeeded();
        let names = Vec::from_iter((0..nodes).map(|index| format!("node{index}")));
        site.run(&format!("node provide {} --yes", names.join(" "))).succeeded();
        // Their agents would stand by.
        site.run(&format!("node power {} off --yes", names.join(" "))).succeeded();
        site.add_image("small", "");
        site.add_large_image("large");
        site
    }

    pub fn start(&mut self) {
        self.start_under("exec \"$@\"", &["sh"]);
    }

    /// Starts the server through a `script` that ends by running its arguments. `shell` is a command for `sh`.
    pub fn start_under(&mut self, script: &str, shell: &[&str]) {
        let log = File::options().create(true).append(true).open(self.path("lab/server.log")).unwrap();
        let mut command = self.program(shell[0]);
        command.args(&shell[1..]).args(["-ec", script, "sh"]).arg(binary());
        command.args(["serve", "--config", "config.toml", "--data-dir", "lab/server", "--listen", LISTEN]);
        assert!(
            self.process.replace(command.stderr(log).spawn().unwrap()).is_none(),
            "a server runs already"
        );
        eventually("the server answers", || {
            assert!(self.process.as_mut().unwrap().try_wait().unwrap().is_none(), "the server has ended");
            self.curl(&format!("{}/healthz", self.url), &[]).0 == 200
        });
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        let mut server = self.take_server();
        assert!(server.try_wait().unwrap().is_none(), "the server has ended by itself");
        server.kill().unwrap();
        server.wait().unwrap();
    }

    /// The caller must end it.
    pub fn take_server(&mut self) -> Child {
        self.process.take().unwrap()
    }

    pub fn server_pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }
}
