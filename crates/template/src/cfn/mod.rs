//! Reads the CloudFormation-style language into a [`Template`].

mod expression;

use indexmap::{IndexMap, IndexSet};
use undercroft_yaml::{Entry, Node, Span};

use crate::diagnostic::{Problem, Problems};
use crate::expr::Form;
use crate::merge::FILE_INCLUDE;
use crate::{Diagnostics, Document, Expr, Output, Property, Resource, Template, graph, parameters};

pub(crate) const HEAT_VERSION: (&str, &str) = ("HeatTemplateFormatVersion", "2012-12-12");
const AWS_VERSION: (&str, &str) = ("AWSTemplateFormatVersion", "2010-09-09");

const SECTIONS: &[&str] =
    &[HEAT_VERSION.0, AWS_VERSION.0, "Description", "Parameters", "Mappings", "Resources", "Outputs"];
const RESOURCE_KEYS: &[&str] =
    &["Type", "Properties", "Metadata", "DependsOn", "Description", "DeletionPolicy", "UpdatePolicy"];

pub(crate) fn parse(document: &Document) -> Result<Template, Diagnostics> {
    let (root, sources) = (&document.root, &document.sources);
    check_language(root).map_err(|problem| problem.locate(sources))?;
    let mut errors = Problems::default();
    errors.note(check_version(root));
    check_sections(root, &mut errors);
    let description = errors.note(description(root)).flatten();
    let [parameters, mappings, resources, outputs] =
        ["Parameters", "Mappings", "Resources", "Outputs"].map(|section| errors.entries(root, section));

    let mut reader = Reader {
        parameters: parameters.iter().map(|entry| &*entry.key).collect(),
        resources: resources.iter().map(|entry| &*entry.key).collect(),
        errors,
        warnings: Problems::default(),
    };
    let parameters =
        by_name(parameters, |entry| parameters::declare(entry, &mut reader.errors, &mut reader.warnings));
    let resources = by_name(resources, |entry| reader.resource(entry));
    let outputs = by_name(outputs, |entry| reader.output(entry));
    graph::check_acyclic(&resources, &mut reader.errors);
    reader.errors.check(sources)?;

    Ok(Template {
        description,
        resources,
        outputs,
        parameters,
        mappings: mappings.iter().map(|entry| (entry.key.to_string(), entry.value.to_json())).collect(),
        warnings: reader.warnings.locate(sources),
        sources: sources.clone(),
    })
}

fn by_name<T>(entries: &[Entry], mut read: impl FnMut(&Entry) -> Option<T>) -> IndexMap<String, T> {
    entries.iter().filter_map(|entry| Some((entry.key.to_string(), read(entry)?))).collect()
}

/// Refuses what is not a template in this language at all.
pub(crate) fn check_language(root: &Node) -> Result<(), Problem> {
    if root.as_map().is_none() {
        let found = if root.is_null() { "empty" } else { root.describe() };
        let message =
            format!("a template is a mapping of sections such as Resources, but this one is {found}");
        return Err(Problem::new(root.span(), message));
    }
    match root.entry("heat_template_version").or_else(|| root.entry("resources")) {
        Some(entry) => Err(Problem::new(
            entry.key_span,
            format!("`{}` marks a HOT template, and HOT is not supported", entry.key),
        )
        .help("use the CFN form, with HeatTemplateFormatVersion and Resources")),
        None => Ok(()),
    }
}

fn check_version(root: &Node) -> Result<(), Problem> {
    let stated =
        [HEAT_VERSION, AWS_VERSION].into_iter().find_map(|(key, known)| Some((key, known, root.get(key)?)));
    match stated {
        Some((_, known, node)) if node.as_str() == Some(known) => Ok(()),
        Some((key, known, node)) => Err(Problem::new(node.span(), format!("{key} must be '{known}'"))),
        None => Err(Problem::new(Span { len: 0, ..root.span() }, "the template does not state its version")
            .help(format!(
                "add `{}: '{}'`; a fragment needs the files it belongs with",
                HEAT_VERSION.0, HEAT_VERSION.1
            ))),
    }
}

pub(crate) fn check_sections(root: &Node, problems: &mut Problems) {
    refuse_condition(root, "Conditions", problems);
    problems.check_keys(root, "section", SECTIONS);
}

/// Comes before the check for unknown keys, whose problem at the same place is then dropped.
fn refuse_condition(node: &Node, key: &str, problems: &mut Problems) {
    if let Some(entry) = node.entry(key) {
        problems.add(Problem::new(entry.key_span, "Conditions are not supported"));
    }
}

pub(crate) fn description(node: &Node) -> Result<Option<String>, Problem> {
    let Some(node) = node.get("Description").filter(|node| !node.is_null()) else { return Ok(None) };
    let text = node.text().ok_or_else(|| Problem::wrong_type(node, "Description", "a string"))?;
    Ok(Some(text.to_owned()))
}

pub(crate) fn resource_type(resource: &Entry) -> Result<(&str, Span), Problem> {
    let node = resource.value.get("Type").ok_or_else(|| {
        Problem::new(resource.key_span, format!("resource `{}` has no Type", resource.key))
            .help("add one, such as `Type: OS::Nova::Server`, indented under the name")
    })?;
    Ok((node.as_str().ok_or_else(|| Problem::wrong_type(node, "Type", "a string"))?, node.span()))
}

/// Knows every declared name, so that a mistake in one entry does not make references to it look wrong.
struct Reader<'a> {
    parameters: IndexSet<&'a str>,
    resources: IndexSet<&'a str>,
    errors: Problems,
    warnings: Problems,
}

impl Reader<'_> {
    fn resource(&mut self, entry: &Entry) -> Option<Resource> {
        let body = &entry.value;
        let (type_name, type_span) = self.errors.note(resource_type(entry))?;
        if type_name == FILE_INCLUDE {
            let problem = Problem::new(type_span, "this FileInclude has not been expanded");
            self.errors.add(problem.help("run the template through `undercroft template merge`"));
            return None;
        }
        self.errors.note(self.check_name(entry));
        refuse_condition(body, "Condition", &mut self.errors);
        self.errors.check_keys(body, "resource key", RESOURCE_KEYS);
        self.check_policies(body);

        let properties = by_name(self.errors.entries(body, "Properties"), |property| {
            Some(Property { span: property.key_span, value: self.expression(&property.value) })
        });
        self.errors.entries(body, "Metadata");
        let metadata = body.get("Metadata").filter(|node| !node.is_null()).map(|node| self.expression(node));
        let explicit = self.depends_on(body);
        let mut resource = Resource {
            type_name: type_name.to_owned(),
            properties,
            metadata,
            depends_on: Vec::new(),
            span: entry.key_span,
            type_span,
        };
        resource.depends_on = dependencies(explicit, resource.expressions());
        Some(resource)
    }

    fn check_name(&self, resource: &Entry) -> Result<(), Problem> {
        let name = &*resource.key;
        let message = if self.parameters.contains(name) {
            format!("`{name}` names both a parameter and a resource")
        } else if name.is_empty() || name.contains('/') {
            "a resource's name cannot be empty or contain `/`".to_owned()
        } else {
            return Ok(());
        };
        Err(Problem::new(resource.key_span, message).help("rename the resource"))
    }

    fn check_policies(&mut self, body: &Node) {
        check_deletion_policy(body, &mut self.errors);
        if let Some(policy) = body.entry("UpdatePolicy") {
            self.warnings.add(Problem::new(policy.key_span, "UpdatePolicy has no effect"));
        }
    }

    fn depends_on<'n>(&mut self, body: &'n Node) -> Vec<&'n str> {
        let Some(node) = body.get("DependsOn").filter(|node| !node.is_null()) else { return Vec::new() };
        let names = node.as_list().unwrap_or(std::slice::from_ref(node));
        names.iter().filter_map(|name| self.resource_name(name, "DependsOn")).collect()
    }

    /// The resource that `node` names, as the target of `user`.
    fn resource_name<'n>(&mut self, node: &'n Node, user: &str) -> Option<&'n str> {
        let wrong_type = || Problem::wrong_type(node, &format!("the target of {user}"), "a resource's name");
        let name = self.errors.note(node.as_str().ok_or_else(wrong_type))?;
        if self.resources.contains(name) {
            return Some(name);
        }
        if self.errors.wants(node.span()) {
            let problem =
                Problem::new(node.span(), format!("{user} names `{name}`, which is not a resource"));
            self.errors.add(problem.suggest(name, self.resources.iter().copied()));
        }
        None
    }

    fn output(&mut self, entry: &Entry) -> Option<Output> {
        let body = &entry.value;
        let missing = || Problem::new(entry.key_span, format!("output `{}` has no Value", entry.key));
        let value = self.errors.note(body.get("Value").ok_or_else(missing))?;
        refuse_condition(body, "Condition", &mut self.errors);
        self.errors.check_keys(body, "output key", &["Description", "Value"]);
        Some(Output {
            description: self.errors.note(description(body)).flatten(),
            value: self.expression(value),
        })
    }
}

/// The `explicit` dependencies and every resource that `expressions` refer to, each once.
fn dependencies<'a>(explicit: Vec<&'a str>, expressions: impl Iterator<Item = &'a Expr>) -> Vec<String> {
    let mut names: IndexSet<&str> = explicit.into_iter().collect();
    for expression in expressions {
        expression.walk(&mut |expr| {
            if let Form::Resource(name) | Form::Attribute(name, _) = &expr.form {
                names.insert(name);
            }
        });
    }
    names.into_iter().map(str::to_owned).collect()
}

/// Ignoring Retain would erase a disk that the author meant to keep.
pub(crate) fn check_deletion_policy(body: &Node, errors: &mut Problems) {
    if let Some(policy) = body.get("DeletionPolicy").filter(|policy| policy.as_str() != Some("Delete")) {
        errors.add(Problem::new(policy.span(), "only `DeletionPolicy: Delete` is supported"));
    }
}
