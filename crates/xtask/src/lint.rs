//! Linters for the tracked source that is not Rust.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use crate::workspace::{Workspace, output, run};
use crate::{packages, setup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    Python,
    Shell,
}

pub(crate) fn other_languages(workspace: &Workspace) -> Result<()> {
    setup::node_packages(workspace)?;
    run(&mut workspace.npm("run lint"))?;
    if !workspace.root.join(".git").exists() {
        eprintln!("warning: this is not a git checkout, so Python and shell source is not linted");
        return Ok(());
    }
    let tracked = output(workspace.command("git").args(["ls-files", "-z"]))?;
    let known = |name| Some((name, language(name, &start_of(&workspace.root.join(name))?)?));
    let sources: Vec<_> = tracked.split_terminator('\0').filter_map(known).collect();
    let written_in = |wanted| {
        sources.iter().filter(|source| source.1 == wanted).map(|source| source.0).collect::<Vec<_>>()
    };

    let shell = written_in(Language::Shell);
    if !shell.is_empty() {
        run(workspace.command("shellcheck").args(shell))?;
    }
    let python = written_in(Language::Python);
    if !python.is_empty() {
        lint_python(workspace, &python)?;
    }
    Ok(())
}

fn lint_python(workspace: &Workspace, files: &[&str]) -> Result<()> {
    setup::virtualenv(workspace, packages::PYTHON_LINTERS)?;
    let tool = |name| workspace.command(workspace.peers().join("bin").join(name));
    run(tool("ruff").args(["check", "--no-cache"]).args(files))?;
    // The peers that these scripts drive have no type stubs, and are installed only for `interop`.
    let mut mypy = tool("mypy");
    mypy.args(["--disallow-untyped-defs", "--ignore-missing-imports", "--cache-dir"]);
    run(mypy.arg(workspace.target.join("mypy")).args(files))
}

/// `None` for a tracked file that has been deleted.
fn start_of(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(100).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

fn language(name: &str, start: &str) -> Option<Language> {
    let shebang = start.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    let extension = Path::new(name).extension().and_then(|extension| extension.to_str());
    extension.into_iter().chain(shebang.split(['/', ' '])).find_map(|word| match word {
        "py" | "python" | "python3" => Some(Language::Python),
        "sh" | "bash" => Some(Language::Shell),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_is_known_by_its_extension_or_its_first_line() {
        assert_eq!(language("peer.py", ""), Some(Language::Python));
        assert_eq!(language(".ci/run", "#!/usr/bin/env bash\n"), Some(Language::Shell));
        assert_eq!(language("hook", "#!/bin/sh -e\n"), Some(Language::Shell));
        assert_eq!(language("lib.rs", "#![cfg(test)]\n// sh"), None);
        assert_eq!(language("boot.ipxe", "#!ipxe\n"), None);
    }
}
