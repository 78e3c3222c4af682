//! Servers and launch configurations of the same role become one resource.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use undercroft_yaml::{Entry, Kind, Node};

use super::dialect::Dialect;
use super::{Merger, Purpose, has_room_to_copy, made_entry, map_children, with};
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

impl Merger<'_, '_> {
    pub(super) fn add_to_role(&mut self, resource: &Entry, type_name: &str) -> Result<(), Problem> {
        let role = self.role(resource)?;
        if role != resource.key {
            self.combined.renames.push((resource.key.clone(), role.clone()));
        }
        let first = self.combined.section(self.dialect.resources).get(&role).cloned();
        let mut body = resource.value.clone();
        if let Some(property) = image_property(type_name).filter(|_| self.options.change_image_params) {
            let parameter = self.take_image_parameter(resource, property)?;
            if first.is_none() {
                body = self.give_image_parameter(&body, property, &role, parameter);
            }
        }
        let entry = match first {
            Some(first) => {
                self.refuse_lost_policy(&resource.value, &first.value, 0);
                if self.purpose == Purpose::Deploy {
                    self.warn_of_losses(&first, resource);
                }
                self.add_metadata(&first, resource)?
            }
            None => Entry { key: role.clone(), key_span: resource.key_span, value: body },
        };
        self.combined.section(self.dialect.resources).insert(role, entry);
        Ok(())
    }

    fn role(&self, resource: &Entry) -> Result<Arc<str>, Problem> {
        let role = match resource.value.get(self.dialect.metadata).and_then(|metadata| metadata.get(ROLE)) {
            Some(role) => role_name(role)?,
            None => &resource.key,
        };
        let is_slave = self.options.slave_roles.iter().any(|slave| slave == role);
        Ok(self.options.master_role.as_deref().filter(|_| is_slave).unwrap_or(role).into())
    }

    /// Warns of all that `later` says, beside its metadata, and `first` does not.
    fn warn_of_losses(&mut self, first: &Entry, later: &Entry) {
        let &Dialect { properties, metadata, deletion_policy, .. } = self.dialect;
        let [kept, lost] = [first, later].map(|resource| resource.value.as_map().unwrap_or_default());
        let lost =
            lost.iter().filter(|entry| ![properties, metadata, deletion_policy].contains(&&*entry.key));
        self.warn_of_lost("key", first, kept, lost);
        let [kept, lost] = [first, later]
            .map(|resource| resource.value.get(properties).and_then(Node::as_map).unwrap_or_default());
        self.warn_of_lost("property", first, kept, lost.iter());
    }

    fn warn_of_lost<'n>(
        &mut self,
        what: &str,
        first: &Entry,
        kept: &[Entry],
        lost: impl Iterator<Item = &'n Entry>,
    ) {
        let kept: HashMap<_, _> = kept.iter().map(|entry| (&entry.key, entry)).collect();
        for lost in lost {
            if let Some(kept) = kept.get(&lost.key) {
                self.warn_if_different(what, kept, lost);
            } else if self.warnings.wants(lost.key_span) {
                let (key, place) = (&lost.key, self.place(first.key_span));
                let message = format!("{what} `{key}` is ignored here, since the role is defined at {place}");
                self.warnings.add(Problem::new(lost.key_span, message).help("move it there"));
            }
        }
    }

    fn take_image_parameter(&mut self, server: &Entry, property: &str) -> Result<Entry, Problem> {
        let get_param = self.dialect.get_param;
        let image = server.value.get(self.dialect.properties).and_then(|properties| properties.get(property));
        let at = image.map_or(server.key_span, Node::span);
        let Some(name) = image.and_then(|image| image.get(get_param)?.as_str()) else {
            let message = format!(
                "--change-image-params needs the `{property}` of `{}` to be a {get_param}",
                server.key
            );
            return Err(Problem::new(at, message).help("make the image a parameter, or leave the flag out"));
        };
        self.combined.section(self.dialect.parameters).shift_remove(name).ok_or_else(|| {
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
        if let Some(earlier) =
            self.combined.section(self.dialect.parameters).insert(name.clone(), renamed.clone())
        {
            self.warn_if_different("parameter", &renamed, &earlier);
        }
        let properties = body.get(self.dialect.properties).unwrap_or(body);
        let at = properties.get(property).unwrap_or(body).span();
        let reference = Node::map([made_entry(self.dialect.get_param, Node::string(name, at))], at);
        with(body, self.dialect.properties, with(properties, property, reference))
    }

    /// `first` with the Metadata of `later` added, one level deep.
    fn add_metadata(&mut self, first: &Entry, later: &Entry) -> Result<Entry, Problem> {
        let key = self.dialect.metadata;
        let additions = self.errors.entries(&later.value, key);
        if additions.is_empty() {
            return Ok(first.clone());
        }
        let existing = first.value.get(key).and_then(|node| Some((node.as_map()?, node.span())));
        let Some((entries, span)) = existing else {
            let message =
                format!("`{}` has no {key} for {} to add to", first.key, self.place(later.key_span));
            return Err(Problem::new(first.key_span, message).help(format!("give it `{key}: {{}}`")));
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
        Ok(first.with_value(with(&first.value, key, Node::map(metadata.into_values(), span))))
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

fn concatenate(first: &Node, second: &Node) -> Result<Node, Problem> {
    let [head, tail] =
        [first, second].map(|n| n.as_list().ok_or_else(|| Problem::wrong_type(n, ELEMENTS, "a list")));
    let (head, tail) = (head?, tail?);
    crate::room::check(size_of_val(head) + size_of_val(tail), second.span())?;
    Ok(Node::list(head.iter().chain(tail).cloned(), first.span()))
}

/// The role that each renamed resource ends up in.
pub(super) struct Renames<'a> {
    roles: HashMap<&'a str, &'a str>,
    dialect: &'a Dialect,
}

impl<'a> Renames<'a> {
    pub(super) fn new(renames: &'a [(Arc<str>, Arc<str>)], dialect: &'a Dialect) -> Self {
        // Renames apply in order, so a later one may carry a name further.
        let mut roles: HashMap<&str, &str> = HashMap::new();
        for (old, new) in renames.iter().rev() {
            roles.insert(old, roles.get(&**new).copied().unwrap_or(new));
        }
        Self { roles, dialect }
    }

    pub(super) fn role_of(&self, name: &str) -> Option<&'a str> {
        self.roles.get(name).copied()
    }

    /// Points references to each renamed resource at its role.
    pub(super) fn follow(&self, node: &Node) -> Node {
        match node.as_map() {
            // The copies go on sharing whatever does not change.
            _ if self.roles.is_empty() || !self.occur_in(node) || !has_room_to_copy(node) => node.clone(),
            Some(entries) => {
                Node::map(entries.iter().map(|e| e.with_value(self.follow_entry(e))), node.span())
            }
            None => map_children(node, |item| self.follow(item)),
        }
    }

    fn occur_in(&self, node: &Node) -> bool {
        match node.kind() {
            Kind::String(text) => self.roles.contains_key(&**text),
            Kind::List(items) => items.iter().any(|item| self.occur_in(item)),
            Kind::Map(entries) => entries.iter().any(|entry| self.occur_in(&entry.value)),
            _ => false,
        }
    }

    fn follow_entry(&self, entry: &Entry) -> Node {
        let &Dialect { get_resource, get_attr, depends_on, .. } = self.dialect;
        let (key, value) = (&*entry.key, &entry.value);
        match value.as_list() {
            None if key == get_resource || key == depends_on => self.rename(value),
            Some(_) if key == "AllowedResources" => map_children(value, |item| self.rename(item)),
            Some([resource, rest @ ..]) if key == get_attr => {
                let rest = rest.iter().map(|item| self.follow(item));
                Node::list([self.rename(resource)].into_iter().chain(rest), value.span())
            }
            _ => self.follow(value),
        }
    }

    fn rename(&self, node: &Node) -> Node {
        match node.as_str().and_then(|name| self.role_of(name)) {
            Some(role) => Node::string(role, node.span()),
            None => self.follow(node),
        }
    }
}
