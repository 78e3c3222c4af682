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
            Some("bench") => {
                with_corpus("bench", args).map(|(corpus, names)| Self::Bench(Bench { corpus, names }))
            }
            Some("demo") => Ok(Self::Demo(args.collect())),
            Some("fuzz") => Fuzz::parse(args).map(Self::Fuzz),
            Some(name @ ("lint" | "test")) => match args.next() {
                None => Ok(if name == "lint" { Self::Lint } else { Self::Test }),
                Some(extra) => bail!("{name} does not take {extra:?}"),
            },
            Some("interop") => {
                let (corpus, rest) = with_corpus("interop", args)?;
                match rest.iter().find(|arg| *arg != "--full") {
                    Some(extra) => bail!("interop does not take {extra:?}"),
                    None => Ok(Self::Interop { corpus, full: !rest.is_empty() }),
                }
            }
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
}

/// The directory that `task` needs, and its other arguments.
fn with_corpus(task: &str, mut args: impl Iterator<Item = OsString>) -> Result<(PathBuf, Vec<OsString>)> {
    let (mut corpus, mut rest) = (None, Vec::new());
    while let Some(arg) = args.next() {
        match arg.to_str().and_then(|text| text.strip_prefix("--corpus=")) {
            Some(dir) => corpus = Some(dir.into()),
            None if arg == "--corpus" => corpus = args.next(),
            None => rest.push(arg),
        }
    }
    Ok((corpus.with_context(|| format!("{task} needs --corpus DIR"))?.into(), rest))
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
        let bench = Task::Bench(Bench { corpus: "c".into(), names: vec!["api".into()] });
        assert_eq!(parse("bench api --corpus=c").unwrap(), bench);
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
