//! Servers and launch configurations of the same role become one resource.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use undercroft_yaml::{Entry, Kind, Node};

use super::{Merger, Purpose, made_entry, with};
use crate::diagnostic::Problem;

const ROLE: &str = "OpenStack::Role";
const ELEMENTS: &str = "OpenStack::ImageBuilder::Elements";
/// A role is written into every reference to its resources.
const MAX_ROLE_BYTES: usize = 255;

pub(super) fn has_role(type_name: &str) -> bool {
    image_property(type_name).is_some() || type_name == "AWS::AutoScaling::LaunchConfiguration"
}

fn image_property(type_name: &str) -> Option<&'static str> {
    match type_name {
        "OS::Nova::Server" => Some("image"),
        "AWS::EC2::Instance" => Some("ImageId"),
        _ => None,
    }
}

impl Merger<'_> {
    pub(super) fn add_to_role(&mut self, resource: &Entry, type_name: &str) -> Result<(), Problem> {
        let role = self.role(resource)?;
        if role != resource.key {
            self.combined.renames.push((resource.key.clone(), role.clone()));
        }
        let first = self.combined.resources.get(&role).cloned();
        let mut body = resource.value.clone();
        if let Some(property) = image_property(type_name).filter(|_| self.options.change_image_params) {
            let parameter = self.take_image_parameter(resource, property)?;
            if first.is_none() {
                body = self.give_image_parameter(&body, property, &role, parameter);
            }
        }
        let entry = match first {
            Some(first) => {
                self.refuse_lost_policy(&resource.value, 0);
                if self.purpose == Purpose::Deploy {
                    self.warn_of_lost_properties(&first, resource);
                }
                self.add_metadata(&first, resource)?
            }
            None => Entry { key: role.clone(), key_span: resource.key_span, value: body },
        };
        self.combined.resources.insert(role, entry);
        Ok(())
    }

    fn role(&self, resource: &Entry) -> Result<Arc<str>, Problem> {
        let role = match resource.value.get("Metadata").and_then(|metadata| metadata.get(ROLE)) {
            Some(role) => role_name(role)?,
            None => &resource.key,
        };
        let is_slave = self.options.slave_roles.iter().any(|slave| slave == role);
        Ok(self.options.master_role.as_deref().filter(|_| is_slave).unwrap_or(role).into())
    }

    fn warn_of_lost_properties(&mut self, first: &Entry, later: &Entry) {
        let kept: HashMap<_, _> = properties(first).iter().map(|entry| (&entry.key, entry)).collect();
        for lost in properties(later) {
            if let Some(kept) = kept.get(&lost.key) {
                self.warn_if_different("property", kept, lost);
            } else if self.warnings.wants(lost.key_span) {
                let (key, place) = (&lost.key, self.place(first.key_span));
                let message =
                    format!("property `{key}` is ignored here, since the role's are those at {place}");
                self.warnings.add(Problem::new(lost.key_span, message).help("move it there"));
            }
        }
    }

    fn take_image_parameter(&mut self, server: &Entry, property: &str) -> Result<Entry, Problem> {
        let image = server.value.get("Properties").and_then(|properties| properties.get(property));
        let at = image.map_or(server.key_span, Node::span);
        let Some(name) = image.and_then(|image| image.get("Ref")?.as_str()) else {
            let message =
                format!("--change-image-params needs the `{property}` of `{}` to be a Ref", server.key);
            return Err(Problem::new(at, message).help("make the image a parameter, or leave the flag out"));
        };
        self.combined.parameters.shift_remove(name).ok_or_else(|| {
            let message = format!(
                "--change-image-params cannot rename `{name}`: it is not declared, or was renamed already"
            );
            Problem::new(at, message)
                .help("declare an image parameter for each server, or leave the flag out")
        })
    }

    /// Declares `parameter` again as `<role>Image`, and returns `body` referring to it.
    fn give_image_parameter(&mut self, body: &Node, property: &str, role: &str, parameter: Entry) -> Node {
        let name: Arc<str> = format!("{role}Image").into();
        let renamed = Entry { key: name.clone(), ..parameter };
        if let Some(earlier) = self.combined.parameters.insert(name.clone(), renamed.clone()) {
            self.warn_if_different("parameter", &renamed, &earlier);
        }
        let properties = body.get("Properties").unwrap_or(body);
        let at = properties.get(property).unwrap_or(body).span();
        let reference = Node::map([made_entry("Ref", Node::string(name, at))], at);
        with(body, "Properties", with(properties, property, reference))
    }

    /// `first` with the Metadata of `later` added, one level deep.
    fn add_metadata(&mut self, first: &Entry, later: &Entry) -> Result<Entry, Problem> {
        let additions = self.errors.entries(&later.value, "Metadata");
        if additions.is_empty() {
            return Ok(first.clone());
        }
        let existing = first.value.get("Metadata").and_then(|node| Some((node.as_map()?, node.span())));
        let Some((entries, span)) = existing else {
            let message =
                format!("`{}` has no Metadata for {} to add to", first.key, self.place(later.key_span));
            return Err(Problem::new(first.key_span, message).help("give it `Metadata: {}`"));
        };
        let mut metadata: IndexMap<_, _> = entries.iter().map(|entry| (&entry.key, entry.clone())).collect();
        for addition in additions {
            match metadata.get_mut(&addition.key) {
                None => metadata.extend([(&addition.key, addition.clone())]),
                Some(kept) if &*kept.key == ELEMENTS => {
                    kept.value = concatenate(&kept.value, &addition.value)?
                }
                Some(kept) => {
                    self.warn_if_different(&format!("{}'s metadata key", first.key), kept, addition)
                }
            }
        }
        Ok(first.with_value(with(&first.value, "Metadata", Node::map(metadata.into_values(), span))))
    }
}

fn role_name(role: &Node) -> Result<&str, Problem> {
    let name = role.as_str().ok_or_else(|| Problem::wrong_type(role, ROLE, "a string"))?;
    if name.len() > MAX_ROLE_BYTES {
        let message = format!("{ROLE} is longer than {MAX_ROLE_BYTES} bytes");
        return Err(Problem::new(role.span(), message).help("choose a shorter name"));
    }
    Ok(name)
}

fn properties(resource: &Entry) -> &[Entry] {
    resource.value.get("Properties").and_then(Node::as_map).unwrap_or_default()
}

fn concatenate(first: &Node, second: &Node) -> Result<Node, Problem> {
    let [head, tail] =
        [first, second].map(|n| n.as_list().ok_or_else(|| Problem::wrong_type(n, ELEMENTS, "a list")));
    Ok(Node::list(head?.iter().chain(tail?).cloned(), first.span()))
}

/// Points references to each renamed resource at its role.
pub(super) fn follow_renames(node: &Node, renames: &[(Arc<str>, Arc<str>)]) -> Node {
    // Renames apply in order, so a later one may carry a name further.
    let mut names: HashMap<&str, &Arc<str>> = HashMap::new();
    for (old, new) in renames.iter().rev() {
        names.insert(old, names.get(&**new).copied().unwrap_or(new));
    }
    if names.is_empty() { node.clone() } else { rename_within(node, &names) }
}

fn rename_within(node: &Node, names: &HashMap<&str, &Arc<str>>) -> Node {
    let rename = |node: &Node| match node.as_str().and_then(|name| names.get(name)) {
        Some(&role) => Node::string(Arc::clone(role), node.span()),
        None => rename_within(node, names),
    };
    let value = |entry: &Entry| match (&*entry.key, entry.value.as_list()) {
        ("Ref" | "DependsOn", None) => rename(&entry.value),
        ("AllowedResources", Some(items)) => Node::list(items.iter().map(rename), entry.value.span()),
        ("Fn::GetAtt", Some([resource, rest @ ..])) => {
            let rest = rest.iter().map(|item| rename_within(item, names));
            Node::list([rename(resource)].into_iter().chain(rest), entry.value.span())
        }
        _ => rename_within(&entry.value, names),
    };
    match node.kind() {
        Kind::List(items) => Node::list(items.iter().map(|item| rename_within(item, names)), node.span()),
        Kind::Map(entries) => {
            Node::map(entries.iter().map(|entry| entry.with_value(value(entry))), node.span())
        }
        _ => node.clone(),
    }
}
