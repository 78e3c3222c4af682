//! The lab's server: an ordinary `undercroft serve`, which is not told that its nodes are virtual.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use rustix::process::Signal;
use serde_json::{Map, Value, json};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::Access;
use crate::addresses::{
    BRIDGE, MEDIA_PORT, POOL, PREFIX, RACK, RACK_GATEWAY, RACK_NETWORK, RACK_POOL, SERVER,
};
use crate::directory::Directory;
use crate::json::overlay;
use crate::options::Options;
use crate::{images, programs};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// The machines share one process's descriptors, and the server's processors.
const BOOTS_AT_ONCE: u16 = 256;
const LOG_LINES: usize = 15;
/// A lab has no slow switch or RAID controller to wait for.
const SHORT_INSPECTION: &str = "undercroft.inspect_seconds=3";

pub(super) struct Server {
    child: Child,
    directory: Directory,
    port: u16,
}

impl Server {
    pub(super) fn start(directory: &Directory, port: u16, options: &Options, has_rack: bool) -> Result<Self> {
        let pool = |(start, end)| json!({ "start": start, "end": end });
        let rack =
            json!({ "name": RACK, "cidr": RACK_NETWORK, "pool": pool(RACK_POOL), "gateway": RACK_GATEWAY });
        let kernel_args = [&images::KERNEL_ARGS[..], &[SHORT_INSPECTION]].concat();
        let mut config: Map<String, Value> = serde_json::from_value(json!({
            "data_dir": directory.server_data(),
            "listen": format!("127.0.0.1:{port}"),
            "ctlplane": {
                "interface": BRIDGE,
                "address": format!("{SERVER}/{PREFIX}"),
                "pool": pool(POOL),
                "kernel_args": kernel_args,
                "dhcp": options.dhcp,
                "racks": Vec::from_iter(has_rack.then_some(rack)),
            },
            "virtual_media": { "listen": format!("{SERVER}:{MEDIA_PORT}") },
            // The lab's network has no route out.
            "conductor": { "image_urls": ["*"], "boots_at_once": BOOTS_AT_ONCE },
            // The virtual BMCs all fetch their media from one address.
            "limits": { "connections_per_operator": 1024 + u32::from(options.nodes) },
            "stacks": { "vlans": { "start": 100, "end": 999 } },
        }))?;
        for setting in &options.settings {
            overlay(&mut config, setting.clone());
        }
        fs::write(directory.server_config(), toml::to_string(&config)?)?;
        let log = File::create(directory.server_log())?;

        let mut command = Command::new(programs::this_program()?);
        command.args(["serve", "--config"]).arg(directory.server_config());
        // The user's UNDERCROFT_DATA_DIR would otherwise outrank the file, and lead to a real site.
        command.arg("--data-dir").arg(directory.server_data());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).kill_on_drop(true);
        programs::die_with_us(command.as_std_mut(), Signal::KILL);
        let child = command.spawn().context("cannot start the lab's server")?;
        Ok(Self { child, directory: directory.clone(), port })
    }

    pub(super) async fn ready(&mut self) -> Result<Access> {
        let port = self.port;
        let listening = async {
            while tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        if self.watch(async { Ok(timeout(START_TIMEOUT, listening).await) }).await?.is_err() {
            return Err(self.failure(&format!("did not answer within {} s", START_TIMEOUT.as_secs())));
        }
        let token = fs::read_to_string(self.directory.server_data().join("admin-token"))
            .context("cannot read the token of the lab's server")?;
        Ok(Access { url: format!("http://127.0.0.1:{port}"), token: token.trim().to_owned() })
    }

    /// Does `work`, unless the server dies first.
    pub(super) async fn watch<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome.or_else(|error| self.check_alive().and(Err(error))),
            status = self.child.wait() => Err(self.death(status?)),
        }
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        self.child.try_wait()?.map_or(Ok(()), |status| Err(self.death(status)))
    }

    fn death(&self, status: ExitStatus) -> Error {
        self.failure(&format!("has died ({status})"))
    }

    fn failure(&self, what: &str) -> Error {
        let log = fs::read(self.directory.server_log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let end = &lines[lines.len().saturating_sub(LOG_LINES)..];
        anyhow!("the lab's server {what}. Its log ends:\n  {}", end.join("\n  "))
    }

    pub(super) async fn stop(mut self) {
        programs::signal(&self.child, Signal::TERM);
        if timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }
}
