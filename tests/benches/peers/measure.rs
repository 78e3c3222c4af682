//! Taking figures, and printing them against their targets.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};
use undercroft_tests::{Ran, Site};

pub(crate) const RUNS: usize = 3;

pub(crate) fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub(crate) fn percentile(mut figures: Vec<f64>, share: f64) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[((figures.len() as f64 * share) as usize).min(figures.len() - 1)]
}

pub(crate) fn median(figures: Vec<f64>) -> f64 {
    percentile(figures, 0.5)
}

/// The median of each figure that `round` gives. A round has every contender, so that all meet the same disturbances.
pub(crate) fn medians<const N: usize>(runs: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds = Vec::from_iter((0..runs).map(|_| round()));
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

pub(crate) fn show(what: &str, figure: f64, unit: &str) {
    println!("  {what:<58} {:>9} {unit}", rounded(figure));
}

pub(crate) fn judge(what: &str, figure: f64, unit: &str, target: Target) {
    let (words, bound, met) = match target {
        Target::AtLeast(bound) => ("at least", bound, figure >= bound),
        Target::AtMost(bound) => ("at most", bound, figure <= bound),
    };
    show(what, figure, &format!("{unit:<7} {}: {words} {bound}", if met { "met" } else { "MISSED" }));
}

/// To three digits, or to a whole number.
fn rounded(figure: f64) -> String {
    format!("{figure:.*}", (2.0 - figure.log10().floor()).clamp(0.0, 6.0) as usize)
}

#[track_caller]
pub(crate) fn sh(script: &str) -> String {
    output(&mut Command::new("bash"), script)
}

/// In the site's directory, and in its lab's network if it has no server of its own there.
#[track_caller]
pub(crate) fn sh_in(site: &Site, script: &str) -> String {
    output(&mut site.program("bash"), script)
}

#[track_caller]
fn output(bash: &mut Command, script: &str) -> String {
    Ran::from(bash.args(["-euo", "pipefail", "-c", script])).succeeded().stdout.trim().to_owned()
}

/// A peer's server, until this is dropped.
pub(crate) struct Daemon(Child);

impl Daemon {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub(crate) fn pid(&mut self) -> u32 {
        assert!(self.0.try_wait().unwrap().is_none(), "a peer has ended");
        self.0.id()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

pub(crate) fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let lists =
        Vec::from_iter(threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()));
    lists.join(" ").split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// A figure of `/proc/PID/FILE`, in MB.
pub(crate) fn megabytes(pid: u32, file: &str, key: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let kib = text.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB")).unwrap();
    kib.trim().parse::<f64>().unwrap() * 1024e-6
}

/// Of all its threads, in user space and in the kernel.
pub(crate) fn cpu_seconds(pid: u32) -> f64 {
    const TICKS: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / TICKS).sum()
}
