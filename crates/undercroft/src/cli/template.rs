//! `undercroft template`, and reading templates from the file system.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use undercroft_template::{Diagnostics, Loader, MergeOptions, Scale};

use super::diagnostics::Mistakes;
use super::output::{Output, remark};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Merge and scale templates, as TripleO's merge.py does
    #[command(after_help = "Example: undercroft template merge --scale NovaCompute=3 overcloud.yaml")]
    Merge {
        /// Make N copies of whatever is named NAME0
        #[arg(long, value_name = "NAME=N")]
        scale: Vec<Scale>,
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
        #[arg(value_name = "FILE", required = true)]
        files: Vec<String>,
    },
}

pub(super) fn run(command: Command, out: Output) -> Result<()> {
    let Command::Merge {
        scale,
        change_image_params,
        master_role,
        slave_roles,
        included_template_dir,
        output,
        files,
    } = command;
    let options =
        MergeOptions { scale, change_image_params, master_role, slave_roles, included_template_dir };
    let loader = FileSystem::default();
    let document =
        undercroft_template::merge(&loader, &files, &options).map_err(|found| loader.mistakes(found))?;
    document.warnings().iter().for_each(|warning| remark(format!("warning: {warning}")));
    let text = if out.json { format!("{:#}\n", document.to_json()) } else { document.to_yaml() };
    match output.filter(|path| path.as_os_str() != "-") {
        Some(path) => std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display())),
        None => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}

/// Remembers what it has read, so that the same files can be sent to the server.
#[derive(Default)]
pub(super) struct FileSystem(RefCell<BTreeMap<String, String>>);

impl FileSystem {
    pub(super) fn files(&self) -> BTreeMap<String, String> {
        self.0.borrow().clone()
    }

    pub(super) fn mistakes(&self, Diagnostics(diagnostics): Diagnostics) -> Mistakes {
        Mistakes { diagnostics, files: self.files() }
    }
}

impl Loader for FileSystem {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(|error| error.to_string())?,
        };
        self.0.borrow_mut().insert(path.to_owned(), text.clone());
        Ok(Some(text))
    }
}
