//! `--vip Name`: one reserved address stands for the servers `Name0`, `Name1`, ... to everything else.
//! This runs before scaling, which then carries the changes into every copy.

use indexmap::IndexSet;
use undercroft_yaml::{Entry, Node, Span};

use super::dialect::Dialect;
use super::roles::Renames;
use super::scale::{first_copy_suffix, scalable_names};
use super::{MERGE_MAP, has_room_to_copy, made_entry, map_children, with};
use crate::diagnostic::{Problem, Problems};

const TYPE: &str = "Undercroft::VirtualAddress";
const METADATA_KEY: &str = "virtual-ip";
const ADDRESS_ATTRIBUTES: &[&str] =
    &["networks", "addresses", "first_address", "PrivateIp", "PublicIp", "PrivateDnsName", "PublicDnsName"];
/// With the `Fn::` ones, the functions that can give a mapping.
const MAPPING_FUNCTIONS: &[&str] =
    &["Ref", "get_param", "get_attr", "if", "map_merge", "map_replace", "repeat", "resource_facade", "yaql"];

pub(super) fn apply(
    root: &Node,
    names: &[String],
    dialect: &Dialect,
    renames: &Renames<'_>,
    errors: &mut Problems,
) -> Node {
    let mut root = root.clone();
    for name in names.iter().collect::<IndexSet<_>>() {
        let vip = Vip { name, server: format!("{name}0"), resource: format!("{name}Vip"), dialect, renames };
        if let Some(changed) = errors.note(vip.add_to(&root)) {
            root = changed;
        }
    }
    root
}

struct Vip<'a> {
    name: &'a str,
    server: String,
    resource: String,
    dialect: &'a Dialect,
    renames: &'a Renames<'a>,
}

impl Vip<'_> {
    fn add_to(&self, root: &Node) -> Result<Node, Problem> {
        let at = self.find_server(root)?;
        self.check_name_is_free(root)?;
        let root = self.redirect(root, false);
        let mut resources: Vec<Entry> = self
            .dialect
            .resources_in(&root)
            .iter()
            .map(|entry| self.publish(entry))
            .collect::<Result<_, _>>()?;
        let body = Node::map([made_entry(self.dialect.type_key, Node::string(TYPE, at))], at);
        resources.push(made_entry(&self.resource, body));
        Ok(with(&root, self.dialect.resources, Node::map(resources, Span::NOWHERE)))
    }

    fn find_server(&self, root: &Node) -> Result<Span, Problem> {
        let resources = self.dialect.resources_in(root);
        let server = resources.iter().find(|entry| *entry.key == self.server);
        server.map(|entry| entry.key_span).ok_or_else(|| {
            let message =
                format!("--vip {} matches nothing: no resource is named `{}`", self.name, self.server);
            Problem::new(Span::NOWHERE, message)
                .help("name the first copy's server `<Name>0`")
                .suggest(self.name, scalable_names(resources).into_iter().filter(|name| *name != self.name))
        })
    }

    fn check_name_is_free(&self, root: &Node) -> Result<(), Problem> {
        let sections = [self.dialect.resources, self.dialect.parameters];
        let Some(taken) = sections.iter().find_map(|section| root.get(section)?.entry(&self.resource)) else {
            return Ok(());
        };
        let message = format!("--vip {} adds a resource `{}`, but that name is taken", self.name, taken.key);
        Err(Problem::new(taken.key_span, message).help("rename this, or leave out --vip"))
    }

    fn starts_copy(&self, key: &str) -> bool {
        first_copy_suffix(self.name, key).is_some()
    }

    /// Points what reads the server's address at the virtual one, except `inside` a copy.
    fn redirect(&self, node: &Node, inside: bool) -> Node {
        let Some(entries) = node.as_map().filter(|_| has_room_to_copy(node)) else {
            return map_children(node, |item| self.redirect(item, inside));
        };
        let value = |entry: &Entry| {
            let inside = (inside && &*entry.key != MERGE_MAP) || self.starts_copy(&entry.key);
            let value = self.redirect(&entry.value, inside);
            match value.as_list() {
                Some([server, rest @ ..]) if !inside && self.reads_address(&entry.key, server, rest) => {
                    let vip = Node::string(self.resource.as_str(), server.span());
                    Node::list([vip].into_iter().chain(rest.iter().cloned()), value.span())
                }
                _ => value,
            }
        };
        Node::map(entries.iter().map(|entry| entry.with_value(value(entry))), node.span())
    }

    fn reads_address(&self, function: &str, resource: &Node, path: &[Node]) -> bool {
        function == self.dialect.get_attr
            && resource.as_str().is_some_and(|name| self.renames.role_of(name).unwrap_or(name) == self.server)
            && path.first().and_then(Node::as_str).is_some_and(|name| ADDRESS_ATTRIBUTES.contains(&name))
    }

    /// Adds the address to the metadata of the server, and of each resource of its copy that has some.
    fn publish(&self, resource: &Entry) -> Result<Entry, Problem> {
        let (key, at) = (self.dialect.metadata, resource.key_span);
        let metadata = match resource.value.get(key).filter(|node| !node.is_null()) {
            Some(metadata) if self.starts_copy(&resource.key) => metadata.clone(),
            None if *resource.key == self.server => Node::map([], at),
            _ => return Ok(resource.clone()),
        };
        let cannot =
            format!("--vip {} cannot add `{METADATA_KEY}` to the {key} of `{}`", self.name, resource.key);
        if let Some(taken) = metadata.entry(METADATA_KEY) {
            let problem = Problem::new(taken.key_span, format!("{cannot}, which has that key"));
            return Err(problem.help("remove the key, or leave out --vip"));
        }
        if metadata.as_map().is_none_or(is_function) {
            let problem = Problem::new(metadata.span(), format!("{cannot}, which is not a plain mapping"));
            return Err(problem.help("write out its top-level keys"));
        }
        let arguments = [self.resource.as_str(), "first_address"].map(|text| Node::string(text, at));
        let address = Node::map([made_entry(self.dialect.get_attr, Node::list(arguments, at))], at);
        Ok(resource.with_value(with(&resource.value, key, with(&metadata, METADATA_KEY, address))))
    }
}

/// A second key would turn such a mapping into data.
fn is_function(entries: &[Entry]) -> bool {
    matches!(entries, [only] if only.key.starts_with("Fn::") || MAPPING_FUNCTIONS.contains(&&*only.key))
}
