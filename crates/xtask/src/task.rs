//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::bench::Bench;
use crate::fuzz::Fuzz;

pub(crate) const USAGE: &str = "\
Usage: cargo xtask TASK

  demo [ARGS...]                 build, then run `undercroft lab demo ARGS...`
  fuzz [--seconds N] [TARGET...] fuzz the parsers, by default each target for five minutes
  lint                           check formatting, and run the linters of every language
  test                           run the tests
  interop --corpus DIR [--full]  test against the corpus and third-party programs; --full adds the slow tests
  chaos [--full] [SEED...]       break three servers at random while they work; --full has large stacks, in release
  bench --corpus DIR [NAME...]   measure a release build beside its peers, as root
  package [--binaries DIR]       build in release, or take the programs in DIR, and make a .deb of them

On Debian and Ubuntu, each task first installs the system packages that it needs.";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Bench(Bench),
    Demo(Vec<OsString>),
    Fuzz(Fuzz),
    Lint,
    Test,
    Interop { corpus: PathBuf, full: bool },
    Chaos { full: bool, seeds: Vec<u64> },
    Package { binaries: Option<PathBuf> },
    Help,
}

impl Task {
    pub(crate) fn parse(mut args: impl Iterator<Item = OsString>) -> Result<Self> {
        let name = args.next().context("name a task")?;
        match name.to_str() {
            Some("bench") => Bench::parse(args).map(Self::Bench),
            Some("demo") => Ok(Self::Demo(args.collect())),
            Some("fuzz") => Fuzz::parse(args).map(Self::Fuzz),
            Some(name @ ("lint" | "test")) => match args.next() {
                None => Ok(if name == "lint" { Self::Lint } else { Self::Test }),
                Some(extra) => bail!("{name} does not take {extra:?}"),
            },
            Some("interop") => Self::parse_interop(args),
            Some("chaos") => {
                let seed = |arg: OsString| {
                    arg.to_string_lossy().parse().with_context(|| format!("the seed {arg:?} is not a number"))
                };
                let (flags, seeds): (Vec<_>, Vec<_>) = args.partition(|arg| arg == "--full");
                let seeds = seeds.into_iter().map(seed).collect::<Result<_>>()?;
                Ok(Self::Chaos { full: !flags.is_empty(), seeds })
            }
            Some("package") => match &Vec::from_iter(args)[..] {
                [] => Ok(Self::Package { binaries: None }),
                [flag, dir] if flag == "--binaries" => Ok(Self::Package { binaries: Some(dir.into()) }),
                _ => bail!("package takes only --binaries DIR"),
            },
            Some("help" | "--help" | "-h") => Ok(Self::Help),
            _ => bail!("there is no task {name:?}"),
        }
    }

    fn parse_interop(mut args: impl Iterator<Item = OsString>) -> Result<Self> {
        let (mut corpus, mut full) = (None, false);
        while let Some(arg) = args.next() {
            match arg.to_str() {
                Some("--full") => full = true,
                Some("--corpus") => corpus = args.next().map(PathBuf::from),
                Some(text) if text.starts_with("--corpus=") => {
                    corpus = text.strip_prefix("--corpus=").map(PathBuf::from);
                }
                _ => bail!("interop does not take {arg:?}"),
            }
        }
        Ok(Self::Interop { corpus: corpus.context("interop needs --corpus DIR")?, full })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Task> {
        Task::parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn tasks_take_their_arguments() {
        assert_eq!(parse("demo --help 3").unwrap(), Task::Demo(vec!["--help".into(), "3".into()]));
        assert_eq!(parse("interop --corpus c").unwrap(), Task::Interop { corpus: "c".into(), full: false });
        let full = Task::Interop { corpus: "c".into(), full: true };
        assert_eq!(parse("interop --full --corpus=c").unwrap(), full);
        assert_eq!(parse("chaos --full 3 7").unwrap(), Task::Chaos { full: true, seeds: vec![3, 7] });
        assert_eq!(parse("package --binaries b").unwrap(), Task::Package { binaries: Some("b".into()) });
    }

    #[test]
    fn wrong_usage_is_refused() {
        for line in
            ["", "tset", "test --full", "chaos x", "interop", "interop --corpus", "interop --corpus c --fast"]
        {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
