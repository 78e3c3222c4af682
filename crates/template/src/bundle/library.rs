//! Gathers the files that templates and environments name, without checking any of them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use undercroft_yaml::{Kind, Node, Span};

use crate::diagnostic::{Problem, Problems};
use crate::environment::{self, EnvironmentFile};
use crate::files::{self, Files};

const MAX_FILES: usize = 10_000;
/// As [`Node::weight`], which bounds the time that searching them takes.
const MAX_TOTAL_MIB: usize = 128;

/// Nested templates and the texts of `get_file`, by the loader's name for them.
#[derive(Default)]
pub(crate) struct Library {
    pub(super) templates: IndexMap<String, Node>,
    texts: HashMap<String, Text>,
}

pub(crate) struct Text {
    pub(crate) content: Arc<str>,
    /// Whether it has a byte order mark or CRLF.
    pub(crate) looks_foreign: bool,
}

impl Library {
    pub(super) fn gather(
        files: &mut Files<'_>,
        root: Option<&Node>,
        environments: &[EnvironmentFile<'_>],
        errors: &mut Problems,
    ) -> Self {
        let mut gatherer = Gatherer { files, errors, library: Self::default(), bytes: 0 };
        for (name, span) in
            environments.iter().flat_map(|(name, file)| environment::template_files(name, file))
        {
            gatherer.fetch(name, span, Use::Template, Need::Certain);
        }
        root.into_iter().for_each(|root| gatherer.search_template(root));
        let mut searched = 0;
        while let Some((_, template)) = gatherer.library.templates.get_index(searched) {
            gatherer.search_template(&template.clone());
            searched += 1;
        }
        gatherer.library
    }

    pub(crate) fn text(&self, name: &str) -> Option<&Text> {
        self.texts.get(name)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Template,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Certain,
    /// What looks like a file's name may be data here, so the file may be absent.
    Possible,
}

struct Gatherer<'a, 'f> {
    files: &'a mut Files<'f>,
    errors: &'a mut Problems,
    library: Library,
    bytes: usize,
}

impl Gatherer<'_, '_> {
    fn search_template(&mut self, root: &Node) {
        let is_hot = root.get("heat_template_version").is_some();
        for section in root.as_map().unwrap_or_default() {
            let need = if &*section.key == "parameters" { Need::Possible } else { Need::Certain };
            self.search(&section.value, is_hot.then_some(need));
            if section.key.eq_ignore_ascii_case("resources") {
                let resources = section.value.as_map().unwrap_or_default();
                for type_name in
                    resources.iter().filter_map(|r| r.value.get(if is_hot { "type" } else { "Type" }))
                {
                    self.follow_type(type_name);
                }
            }
        }
    }

    /// Looks for groups' members, and for `get_file` if the dialect has it.
    fn search(&mut self, node: &Node, get_file: Option<Need>) {
        for item in node.as_list().unwrap_or_default() {
            self.search(item, get_file);
        }
        let entries = node.as_map().unwrap_or_default();
        for entry in entries {
            match (&*entry.key, entry.value.as_str(), get_file) {
                ("get_file", Some(name), Some(need)) if entries.len() == 1 => {
                    let at = entry.value.span();
                    self.fetch(files::beside(&self.files.sources, at, name), at, Use::Text, need);
                }
                ("resource_def", ..) => self.follow_member(&entry.value),
                _ => {}
            }
            self.search(&entry.value, get_file);
        }
    }

    /// A member's definition, or its type, may also be a branch of an `if`.
    fn follow_member(&mut self, definition: &Node) {
        let branches = |node: &Node| {
            let arguments = node.get("if").or_else(|| node.get("Fn::If")).and_then(Node::as_list);
            arguments.unwrap_or_default().iter().skip(1).cloned().collect::<Vec<_>>()
        };
        let written = definition.get("type").unwrap_or(definition);
        match written.kind() {
            Kind::String(_) => self.follow_type(written),
            _ => branches(written).iter().for_each(|branch| self.follow_member(branch)),
        }
    }

    fn follow_type(&mut self, type_name: &Node) {
        if let Some(name) = type_name.as_str().filter(|name| files::names_file(name)) {
            let at = type_name.span();
            self.fetch(files::beside(&self.files.sources, at, name), at, Use::Template, Need::Certain);
        }
    }

    fn fetch(&mut self, name: String, at: Span, usage: Use, need: Need) {
        let is_known = match usage {
            Use::Template => self.library.templates.contains_key(&name),
            Use::Text => self.library.texts.contains_key(&name),
        };
        if !is_known && self.errors.wants(at) {
            let added = self.add(&name, at, usage);
            if self.errors.note(added) == Some(false) && need == Need::Certain {
                self.errors.add(self.files.missing(&name, at));
            }
        }
    }

    /// Whether the file is there.
    fn add(&mut self, name: &str, at: Span, usage: Use) -> Result<bool, Problem> {
        let Library { templates, texts } = &mut self.library;
        if templates.len() + texts.len() >= MAX_FILES || self.bytes > MAX_TOTAL_MIB << 20 {
            let message = format!("the templates name more than {MAX_FILES} files or {MAX_TOTAL_MIB} MiB");
            return Err(Problem::new(at, message).help("name fewer, or use fewer aliases in them"));
        }
        if usage == Use::Template {
            let Some(root) = self.files.read(name, at)? else { return Ok(false) };
            self.bytes += root.weight();
            templates.insert(name.to_owned(), root);
        } else {
            let Some(text) = self.files.text(name, at)? else { return Ok(false) };
            self.bytes += text.len();
            let looks_foreign = text.starts_with('\u{feff}') || text.contains("\r\n");
            texts.insert(name.to_owned(), Text { content: text.into(), looks_foreign });
        }
        Ok(true)
    }
}
