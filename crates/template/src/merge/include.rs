//! The two ways to include part of another file: `__include__` keys and `FileInclude` resources.

use std::collections::HashMap;

use undercroft_yaml::{Entry, MAX_DEPTH, Node, Span};

use super::dialect::{CFN, Dialect, HOT};
use super::{MAX_INCLUDED_MIB, Merger, find_key, has_room_to_copy, map_children};
use crate::diagnostic::Problem;
use crate::document::too_deep;

pub(crate) const INCLUDE: &str = "__include__";
pub(crate) const FILE_INCLUDE: &str = "FileInclude";

const MAX_NESTED_INCLUDES: usize = 32;
/// A resource's body lies within the template and its Resources section.
const RESOURCE_DEPTH: usize = 2;

pub(super) fn uses_includes(root: &Node) -> bool {
    let includes_file = |dialect: &Dialect| {
        dialect.resources_in(root).iter().any(|resource| is_file_include(&resource.value, dialect))
    };
    includes_file(&CFN) || includes_file(&HOT) || find_key(root, INCLUDE).is_some()
}

fn is_file_include(body: &Node, dialect: &Dialect) -> bool {
    body.get(dialect.type_key).and_then(Node::as_str) == Some(FILE_INCLUDE)
}

impl Merger<'_, '_> {
    /// Expands each `__include__` in the mappings of `node`, which lies `depth` deep. Lists are not
    /// entered. `chain` names the includes that led here.
    pub(super) fn expand_includes(
        &mut self,
        node: &Node,
        chain: &mut Vec<String>,
        depth: usize,
    ) -> Result<Node, Problem> {
        let Some(entries) = node.as_map() else { return Ok(node.clone()) };
        if !has_room_to_copy(node) {
            return Ok(node.clone());
        }
        let mut own = Vec::new();
        for entry in entries.iter().filter(|entry| &*entry.key != INCLUDE) {
            own.push(entry.with_value(self.expand_includes(&entry.value, chain, depth + 1)?));
        }
        let Some(include) = node.entry(INCLUDE) else { return Ok(Node::map(own, node.span())) };

        let included = self.include_mapping(include, chain, depth)?;
        let included = included.as_map().unwrap_or_default();
        let by_key: HashMap<_, _> = included.iter().map(|entry| (&entry.key, entry)).collect();
        let mut overridden = Vec::new();
        for entry in &own {
            if let Some(&other) = by_key.get(&entry.key) {
                self.warn_if_different("key", entry, other);
                overridden.push(other.clone());
            }
        }
        let expanded = Node::map(included.iter().cloned().chain(own), node.span());
        if let Some(levels) = RESOURCE_DEPTH.checked_sub(depth) {
            self.refuse_lost_policy(&Node::map(overridden, node.span()), &expanded, levels);
        }
        Ok(expanded)
    }

    fn include_mapping(
        &mut self,
        include: &Entry,
        chain: &mut Vec<String>,
        depth: usize,
    ) -> Result<Node, Problem> {
        let spec = &include.value;
        let path = spec.get("path").ok_or_else(|| {
            Problem::new(include.key_span, "`__include__` has no `path`")
                .help("write `__include__: {path: FILE}`, with `subkey` and `params` if you need them")
        })?;
        self.warnings.check_keys(spec, "`__include__` key", &["path", "subkey", "params"]);
        let (mut label, mut content) = self.files.include("", path, self.warnings)?;
        if let Some(subkey) = spec.get("subkey") {
            let key =
                subkey.text().ok_or_else(|| Problem::wrong_type(subkey, "subkey", "a key or an index"))?;
            content = child(&content, key, &label, subkey.span())?;
            label = format!("{label} ({key})");
        }
        if content.as_map().is_none() {
            let message = format!("only a mapping can be included, and {label} is {}", content.describe());
            return Err(Problem::new(path.span(), message));
        }
        self.refuse_lost_policy(spec, &content, 0);
        check_chain(chain, &label, path.span())?;
        let parameters = self.errors.entries(spec, "params");
        let content = self.instantiate(&content, parameters, depth, path.span())?;

        chain.push(label);
        let expanded = self.expand_includes(&content, chain, depth);
        chain.pop();
        expanded
    }

    /// The body that a `FileInclude` resource stands for.
    pub(super) fn include_resource(&mut self, resource: &Entry) -> Result<Node, Problem> {
        let spec = &resource.value;
        let &Dialect { type_key, parameters, properties, .. } = self.dialect;
        let path = spec.get("Path").ok_or_else(|| {
            Problem::new(resource.key_span, format!("the FileInclude `{}` has no `Path`", resource.key))
                .help(format!("Path, SubKey and {parameters} go beside {type_key}, not under {properties}"))
        })?;
        self.warnings.check_keys(spec, "FileInclude key", &[type_key, "Path", "SubKey", parameters]);
        let directory = self.options.included_template_dir.as_deref().unwrap_or_default();
        let (file, mut body) = self.files.include(directory, path, self.warnings)?;
        if let Some(subkey) = spec.get("SubKey") {
            let keys = subkey.as_str().ok_or_else(|| Problem::wrong_type(subkey, "SubKey", "a string"))?;
            for key in keys.split('.').take_while(|key| !key.is_empty()) {
                body = child(&body, key, &file, subkey.span())?;
            }
        }
        if is_file_include(&body, self.dialect) {
            return Err(Problem::new(
                path.span(),
                format!("`{}` includes another FileInclude", resource.key),
            )
            .help("includes of resources cannot form a chain or a cycle; name the file that defines it"));
        }
        self.refuse_lost_policy(spec, &body, 0);
        let parameters = self.errors.entries(spec, parameters);
        self.instantiate(&body, parameters, RESOURCE_DEPTH, path.span())
    }

    /// Fills in an include's parameters, and holds the result to the limits.
    fn instantiate(
        &mut self,
        content: &Node,
        parameters: &[Entry],
        depth: usize,
        at: Span,
    ) -> Result<Node, Problem> {
        self.charge(content, at)?;
        let values = parameters.iter().map(|entry| (&*entry.key, &entry.value)).collect();
        let filled = substitute(content, &values, self.dialect);
        self.charge(&filled, at)?;
        if depth + filled.depth() > MAX_DEPTH { Err(too_deep(at)) } else { Ok(filled) }
    }

    fn charge(&mut self, node: &Node, at: Span) -> Result<(), Problem> {
        self.included_weight = self.included_weight.saturating_add(node.weight());
        if self.included_weight > MAX_INCLUDED_MIB << 20 {
            let problem = Problem::new(at, format!("includes bring in more than {MAX_INCLUDED_MIB} MiB"));
            return Err(problem.help("include less, and make copies with --scale"));
        }
        Ok(())
    }
}

fn check_chain(chain: &[String], next: &str, at: Span) -> Result<(), Problem> {
    let message = if chain.iter().any(|earlier| earlier == next) {
        let cycle: Vec<&str> =
            chain.iter().map(String::as_str).skip_while(|earlier| *earlier != next).collect();
        format!("these includes form a cycle: {} -> {next}", cycle.join(" -> "))
    } else if chain.len() >= MAX_NESTED_INCLUDES {
        format!("includes nest more than {MAX_NESTED_INCLUDES} deep, so they probably form a cycle")
    } else {
        return Ok(());
    };
    Err(Problem::new(at, message).help("remove one of the includes"))
}

fn child(node: &Node, key: &str, file: &str, at: Span) -> Result<Node, Problem> {
    let found = node.get(key).or_else(|| node.as_list()?.get(key.parse::<usize>().ok()?));
    found.cloned().ok_or_else(|| {
        let keys = node.as_map().unwrap_or_default().iter().map(|entry| &*entry.key);
        Problem::new(at, format!("there is no `{key}` to include from {file}")).suggest(key, keys)
    })
}

/// Replaces each reference to a name that `values` has. What is put in is not searched again.
fn substitute(node: &Node, values: &HashMap<&str, &Node>, dialect: &Dialect) -> Node {
    if let Some([only]) = node.as_map()
        && [dialect.get_param, dialect.get_resource].contains(&&*only.key)
        && let Some(&value) = only.value.as_str().and_then(|name| values.get(name))
    {
        return value.clone();
    }
    map_children(node, |child| substitute(child, values, dialect))
}
