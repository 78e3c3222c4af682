//! What a demo image does when it boots, the same in a virtual machine and in a simulated one: it reads its
//! config drive, takes its name and address, polls its metadata and signals its wait condition.

mod cfn;
mod drive;
mod follow;
mod init;
mod mask;
mod user_data;

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

pub(crate) use self::drive::Interface;
use self::drive::Settings;
use self::follow::Follower;
pub use self::init::pid1;

const PREFIX: &str = "undercroft-demo: ";
/// RFC 863's discard service.
const PROBE_PORT: u16 = 9;

/// The machine under the image.
pub(crate) trait Host: Sync {
    /// Returns once the line is on the console.
    fn print(&self, line: &str);

    fn configure(&self, hostname: &str, interface: &Interface) -> impl Future<Output = Result<()>> + Send;

    fn sends_signals(&self) -> bool {
        true
    }
}

fn say(host: &impl Host, line: impl std::fmt::Display) {
    host.print(&format!("{PREFIX}{line}"));
}

pub(crate) fn is_boot_line(line: &str) -> bool {
    line.strip_prefix(PREFIX).is_some_and(|line| line.starts_with("booted "))
}

/// Runs the image called `name` that is on `disk`. Returns only if it can do no more.
pub(crate) async fn boot(name: &str, disk: &Path, host: &impl Host, poll_interval: Duration) {
    say(host, format_args!("booted {name} from disk"));
    if let Err(error) = configure_and_follow(disk, host, poll_interval).await {
        say(host, format_args!("{error:#}"));
    }
}

async fn configure_and_follow(disk: &Path, host: &impl Host, poll_interval: Duration) -> Result<()> {
    let files = undercroft_disk::read_config_drive(disk).context("cannot read the config drive")?;
    let Settings { hostname, instance_id, interface, addresses, user_data } = Settings::read(&files)?;
    host.configure(&hostname, &interface).await?;
    say(host, format_args!("hostname {hostname} address {}", interface.address));
    for address in addresses {
        say(host, format_args!("config drive lists {address}"));
    }

    let address = interface.address.addr();
    let http = http_client(address)?;
    for post in user_data.signals().into_iter().filter(|_| host.sends_signals()) {
        match async { post?.send(&http).await }.await {
            Ok(()) => say(host, "sent the user data's signal"),
            Err(error) => say(host, format_args!("cannot send the user data's signal: {error:#}")),
        }
    }
    if let Some(metadata) = user_data.written_file("/var/lib/heat-cfntools/cfn-init-data") {
        let first_metadata = serde_json::from_str(&metadata).context("cfn-init-data is not a JSON object")?;
        let metadata_server = user_data.written_file("/var/lib/heat-cfntools/cfn-metadata-server");
        Follower { http, first_metadata, metadata_server, instance_id }.run(host, poll_interval).await;
    }
    answer_probes(address, host).await
}

/// Without polls, this is the only way to show life.
async fn answer_probes(address: Ipv4Addr, host: &impl Host) -> Result<()> {
    let listener = TcpListener::bind((address, PROBE_PORT)).await.context("cannot listen for probes")?;
    say(host, format_args!("nothing to poll; listening on TCP port {PROBE_PORT}"));
    loop {
        listener.accept().await.context("cannot answer a probe")?;
    }
}

/// A client for plain HTTP, whose connections come from `address`.
pub(crate) fn http_client(address: Ipv4Addr) -> Result<reqwest::Client> {
    #[expect(deprecated, reason = "reqwest wants a provider, though this client never speaks TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30));
    // Idle connections would cost a large lab two descriptors for each machine.
    Ok(builder.pool_max_idle_per_host(0).local_address(Some(address.into())).build()?)
}
