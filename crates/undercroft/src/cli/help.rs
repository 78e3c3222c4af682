//! The examples in `--help`, and completions for shells.

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::Arguments;
use super::output::Output;

/// How many of its subcommands' examples a command shows.
const EXAMPLES_OF_A_GROUP: usize = 4;

/// Each example's comment and command line.
fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("examples.txt").trim().split("\n\n").filter_map(|example| example.split_once('\n'))
}

/// The whole command line, with its examples.
pub(super) fn command() -> Command {
    with_examples(Arguments::command(), "")
}

fn with_examples(command: Command, parents: &str) -> Command {
    let path = format!("{parents}{} ", command.get_name());
    let most = if command.has_subcommands() { EXAMPLES_OF_A_GROUP } else { usize::MAX };
    let own = examples().filter(|(_, line)| format!("{line} ").starts_with(&path)).take(most);
    let shown = Vec::from_iter(own.map(|(comment, line)| format!("  {comment}\n  {line}")));
    let note = command.get_after_help().map(|note| format!("{note}\n\n")).unwrap_or_default();
    let heading = *command.get_styles().get_header();
    command
        .after_help(format!("{note}{heading}Examples:{heading:#}\n{}", shown.join("\n\n")))
        .mut_subcommands(|subcommand| with_examples(subcommand, &path))
}

pub(super) fn completions(shell: Shell, out: Output) -> Result<()> {
    // Written straight to a closed pipe, the generator would panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "undercroft", &mut script);
    let script = String::from_utf8(script)?;
    if out.json {
        return out.show(&json!({"shell": shell.to_string(), "script": script}), String::new);
    }
    out.verbatim(&script)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::power::Power;
    use crate::cli::{Command::Node, node};

    fn each_command(command: &Command, parents: &str, check: &mut impl FnMut(&Command, &str)) {
        let path = format!("{parents}{} ", command.get_name());
        check(command, &path);
        let shown = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
        shown.for_each(|subcommand| each_command(subcommand, &path, check));
    }

    #[test]
    fn the_arguments_are_consistent() {
        command().debug_assert();
    }

    #[test]
    fn every_example_is_a_valid_command() {
        for (comment, line) in examples() {
            assert!(
                comment.starts_with("# ") && !line.contains('\n'),
                "part examples by one empty line: {line}"
            );
            let words = shlex::split(line).unwrap().into_iter().take_while(|word| word != "|" && word != ">");
            let arguments =
                Arguments::try_parse_from(words).unwrap_or_else(|error| panic!("{line}\n{error}"));
            if let Node(node::Command::Power(mut action)) = arguments.command {
                assert!(Power::take_from(&mut action.selection.nodes).is_ok(), "{line}");
            }
        }
    }

    #[test]
    fn every_command_has_an_example_and_explains_its_arguments() {
        let mut lacking = Vec::new();
        each_command(&command(), "", &mut |command, path| {
            if !command.get_after_help().unwrap().to_string().contains(&format!("\n  {}", path.trim_end())) {
                lacking.push(format!("{path}has no example in examples.txt"));
            }
            let bare = command.get_arguments().filter(|argument| argument.get_help().is_none());
            lacking.extend(bare.map(|argument| format!("{path}does not explain `{}`", argument.get_id())));
        });
        assert!(lacking.is_empty(), "{lacking:#?}");
    }
}
