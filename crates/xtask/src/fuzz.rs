//! Runs the libFuzzer targets in `fuzz/`, one after another.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::packages::Level;
use crate::setup;
use crate::workspace::{Workspace, output, run};

const CARGO_FUZZ_VERSION: &str = "0.13.2";
/// Each target, with the folders of seeds that it has beside `fuzz/seeds/TARGET`.
const TARGETS: [(&str, &[&str]); 8] = [
    ("packets", &[]),
    ("ipmi", &[]),
    ("redfish", &[]),
    ("yaml", &["config", "tests/templates"]),
    ("template", &["config/overcloud", "tests/templates"]),
    ("node_list", &["config"]),
    ("image", &[]),
    ("disk", &[]),
];
/// An input that takes longer, or more memory, is a finding.
const LIMITS: [&str; 3] = ["-timeout=20", "-rss_limit_mb=1024", "-max_len=8192"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fuzz {
    seconds: u32,
    /// Empty for all.
    targets: Vec<String>,
}

impl Fuzz {
    pub(crate) fn parse(args: impl Iterator<Item = OsString>) -> Result<Self> {
        let mut fuzz = Self { seconds: 300, targets: Vec::new() };
        let mut args = args.map(|arg| arg.to_string_lossy().into_owned());
        let known = TARGETS.map(|(name, _)| name);
        while let Some(arg) = args.next() {
            if arg == "--seconds" {
                // To libFuzzer, zero means for ever.
                let seconds = args.next().and_then(|text| text.parse().ok()).filter(|seconds| *seconds > 0);
                fuzz.seconds = seconds.context("--seconds needs a whole number above zero")?;
            } else if known.contains(&arg.as_str()) {
                fuzz.targets.push(arg);
            } else {
                bail!("fuzz does not take {arg:?}; its targets are {}", known.join(", "));
            }
        }
        Ok(fuzz)
    }

    /// Stops at the first finding.
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<()> {
        setup::system_packages(Level::Build)?;
        output(workspace.command("c++").arg("--version")).context("libFuzzer is C++; install g++")?;
        let (cargo_fuzz, work) = (install(workspace)?, workspace.target.join("fuzz"));
        let is_wanted =
            |name: &str| self.targets.is_empty() || self.targets.iter().any(|named| named == name);
        for (name, more_seeds) in TARGETS.into_iter().filter(|(name, _)| is_wanted(name)) {
            let [corpus, findings] = ["corpus", "findings"].map(|dir| work.join(dir).join(name));
            fs::create_dir_all(&corpus)?;
            fs::create_dir_all(&findings)?;
            let mut fuzz = workspace.builder(&cargo_fuzz);
            // From there, `fuzz/.cargo/config.toml` applies. Sanitizers would need a nightly compiler.
            fuzz.current_dir(workspace.root.join("fuzz")).env("CARGO_TARGET_DIR", &work);
            fuzz.args("fuzz run --dev --sanitizer none --features engine --fuzz-dir .".split(' '));
            // libFuzzer writes only to the first folder.
            fuzz.arg(name).arg(corpus).arg(format!("seeds/{name}"));
            fuzz.args(more_seeds.iter().map(|dir| format!("../{dir}"))).arg("--").args(LIMITS);
            fuzz.arg(format!("-max_total_time={}", self.seconds));
            fuzz.arg(format!("-artifact_prefix={}/", findings.display()));
            run(&mut fuzz).with_context(|| format!("a failing input is kept in {}", findings.display()))?;
        }
        Ok(())
    }
}

/// Cargo does nothing if this version is there.
fn install(workspace: &Workspace) -> Result<PathBuf> {
    let tools = workspace.target.join("tools");
    let install = format!("install --quiet --locked --debug cargo-fuzz@{CARGO_FUZZ_VERSION} --root");
    run(workspace.cargo(&install).arg(&tools))?;
    Ok(tools.join("bin/cargo-fuzz"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Fuzz> {
        Fuzz::parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn it_takes_a_time_and_targets_that_exist() {
        assert_eq!(parse("").unwrap(), Fuzz { seconds: 300, targets: vec![] });
        assert_eq!(parse("yaml --seconds 5").unwrap(), Fuzz { seconds: 5, targets: vec!["yaml".into()] });
        for line in ["--seconds", "--seconds 0", "ymal"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }

    #[test]
    fn every_target_of_the_package_is_run() {
        let binaries = include_str!("../../../fuzz/Cargo.toml").split("[[bin]]\nname = \"").skip(1);
        let names = Vec::from_iter(binaries.filter_map(|rest| rest.split('"').next()));
        assert_eq!(names, TARGETS.map(|(name, _)| name));
    }
}
