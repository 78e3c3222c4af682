//! As much of iPXE's scripting as boot scripts use. Any other command fails, as an unknown one does in iPXE.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use undercroft_model::BootMode;

use super::dhcp::Lease;
use crate::console::Console;
use crate::guest::http_client;

/// What a script loaded, and then booted.
pub(super) struct Linux {
    pub kernel: Vec<u8>,
    pub cmdline: String,
    pub initramfs: Vec<u8>,
}

/// Fetches and runs the lease's script. `None` means that it left for the next boot device. With `loses_one`,
/// the script's first download fails.
pub(super) async fn chain(
    lease: &Lease,
    firmware: BootMode,
    console: &Console,
    loses_one: bool,
) -> Result<Option<Linux>> {
    let mut shell = Shell::new(http_client(lease.address)?, firmware, console);
    let script = shell.download(&lease.file).await?;
    shell.loses_next = loses_one;
    shell.run(&String::from_utf8_lossy(&script)).await
}

struct Shell<'a> {
    http: reqwest::Client,
    firmware: BootMode,
    console: &'a Console,
    loses_next: bool,
    /// With its command line.
    kernel: Option<(Vec<u8>, String)>,
    /// With its name.
    initramfs: Option<(Vec<u8>, String)>,
}

enum Flow {
    Next,
    Goto(String),
    Leave(Option<Linux>),
}

impl<'a> Shell<'a> {
    fn new(http: reqwest::Client, firmware: BootMode, console: &'a Console) -> Self {
        Self { http, firmware, console, loses_next: false, kernel: None, initramfs: None }
    }

    async fn run(&mut self, script: &str) -> Result<Option<Linux>> {
        ensure!(script.starts_with("#!ipxe"), "the boot file is not an iPXE script");
        let platform = if self.firmware == BootMode::Uefi { "efi" } else { "pcbios" };
        let script = script.replace("${platform}", platform);
        let lines: Vec<_> = script.lines().map(str::trim).collect();
        let mut next = 0;
        while let Some(line) = lines.get(next) {
            next = match self.line(line).await? {
                Flow::Next => next + 1,
                Flow::Leave(linux) => return Ok(linux),
                Flow::Goto(label) => {
                    // A script that spins must still notice its power going.
                    tokio::task::yield_now().await;
                    let found = lines.iter().position(|line| line.strip_prefix(':') == Some(&label));
                    found.with_context(|| format!("the script has no label {label}"))?
                }
            };
        }
        Ok(None)
    }

    /// Commands joined by `||` and `&&`. A line that fails ends the script.
    async fn line(&mut self, line: &str) -> Result<Flow> {
        if line.starts_with(['#', ':']) {
            return Ok(Flow::Next);
        }
        let mut words = line.split_whitespace();
        let (mut status, mut skip) = (Ok(()), false);
        loop {
            let mut joint = None;
            let until_joint = |word: &&str| {
                joint = ["||", "&&"].into_iter().find(|joint| joint == word);
                joint.is_none()
            };
            let command: Vec<_> = words.by_ref().take_while(until_joint).collect();
            if !skip {
                status = match self.command(&command).await {
                    Ok(Some(Flow::Next)) => Ok(()),
                    Ok(Some(flow)) => return Ok(flow),
                    Ok(None) => Err(()),
                    Err(error) => {
                        self.console.line(format_args!("ipxe: {error:#}"));
                        Err(())
                    }
                };
            }
            match joint {
                Some(joint) => skip = status.is_ok() == (joint == "||"),
                None => return status.ok().map(|()| Flow::Next).context("the script failed"),
            }
        }
    }

    /// `None` is a test that came out false.
    async fn command(&mut self, words: &[&str]) -> Result<Option<Flow>> {
        match words {
            [] => {}
            ["echo", text @ ..] => self.console.line(text.join(" ")),
            ["iseq", left, right] => return Ok((left == right).then_some(Flow::Next)),
            ["goto", label] => return Ok(Some(Flow::Goto((*label).to_owned()))),
            ["sleep", seconds] => tokio::time::sleep(Duration::from_secs(seconds.parse()?)).await,
            ["imgfree"] => (self.kernel, self.initramfs) = (None, None),
            ["kernel", "--timeout", _, url, args @ ..] | ["kernel", url, args @ ..] => {
                self.kernel = Some((self.download(url).await?, args.join(" ")));
            }
            ["initrd", "--timeout", _, url] | ["initrd", url] => {
                let name = url.rsplit('/').next().unwrap_or(url);
                self.initramfs = Some((self.download(url).await?, name.to_owned()));
            }
            ["boot"] => return Ok(Some(Flow::Leave(Some(self.boot()?)))),
            ["sanboot", ..] if self.firmware == BootMode::Uefi => bail!("sanboot finds no disk under UEFI"),
            ["sanboot" | "exit", ..] => return Ok(Some(Flow::Leave(None))),
            _ => bail!("sim machines do not know the command {:?}", words.join(" ")),
        }
        Ok(Some(Flow::Next))
    }

    fn boot(&mut self) -> Result<Linux> {
        let (kernel, cmdline) = self.kernel.take().context("no kernel is loaded")?;
        let (initramfs, name) = self.initramfs.take().context("no initramfs is loaded")?;
        let named = cmdline.split(' ').any(|word| word.strip_prefix("initrd=") == Some(&name));
        ensure!(named || self.firmware == BootMode::Bios, "under UEFI the kernel needs initrd={name}");
        Ok(Linux { kernel, cmdline, initramfs })
    }

    async fn download(&mut self, url: &str) -> Result<Vec<u8>> {
        ensure!(!std::mem::take(&mut self.loses_next), "{url} timed out");
        Ok(self.http.get(url).send().await?.error_for_status()?.bytes().await?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the script echoes, and whether it ends well.
    async fn run(firmware: BootMode, script: &str) -> (String, bool) {
        let log = tempfile::NamedTempFile::new().unwrap();
        let console = Console::new(log.path().to_owned());
        let http = http_client(std::net::Ipv4Addr::LOCALHOST).unwrap();
        let outcome = Shell::new(http, firmware, &console).run(script).await;
        (std::fs::read_to_string(log.path()).unwrap(), outcome.is_ok())
    }

    #[tokio::test]
    async fn a_script_branches_on_the_platform() {
        let script = "#!ipxe\niseq ${platform} efi && goto efi ||\necho old\nexit\n:efi\necho new\n";
        assert_eq!(run(BootMode::Bios, script).await, ("old\n".into(), true));
        assert_eq!(run(BootMode::Uefi, script).await, ("new\n".into(), true));
    }

    #[tokio::test]
    async fn a_failure_that_is_not_caught_ends_the_script() {
        let (said, ok) = run(BootMode::Bios, "#!ipxe\nboot || echo caught\nshell\necho unreachable\n").await;
        assert!(!ok && said.contains("caught") && !said.contains("unreachable"), "{said}");
        assert!(said.contains("do not know the command \"shell\""), "{said}");
    }
}
