//! Reads a tree, in either dialect, into a [`Template`].

mod call;
mod expression;
mod resource;
mod signatures;

use std::collections::HashMap;
use std::mem::{replace, take};

use indexmap::{IndexMap, IndexSet};
use undercroft_yaml::{Entry, Node};

use crate::bundle::Library;
use crate::diagnostic::{MAX_PROBLEMS, Problem, Problems};
use crate::parameters::{self, Declaration, Type};
use crate::template::Definition;
use crate::version::Version;
use crate::{Diagnostics, Expr, Output, Property, Source, Template, room};

pub(crate) fn template(
    root: &Node,
    library: &Library,
    sources: &[Source],
    warnings: &mut Problems,
) -> Result<Template, Diagnostics> {
    let version = Version::of(root).map_err(|problem| problem.locate(sources))?;
    let mut errors = Problems::default();
    check_sections(root, version, &mut errors);
    let sections = version.pick(
        ["Parameters", "Conditions", "Resources", "Outputs"],
        ["parameters", "conditions", "resources", "outputs"],
    );
    let [parameters, conditions, resources, outputs] = sections.map(|key| errors.entries(root, key));
    let mappings = errors.entries(root, "Mappings");
    let declared = parameters.len() + conditions.len() + resources.len() + outputs.len();
    let last = [resources, outputs, parameters, conditions].into_iter().find_map(<[Entry]>::last);
    let at = last.map_or(root.span(), |last| last.key_span);
    room::check(declared * size_of::<Definition>(), at).map_err(|problem| problem.locate(sources))?;
    let pseudo = parameters::pseudo_names(version);

    let mut reader = Reader {
        version,
        library,
        sources,
        parameters: names(parameters).chain(pseudo).collect(),
        conditions: names(conditions).collect(),
        resources: names(resources).collect(),
        context: Context::default(),
        suggestions_left: MAX_PROBLEMS,
        shared: HashMap::new(),
        errors,
        warnings,
    };
    if let Some(groups) = root.get("parameter_groups") {
        parameters::check_groups(groups, &reader.parameters, &mut reader.errors);
    }
    let template = Template {
        description: reader.description(root),
        version,
        parameters: by_name(parameters, |entry| reader.parameter(entry)),
        mappings: mappings.iter().filter_map(|entry| reader.named_data(entry)).collect(),
        conditions: by_name(conditions, |entry| Some(reader.named_condition(entry))),
        resources: by_name(resources, |entry| reader.resource(entry)),
        outputs: by_name(outputs, |entry| reader.output(entry)),
    };
    reader.errors.check(sources).map(|()| template)
}

fn names(entries: &[Entry]) -> impl Iterator<Item = &str> {
    entries.iter().map(|entry| &*entry.key)
}

fn by_name<T>(entries: &[Entry], mut read: impl FnMut(&Entry) -> Option<T>) -> IndexMap<String, T> {
    let mut all = IndexMap::with_capacity(entries.len());
    let entries = entries.iter().take_while(|entry| room::has_room(0, entry.key_span));
    all.extend(entries.filter_map(|entry| Some((entry.key.to_string(), read(entry)?))));
    all
}

/// The value of `key`, unless it is absent or null.
pub(crate) fn field<'a>(body: &'a Node, key: &str) -> Option<&'a Node> {
    body.get(key).filter(|node| !node.is_null())
}

fn check_sections(root: &Node, version: Version, errors: &mut Problems) {
    if let Some(entry) = root.entry("conditions") {
        errors.note(version.require(Version::Newton, "`conditions`", entry.key_span));
    }
    let sections = version.pick(
        ["Description", "Parameters", "Mappings", "Conditions", "Resources", "Outputs"],
        ["description", "parameters", "parameter_groups", "conditions", "resources", "outputs"],
    );
    errors.check_keys(root, "section", &[version.header_keys(), &sections].concat());
}

/// What the expression that is being read is a part of.
#[derive(Clone, Copy, Default, PartialEq)]
struct Context {
    /// It may never be used, and then its mistakes do not count, as in Heat.
    guarded: bool,
    /// An output with an undefined name fails alone, and not its stack.
    output: bool,
    /// Conditions have functions of their own.
    condition: bool,
}

/// Knows every declared name, so that a mistake in one entry does not make references to it look wrong.
struct Reader<'a> {
    version: Version,
    library: &'a Library,
    sources: &'a [Source],
    parameters: IndexSet<&'a str>,
    conditions: IndexSet<&'a str>,
    resources: IndexSet<&'a str>,
    context: Context,
    /// Finding the nearest name takes time in the number of names.
    suggestions_left: usize,
    /// What each list or mapping that stands in several places was read as, by its address, which the node keeps.
    shared: HashMap<usize, (Node, Expr)>,
    errors: Problems,
    warnings: &'a mut Problems,
}

impl Reader<'_> {
    fn within<T>(&mut self, context: Context, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = replace(&mut self.context, context);
        let result = read(self);
        self.context = outer;
        result
    }

    fn description(&mut self, body: &Node) -> Option<String> {
        let key = self.version.pick("Description", "description");
        let node = field(body, key)?;
        self.errors
            .note(node.text().ok_or_else(|| Problem::wrong_type(node, key, "a string")))
            .map(Into::into)
    }

    fn named_data(&mut self, entry: &Entry) -> Option<(String, serde_json::Value)> {
        self.errors.note(room::check_value(entry.value.json_bytes(), entry.key_span))?;
        Some((entry.key.to_string(), entry.value.to_json()))
    }

    fn parameter(&mut self, entry: &Entry) -> Option<Declaration> {
        // A default is shown if a mistake points at it, and may be secret.
        self.errors.note(room::check_value(entry.value.json_bytes(), entry.key_span))?;
        let mut declaration = parameters::declare(entry, self.version, &mut self.errors)?;
        if let Some(node) = field(&entry.value, self.version.pick("Default", "default")) {
            // A JSON default is usually data, in which nothing can be wrong.
            let aside =
                (declaration.kind == Type::Json).then(|| (take(&mut self.errors), take(self.warnings)));
            let expr = self.within(Context { guarded: true, ..Context::default() }, |r| r.expression(node));
            if let Some(kept) = aside {
                (self.errors, *self.warnings) = kept;
            }
            self.errors.note(declaration.set_default(&entry.key, node, expr, self.warnings));
        }
        Some(declaration)
    }

    fn named_condition(&mut self, entry: &Entry) -> Property {
        let guarded = Context { guarded: true, ..Context::default() };
        Property {
            span: entry.key_span,
            value: self.within(guarded, |reader| reader.condition(&entry.value)),
        }
    }

    /// The condition of a resource or an output.
    fn own_condition(&mut self, body: &Node) -> Option<Expr> {
        let entry = body.entry(self.version.pick("Condition", "condition"))?;
        self.errors.note(self.version.require(Version::Newton, "`condition`", entry.key_span))?;
        (!entry.value.is_null()).then(|| self.condition(&entry.value))
    }

    fn output(&mut self, entry: &Entry) -> Option<(Output, Option<Expr>)> {
        let body = &entry.value;
        let keys =
            self.version.pick(["Value", "Description", "Condition"], ["value", "description", "condition"]);
        let [key, ..] = keys;
        let missing = || Problem::new(entry.key_span, format!("output `{}` has no {key}", entry.key));
        let value = self.errors.note(body.get(key).ok_or_else(missing))?;
        self.errors.check_keys(body, "output key", &keys);
        let condition = self.own_condition(body);
        let context = Context { guarded: condition.is_some(), output: true, condition: false };
        let value = self.within(context, |reader| reader.expression(value));
        Some((Output { description: self.description(body), value }, condition))
    }
}
