//! `undercroft template`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use undercroft_stack::{Error, Rendered};
use undercroft_template::{Diagnostics, MergeOptions, Scale};

use super::diagnostics::Mistakes;
use super::output::{Output, table, warn};
use super::sources::{FileSystem, SourceArguments, required};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Merge and scale templates, as TripleO's merge.py does
    Merge(Merge),
    /// Check a template and print its outputs; one that needs a machine is null
    #[command(mut_arg("templates", required))]
    Render(Render),
}

#[derive(clap::Args)]
pub(super) struct Merge {
    /// Make N copies of whatever is named NAME0; NAME=N,I,J leaves out the copies I and J
    #[arg(long, value_name = "NAME=N")]
    scale: Vec<Scale>,
    /// Let others reach the copies of NAME0 at one virtual address
    #[arg(long = "vip", value_name = "NAME")]
    vips: Vec<String>,
    /// Read and write HOT, in place of CloudFormation's format
    #[arg(long)]
    hot: bool,
    /// Rename each server's image parameter to ROLEImage
    #[arg(long)]
    change_image_params: bool,
    /// The role that --slave-roles are merged into
    #[arg(long, value_name = "ROLE")]
    master_role: Option<String>,
    /// The roles to merge into --master-role; end the list with another flag or with --
    #[arg(long, value_name = "ROLE", num_args = 0..)]
    slave_roles: Vec<String>,
    /// Where a FileInclude looks first, in place of the working directory
    #[arg(long, value_name = "DIR")]
    included_template_dir: Option<String>,
    /// Write the result to a file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The templates to merge
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Render {
    #[command(flatten)]
    sources: SourceArguments,
    /// What the template sees as the stack's name
    #[arg(long, value_name = "NAME", default_value = "stack")]
    stack_name: String,
    /// What the template sees as the project's id
    #[arg(long, value_name = "ID", default_value = "admin")]
    project: String,
}

pub(super) fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Merge(arguments) => merge(arguments, out),
        Command::Render(arguments) => render(arguments, out),
    }
}

fn merge(arguments: Merge, out: Output) -> Result<()> {
    let Merge {
        scale,
        vips,
        hot,
        change_image_params,
        master_role,
        slave_roles,
        included_template_dir,
        output,
        files,
    } = arguments;
    let options = MergeOptions {
        scale,
        vips,
        hot,
        change_image_params,
        master_role,
        slave_roles,
        included_template_dir,
    };
    let loader = FileSystem::default();
    let document =
        undercroft_template::merge(&loader, &files, &options).map_err(|found| loader.mistakes(found))?;
    warn(document.warnings().iter().map(with_help));
    let text = if out.json { serde_json::to_string_pretty(&document)? + "\n" } else { document.to_yaml() };
    match output.filter(|path| path.as_os_str() != "-") {
        Some(path) => std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display())),
        None => out.verbatim(&text),
    }
}

fn with_help(warning: &undercroft_template::Diagnostic) -> String {
    Diagnostics::from(warning.clone()).to_string()
}

/// As in Heat, an output that cannot be computed carries its error, and fails nothing else.
fn render(Render { sources, stack_name, project }: Render, out: Output) -> Result<()> {
    let (sources, parameters) = sources.read()?;
    let Rendered { outputs, warnings } =
        match undercroft_stack::render(&sources, &parameters, &stack_name, &project) {
            Err(Error::Template(Diagnostics(diagnostics))) => {
                return Err(Mistakes { diagnostics, files: sources.files }.into());
            }
            result => result?,
        };
    warn(warnings.iter().map(with_help));
    let (mut values, mut errors, mut rows) = (Map::new(), Map::new(), Vec::new());
    for output in outputs {
        let text = match &output.value {
            Ok(Value::String(text)) if !text.is_empty() => text.clone(),
            Ok(value) => value.to_string(),
            Err(message) => format!("error: {message}"),
        };
        rows.push([output.key.clone(), text]);
        match output.value {
            Ok(value) => values.insert(output.key, value),
            Err(message) => errors.insert(output.key, message.into()),
        };
    }
    out.show(&json!({"outputs": values, "errors": errors}), || {
        if rows.is_empty() { "the template is valid, and has no outputs".into() } else { table(rows) }
    })
}
