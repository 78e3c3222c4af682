//! Reads an entry of a template's resources.

use undercroft_yaml::{Entry, Node};

use super::{Context, Reader, field};
use crate::Expr;
use crate::diagnostic::Problem;
use crate::merge::FILE_INCLUDE;
use crate::template::{Definition, TypeName};
use crate::version::Version;

const CFN_KEYS: [&str; 8] = [
    "Type",
    "Properties",
    "Metadata",
    "DependsOn",
    "UpdatePolicy",
    "DeletionPolicy",
    "Description",
    "Condition",
];
const HOT_KEYS: [&str; 8] = [
    "type",
    "properties",
    "metadata",
    "depends_on",
    "update_policy",
    "deletion_policy",
    "description",
    "condition",
];

impl Reader<'_> {
    pub(super) fn resource(&mut self, entry: &Entry) -> Option<Definition> {
        let body = &entry.value;
        let keys = self.version.pick(CFN_KEYS, HOT_KEYS);
        let [type_key, properties, metadata, depends_on, update_policy, deletion_policy, ..] = keys;
        let type_name = self.errors.note(type_name(entry, type_key))?;
        self.errors.note(self.check_name(entry));
        if let Some(external) = body.entry("external_id") {
            let problem = Problem::new(external.key_span, "external_id is not supported");
            self.errors.add(problem.help("a stack cannot adopt a resource; pass its name as a parameter"));
        }
        self.errors.check_keys(body, "resource key", &keys);

        let condition = self.own_condition(body);
        let member = body.get(properties).and_then(|node| node.get("resource_def")?.get("type"));
        let context = Context { guarded: condition.is_some(), ..Context::default() };
        Some(self.within(context, |reader| Definition {
            span: entry.key_span,
            type_name,
            member_type: member.and_then(written_type),
            condition: condition.map(Box::new),
            properties: reader.mapping_field(body, properties),
            metadata: reader.mapping_field(body, metadata),
            update_policy: reader.mapping_field(body, update_policy).map(Box::new),
            deletion_policy: field(body, deletion_policy).map(|node| Box::new(reader.deletion_policy(node))),
            depends_on:
                field(body, depends_on).map(|node| reader.depends_on(node, depends_on)).unwrap_or_default(),
        }))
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

    fn mapping_field(&mut self, body: &Node, key: &str) -> Option<Expr> {
        let node = field(body, key)?;
        self.errors.note(node.as_map().ok_or_else(|| Problem::wrong_type(node, key, "a mapping")))?;
        Some(self.expression(node))
    }

    fn deletion_policy(&mut self, node: &Node) -> Expr {
        let policies = ["Delete", "Retain", "Snapshot", "delete", "retain", "snapshot"];
        let known = if self.version >= Version::Newton { &policies[..] } else { &policies[..3] };
        let policy = self.expression(node);
        if policy.as_literal().is_some() && !policy.as_str().is_some_and(|name| known.contains(&name)) {
            let problem = Problem::new(node.span(), "unknown deletion policy");
            self.errors.add(problem.suggest(node.text().unwrap_or_default(), known.iter().copied()));
        }
        policy
    }

    fn depends_on(&mut self, node: &Node, key: &str) -> Vec<usize> {
        let names = node.as_list().unwrap_or(std::slice::from_ref(node));
        let position = |name| {
            let found = self.resource_position(name, key);
            self.errors.note(found)
        };
        names.iter().filter_map(position).collect()
    }
}

fn written_type(node: &Node) -> Option<TypeName> {
    Some(TypeName { text: node.as_str()?.to_owned(), span: node.span() })
}

fn type_name(resource: &Entry, key: &str) -> Result<TypeName, Problem> {
    let node = resource.value.get(key).ok_or_else(|| {
        Problem::new(resource.key_span, format!("resource `{}` has no {key}", resource.key))
            .help(format!("add one, such as `{key}: OS::Nova::Server`, indented under the name"))
    })?;
    if node.as_str() == Some(FILE_INCLUDE) {
        return Err(Problem::new(node.span(), "this FileInclude has not been expanded")
            .help("run the template through `undercroft template merge`"));
    }
    written_type(node).ok_or_else(|| Problem::wrong_type(node, key, "a string"))
}
