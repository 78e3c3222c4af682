//! What a machine went through, read from its console, and whether that was allowed.

use undercroft_tests::{Site, host, said};

/// One server's use of a machine, from its first image until the wipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tenancy {
    pub(crate) server: String,
    /// One for each time that the disk was written.
    pub(crate) images: Vec<String>,
}

/// The installed system of a machine that runs it.
#[derive(Debug)]
pub(crate) struct System {
    pub(crate) server: String,
    pub(crate) image: String,
    pub(crate) address: String,
    pub(crate) metadata: String,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) ended: Vec<Tenancy>,
    pub(crate) current: Option<Tenancy>,
    pub(crate) running: Option<System>,
    pub(crate) is_on: bool,
    /// Netboots in which the disk was not touched.
    pub(crate) lost_boots: usize,
    /// The disk has an image that has not been started yet.
    is_fresh: bool,
}

impl Ledger {
    pub(crate) fn of(site: &Site, node: &str) -> Self {
        let console = site.console(node);
        Self::read(&console).unwrap_or_else(|why| panic!("{node}: {why}:\n{console}"))
    }

    fn read(console: &str) -> Result<Self, &'static str> {
        let mut ledger = Self::default();
        // The last line may be on its way.
        let console = &console[..console.rfind('\n').unwrap_or(0)];
        for boot in console.split("[lab] power on").skip(1) {
            ledger.is_on = !boot.contains("[lab] power off");
            if boot.contains("[lab] the guest rebooted") {
                return Err("it rebooted");
            } else if boot.lines().next().is_some_and(|order| order.ends_with("pxe then disk")) {
                ledger.netboot(boot)?;
            } else {
                ledger.disk_boot(boot)?;
            }
        }
        Ok(ledger)
    }

    fn netboot(&mut self, boot: &str) -> Result<(), &'static str> {
        if self.is_fresh {
            return Err("it was netbooted instead of starting its new image");
        }
        let count = |line| boot.matches(&format!("undercroft: {line}")).count();
        match [count("chose"), count("wrote"), count("wiping"), count("wiped")] {
            [0, 0, 0, 0] => self.lost_boots += 1,
            [1, 1, 0, 0] => self.is_fresh = true,
            [0, 0, 1, 1] => self.ended.push(self.current.take().ok_or("it was wiped twice, or for nothing")?),
            [1, 0, 0, 0] | [0, 0, 1, 0] if self.is_on => {}
            _ => return Err("work on its disk was cut short or repeated"),
        }
        Ok(())
    }

    fn disk_boot(&mut self, boot: &str) -> Result<(), &'static str> {
        if !std::mem::take(&mut self.is_fresh) {
            return Err("it was started with no new image");
        }
        let (Some(booted), Some(_)) = (said(boot, "booted "), said(boot, "hostname ")) else {
            return if self.is_on { Ok(()) } else { Err("its new image did not start") };
        };
        let (hostname, address) = host(boot);
        // A host name ends in a random part.
        let server = hostname.rsplit_once('-').map_or(hostname, |(server, _)| server).to_owned();
        let image = booted.trim_end_matches(" from disk").to_owned();
        let tenancy =
            self.current.get_or_insert_with(|| Tenancy { server: server.clone(), images: Vec::new() });
        if tenancy.server != server {
            return Err("it went to another server without a wipe");
        }
        tenancy.images.push(image.clone());
        let metadata = said(boot, "metadata ").unwrap_or_default().to_owned();
        self.running = self.is_on.then(|| System { server, image, address: address.into(), metadata });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOST: &str = "[lab] power on: bios, pxe then disk\n";
    const WRITE: &str = "[lab] power on: bios, pxe then disk\nundercroft: chose sda\nundercroft: wrote sda\n";
    const CUT: &str = "[lab] power on: bios, pxe then disk\nundercroft: chose sda\n";
    const WIPE: &str = "[lab] power on: bios, pxe then disk\nundercroft: wiping sda\nundercroft: wiped sda\n";
    const RUN: &str = "[lab] power on: bios, disk then pxe\nundercroft-demo: booted old from disk\n\
                       undercroft-demo: hostname a-0f address 198.18.0.10/16\n";

    fn read(boots: &[&str]) -> Result<Ledger, &'static str> {
        Ledger::read(&boots.join("[lab] power off\n"))
    }

    #[test]
    fn a_lost_boot_is_allowed_and_a_rebuild_is_counted() {
        let ledger = read(&[LOST, WRITE, RUN, WRITE, RUN, WIPE, WRITE, RUN]).unwrap();
        assert_eq!(ledger.ended, [Tenancy { server: "a".into(), images: vec!["old".into(); 2] }]);
        assert_eq!((ledger.lost_boots, &*ledger.running.unwrap().address), (1, "198.18.0.10"));
        assert!(read(&[WRITE, RUN, ""]).unwrap().running.is_none());
    }

    #[test]
    fn what_must_not_happen_to_a_machine_is_refused() {
        let other = RUN.replace("a-0f", "b-0f");
        for (boots, why) in [
            (&[WRITE, RUN, RUN][..], "no new image"),
            (&[WRITE, WRITE], "instead of starting"),
            (&[CUT, WRITE], "cut short"),
            (&[WRITE, RUN, WIPE, WIPE], "wiped twice"),
            (&[WRITE, RUN, WRITE, &other], "without a wipe"),
        ] {
            assert!(read(boots).unwrap_err().contains(why), "{why}");
        }
    }
}
