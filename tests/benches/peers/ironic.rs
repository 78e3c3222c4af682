//! Ironic in one process, on SQLite, with fake hardware and no authentication.

use std::process::Command;

use tempfile::TempDir;
use undercroft_tests::Ran;

use crate::measure::Daemon;
use crate::python_peer;

pub(crate) const URL: &str = "http://127.0.0.1:16385";
const FAKES: &str = "bios boot console deploy firmware inspect management power raid rescue vendor";

pub(crate) struct Ironic(TempDir);

impl Ironic {
    pub(crate) fn install() -> Self {
        let ironic = Self(tempfile::tempdir().unwrap());
        let dir = ironic.0.path().display();
        let fakes =
            String::from_iter(FAKES.split(' ').map(|kind| format!("enabled_{kind}_interfaces = fake\n")));
        let config = format!(
            "[DEFAULT]\nauth_strategy = noauth\nrpc_transport = none\nstate_path = {dir}\nhost = bench\n\
             my_ip = 127.0.0.1\nenabled_hardware_types = fake-hardware\n{fakes}\
             enabled_network_interfaces = noop\nenabled_storage_interfaces = noop\n\
             [api]\nhost_ip = 127.0.0.1\nport = 16385\n[database]\nconnection = sqlite:///{dir}/ironic.db\n\
             [dhcp]\ndhcp_provider = none\n[service_catalog]\nauth_type = none\nendpoint_override = {URL}\n"
        );
        std::fs::write(ironic.0.path().join("ironic.conf"), config).unwrap();
        Ran::from(ironic.command("ironic-dbsync").arg("create_schema")).succeeded();
        ironic
    }

    pub(crate) fn start(&self) -> Daemon {
        Daemon::start(&mut self.command("ironic"))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(python_peer(program));
        command.current_dir(&self.0).args(["--config-file", "ironic.conf"]);
        command
    }
}
