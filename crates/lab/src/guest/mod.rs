//! What a demo image does when it boots, the same in a virtual machine and in a simulated one: it reads its
//! config drive, takes its name and address, polls its metadata and signals its wait condition.

mod cfn;
mod drive;
mod init;
mod mask;

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use self::cfn::Source;
pub(crate) use self::drive::Interface;
use self::drive::Settings;
pub use self::init::pid1;

const PREFIX: &str = "undercroft-demo: ";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The machine under the image.
pub(crate) trait Host: Sync {
    /// Returns once the line is on the console.
    fn print(&self, line: &str);

    fn configure(&self, hostname: &str, interface: &Interface) -> impl Future<Output = Result<()>> + Send;
}

fn say(host: &impl Host, line: impl std::fmt::Display) {
    host.print(&format!("{PREFIX}{line}"));
}

pub(crate) fn is_boot_line(line: &str) -> bool {
    line.strip_prefix(PREFIX).is_some_and(|line| line.starts_with("booted "))
}

/// Runs the image called `name` that is on `disk`. Returns only if nothing is left to do.
pub(crate) async fn boot(name: &str, disk: &Path, host: &impl Host) {
    say(host, format_args!("booted {name} from disk"));
    if let Err(error) = configure_and_follow(disk, host).await {
        say(host, format_args!("{error:#}"));
    }
}

async fn configure_and_follow(disk: &Path, host: &impl Host) -> Result<()> {
    let files = undercroft_disk::read_config_drive(disk).context("cannot read the config drive")?;
    let Settings { hostname, instance_id, interface, metadata, metadata_server } = Settings::read(&files)?;
    host.configure(&hostname, &interface).await?;
    say(host, format_args!("hostname {hostname} address {}", interface.address));

    let metadata =
        metadata.context("the config drive has no Heat metadata, so there is nothing to signal")?;
    let follower = Follower {
        http: http_client(interface.address.addr())?,
        source: Source::from_metadata(&metadata, metadata_server.as_deref())?,
        first_metadata: metadata,
        instance_id,
        seen: None,
        signalled: false,
    };
    follower.run(host).await
}

/// A client for plain HTTP, whose connections come from `address`.
pub(crate) fn http_client(address: Ipv4Addr) -> Result<reqwest::Client> {
    #[expect(deprecated, reason = "reqwest wants a provider, though this client never speaks TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30));
    // Idle connections would cost a large lab two descriptors for each machine.
    Ok(builder.pool_max_idle_per_host(0).local_address(Some(address.into())).build()?)
}

struct Follower {
    http: reqwest::Client,
    source: Option<Source>,
    /// From the config drive. What is polled goes on top of it, as in os-collect-config.
    first_metadata: Map<String, Value>,
    instance_id: String,
    seen: Option<Map<String, Value>>,
    /// Whether `seen` has been answered.
    signalled: bool,
}

impl Follower {
    async fn run(mut self, host: &impl Host) -> ! {
        let (mut pause, mut last_complaint) = (FIRST_PAUSE, None);
        loop {
            let complaint = self.round(host).await.err().map(|error| format!("{error:#}"));
            if let Some(new) = complaint.as_ref().filter(|_| complaint != last_complaint) {
                say(host, format_args!("{new}; will try again"));
            }
            // Hurry only while the first metadata is awaited.
            tokio::time::sleep(if complaint.is_some() { pause } else { LONGEST_PAUSE }).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            last_complaint = complaint;
        }
    }

    async fn round(&mut self, host: &impl Host) -> Result<()> {
        let mut metadata = self.first_metadata.clone();
        if let Some(source) = &self.source {
            metadata.extend(source.fetch(&self.http).await.context("cannot fetch the metadata")?);
        }
        if self.seen.as_ref() != Some(&metadata) {
            say(host, format_args!("metadata {}", mask::masked(&Value::Object(metadata.clone()))));
            self.signalled = false;
        }
        let metadata = self.seen.insert(metadata);
        if !self.signalled
            && let Some(Signal { handle, status, reason }) = signal_for(metadata)
        {
            let body =
                json!({ "Status": status, "Reason": reason, "UniqueId": self.instance_id, "Data": "" });
            cfn::signal(&self.http, handle, &body).await.context("cannot signal")?;
            say(host, format_args!("signalled {status}"));
        }
        self.signalled = true;
        Ok(())
    }
}

struct Signal<'a> {
    handle: &'a str,
    status: &'static str,
    reason: &'static str,
}

/// The key `demo-signal` lets a template rehearse a failure or a timeout.
fn signal_for(metadata: &Map<String, Value>) -> Option<Signal<'_>> {
    let handle = metadata.get("completion-handle")?.as_str()?;
    let (status, reason) = match metadata.get("demo-signal").and_then(Value::as_str) {
        Some("none") => return None,
        Some("failure") => ("FAILURE", "the metadata asked for a failure (demo-signal: failure)"),
        _ => ("SUCCESS", "the demo image is configured"),
    };
    Some(Signal { handle, status, reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metadata_chooses_the_signal() {
        let status = |metadata: Value| signal_for(metadata.as_object().unwrap()).map(|signal| signal.status);
        assert_eq!(status(json!({"completion-handle": "h"})), Some("SUCCESS"));
        assert_eq!(status(json!({"completion-handle": "h", "demo-signal": "failure"})), Some("FAILURE"));
        assert_eq!(status(json!({"completion-handle": "h", "demo-signal": "none"})), None);
        assert_eq!(status(json!({"demo-signal": "failure"})), None);
    }
}
