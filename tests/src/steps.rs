//! Machines that have the fault `single-step`: stopping them at a step, and what they have been through.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;

use crate::{Site, eventually};

/// What [`Site::history`] shows of one deploy, and of one cleaning, of a machine that was off.
pub const DEPLOY: [&str; 5] = ["netboot", "write", "written", "off", "disk boot"];
pub const CLEANING: [&str; 4] = ["netboot", "wipe", "wiped", "off"];

const MIB: u64 = 1 << 20;
const LARGE_MIB: u64 = 64;
/// How much of each chunk of a large image does not compress.
const NOISE: usize = 64 << 10;
/// The chunks that an agent has under way.
const IN_FLIGHT: usize = 8;
const GATES: [&str; 2] = ["bmc-held", "held"];

impl Site {
    /// Imports a demo image whose download has a step halfway.
    pub fn add_large_image(&self, name: &str) {
        self.run(&format!("lab image {name} {name}.img --machines sim --size {LARGE_MIB}")).succeeded();
        let image = File::options().write(true).open(self.path(&format!("{name}.img"))).unwrap();
        let mut noise = vec![0; NOISE];
        for mib in 3..LARGE_MIB - 1 {
            File::open("/dev/urandom").unwrap().read_exact(&mut noise).unwrap();
            image.write_all_at(&noise, mib * MIB).unwrap();
        }
        self.run(&format!("image import {name} {name}.img")).succeeded();
    }

    /// `node` runs the image `large`, and its disk equals that image between the partition tables.
    #[track_caller]
    pub fn assert_runs_large_image(&self, node: &str) {
        assert_eq!(self.booted(node), "large");
        let image = fs::read(self.path("large.img")).unwrap();
        let expected = &image[MIB as usize..image.len() - MIB as usize];
        let mut found = vec![0; expected.len()];
        self.disk(node).read_exact_at(&mut found, MIB).unwrap();
        let wrong = found.iter().zip(expected).position(|(found, expected)| found != expected);
        assert_eq!(wrong.map(|at| at as u64 + MIB), None, "the disk of {node} differs from the image there");
    }

    /// The last agent on `node` fetched the image `large` once, but for what one outage found under way.
    #[track_caller]
    pub fn assert_fetched_once(&self, node: &str) {
        let mut fetched = None;
        eventually("the lab has counted", || {
            let console = self.console(node);
            let boot = console.rsplit("undercroft: wrote").next().unwrap();
            fetched =
                boot.lines().find_map(|line| line.split_once("the agent fetched: ")?.1.parse::<usize>().ok());
            fetched.is_some()
        });
        let (fetched, image) = (fetched.unwrap(), (LARGE_MIB as usize - 4) * NOISE);
        println!("{node} fetched {fetched} bytes for {image} bytes of data");
        // One more for the manifest and the headers. Starting over would cost 32.
        assert!((image..image + (IN_FLIGHT + 1) * NOISE).contains(&fetched), "{fetched} for {image}");
    }

    pub fn single_step(&self, node: &str) {
        self.run(&format!("lab fault {node} single-step --dir lab")).succeeded();
    }

    /// The step at which `gate`, which is `held` or `bmc-held`, has stopped the machine or its BMC.
    pub fn held(&self, node: &str, gate: &str) -> Option<String> {
        self.read(&format!("lab/faults/{node}.{gate}")).strip_suffix('\n').map(str::to_owned)
    }

    pub fn release(&self, node: &str, gate: &str) {
        fs::remove_file(self.path(&format!("lab/faults/{node}.{gate}"))).unwrap();
    }

    /// Lets the machine and its BMC go on until one of them has stopped at a step that begins with `opening`.
    #[track_caller]
    pub fn step_to(&self, node: &str, opening: &str) {
        eventually(&format!("{node} stops at {opening:?}"), || {
            GATES.into_iter().any(|gate| match self.held(node, gate) {
                Some(step) if step.starts_with(opening) => true,
                Some(_) => {
                    self.release(node, gate);
                    false
                }
                None => false,
            })
        });
    }

    /// Ends the fault, and lets the machine go on.
    pub fn run_freely(&self, node: &str) {
        self.run(&format!("lab fault {node} single-step --clear --dir lab")).succeeded();
        for gate in GATES.into_iter().filter(|gate| self.held(node, gate).is_some()) {
            self.release(node, gate);
        }
    }

    /// Starts the machine's console afresh, and with it the history.
    pub fn forget_history(&self, node: &str) {
        self.write(&format!("lab/consoles/{node}.log"), "");
    }

    /// Each switching of the machine, and each beginning and end of work on its disk.
    pub fn history(&self, node: &str) -> Vec<&'static str> {
        let event = |line: &str| {
            let events = [
                ("[lab] power on", "pxe then disk", "netboot"),
                ("[lab] power on", "disk then pxe", "disk boot"),
                ("[lab] power off", "", "off"),
                ("[lab] the guest rebooted", "", "reboot"),
                ("undercroft: chose", "", "write"),
                ("undercroft: wrote", "", "written"),
                ("undercroft: wiping", "", "wipe"),
                ("undercroft: wiped", "", "wiped"),
            ];
            let found =
                events.into_iter().find(|(start, end, _)| line.starts_with(start) && line.ends_with(end));
            found.map(|(.., event)| event)
        };
        self.console(node).lines().filter_map(event).collect()
    }

    /// What the BMC was told while the machine had the fault. A boot device that was set again is listed once.
    pub fn commands(&self, node: &str) -> Vec<String> {
        let console = self.console(node);
        let told = console.lines().filter_map(|line| line.strip_prefix("[lab] the BMC was told: "));
        let mut commands = Vec::from_iter(told.map(str::to_owned));
        commands.dedup_by(|this, last| this == last && this.starts_with("boot from"));
        commands
    }

    /// Runs a command in the background. Its output is small enough to wait in the pipes.
    pub fn spawn(&self, arguments: &str) -> std::process::Child {
        let piped = std::process::Stdio::piped;
        self.command(arguments).stdout(piped()).stderr(piped()).spawn().unwrap()
    }
}
