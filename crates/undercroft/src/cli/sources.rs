//! The arguments that name templates and their inputs, and reading those from the file system.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::ErrorKind;

use serde_json::Value;
use undercroft_stack::Sources;
use undercroft_template::{Diagnostics, Inputs, Loader, Scale, collect_files};

use super::diagnostics::Mistakes;
use super::{key_value, read_bounded};

#[derive(clap::Args)]
pub(super) struct SourceArguments {
    /// A template; several are merged
    #[arg(short, long = "template", value_name = "FILE")]
    pub(super) templates: Vec<String>,
    /// An environment; a later one overrides an earlier one
    #[arg(short, long = "environment", value_name = "FILE")]
    environments: Vec<String>,
    /// Make N copies of whatever is named NAME0; NAME=N,I,J leaves out the copies I and J
    #[arg(long, value_name = "NAME=N")]
    scale: Vec<Scale>,
    /// Let others reach the copies of NAME0 at one virtual address
    #[arg(long = "vip", value_name = "NAME")]
    vips: Vec<String>,
    /// A parameter's value
    #[arg(short = 'P', long = "parameter", value_name = "KEY=VALUE", value_parser = key_value)]
    parameters: Vec<(String, String)>,
}

/// For `mut_arg("templates", ...)`, in a command that has no stack to take them from.
pub(super) fn required(templates: clap::Arg) -> clap::Arg {
    templates.required(true)
}

impl SourceArguments {
    /// The named files with all those that they name, and the parameters.
    pub(super) fn read(self) -> Result<(Sources, BTreeMap<String, Value>), Mistakes> {
        let Self { templates, environments, scale, vips, parameters } = self;
        let (inputs, loader) = (Inputs { templates, environments, scale, vips }, FileSystem::default());
        let files = collect_files(&loader, &inputs).map_err(|found| loader.mistakes(found))?;
        let Inputs { templates, environments, scale, vips } = inputs;
        let scale = scale.iter().map(Scale::to_string).collect();
        let parameters = parameters.into_iter().map(|(key, value)| (key, value.into())).collect();
        Ok((Sources { files, templates, environments, scale, vips }, parameters))
    }
}

/// Remembers what it has read, so that a mistake can be shown in its text.
#[derive(Default)]
pub(super) struct FileSystem(RefCell<BTreeMap<String, String>>);

impl FileSystem {
    pub(super) fn mistakes(&self, Diagnostics(diagnostics): Diagnostics) -> Mistakes {
        Mistakes { diagnostics, files: self.0.borrow().clone() }
    }
}

impl Loader for FileSystem {
    fn load(&self, path: &str) -> Result<Option<String>, String> {
        let bytes = match std::fs::File::open(path).and_then(read_bounded) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(|error| error.to_string())?,
        };
        let text = undercroft_yaml::decode(&bytes).map_err(|error| error.to_string())?;
        self.0.borrow_mut().insert(path.to_owned(), text.clone());
        Ok(Some(text))
    }
}
