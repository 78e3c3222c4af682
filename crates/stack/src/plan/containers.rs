//! Resources that hold others: nested stacks and the two kinds of group. Their members join the one graph.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use undercroft_template::{Argument, Identity, Parent, Template, has_room};

use super::declared::{Declared, Metadata, Scope};
use super::walk::Walk;
use super::{Reach, is_shallow};
use crate::given::{Given, Read, Remark, Unready};
use crate::kinds::Kind;
use crate::record::{Fate, METADATA, Record, Version};
use crate::types::{Outcome, Spec};

const MOST_MEMBERS: u32 = 20_000;
const DEFINITION: &str = "resource_def";

/// What each member of a group is made from.
struct Pattern {
    type_name: String,
    given: Given,
    metadata: Option<Value>,
}

fn identity(scope: &Scope, version: &Version) -> Identity {
    Identity { stack_name: version.label.clone(), stack_id: version.id.clone(), ..scope.identity.clone() }
}

impl Walk<'_> {
    pub(super) fn nested(
        &mut self,
        scope: &Scope,
        declared: &Declared,
        template: &Template,
        version: &mut Version,
        members: &mut Vec<String>,
    ) -> Option<Spec> {
        let deletion_policy = self.policy(scope, declared, |resource| &resource.deletion_policy);
        let parent = Parent {
            span: declared.given.span,
            arguments: declared.given.arguments.clone(),
            metadata: self.metadata(scope, declared),
            deletion_policy: deletion_policy.and_then(|policy| policy.as_str().map(str::to_owned)),
            update_policy: self.policy(scope, declared, |resource| &resource.update_policy),
        };
        let identity = identity(scope, version);
        let bound = match self.planner.blueprint.bundle.bind_nested(template, parent, identity.clone()) {
            Ok(Some(bound)) => bound,
            Ok(None) => {
                let message =
                    format!("{}: its conditions must be known before any machine is touched", declared.path);
                return self
                    .remarks
                    .note(Err(Unready::Unknown(Remark::new(declared.given.span, message))), true);
            }
            Err(mistakes) => {
                self.remarks.located_mistakes(mistakes.0);
                return None;
            }
        };
        if self.remarks.has_mistakes() && !scope.prefix.is_empty() {
            return None;
        }
        let (prefix, arn) = (format!("{}/", declared.path), identity.arn());
        *members = self.template(&bound, prefix.clone(), identity, declared.depends_on.clone());
        let outputs = bound.outputs().take_while(|(_, output)| has_room(0, output.value.span())).map(
            |(key, output)| {
                let outcome = match bound.evaluate(&output.value, &self.lookup(&prefix)) {
                    Ok(Some(value)) if is_shallow(&value) => Outcome::Known(value),
                    Ok(Some(_)) => Outcome::Failed("the value nests too deeply".into()),
                    Ok(None) => {
                        version.unknown.insert("outputs".into());
                        Outcome::Unknown
                    }
                    Err(mistake) => Outcome::Failed(mistake.to_string()),
                };
                (key.to_owned(), outcome)
            },
        );
        let spec = Spec::Stack { arn, outputs: outputs.collect() };
        self.remarks.located_warnings(bound.take_warnings());
        Some(spec)
    }

    pub(super) fn resource_group(
        &mut self,
        scope: &Scope,
        declared: &Declared,
        version: &Version,
        paths: &mut Vec<String>,
    ) -> Option<Spec> {
        let given = &declared.given;
        let pattern = self.resource_def(scope, declared);
        let mut pattern = self.remarks.note(pattern, true)?;
        // Heat drops these, so that a nested template's default applies.
        pattern.given.arguments.retain(|_, argument| argument.value != Some(Value::Null));
        let index_var = self.remarks.note(given.text("index_var"), true)?.unwrap_or_else(|| "%index%".into());
        let count = self.remarks.note(given.number("count", 0..=MOST_MEMBERS), true)?.unwrap_or(1);
        let (members, removed) = match self.planned_members(declared) {
            Some(planned) => planned,
            None => {
                let removed = self.removed(declared);
                let removed = self.remarks.note(removed, true)?;
                let names = (0u32..).map(|index| index.to_string()).filter(|name| !removed.contains(name));
                (names.take(count as usize).collect(), removed)
            }
        };
        *paths = self.members(scope, declared, version, &members, |_, name| {
            let fill = |value: &Value| substitute(value, &index_var, name);
            let mut given = pattern.given.clone();
            given
                .arguments
                .values_mut()
                .for_each(|argument| argument.value = argument.value.as_ref().map(fill));
            Pattern {
                type_name: pattern.type_name.clone(),
                given,
                metadata: pattern.metadata.as_ref().map(fill),
            }
        });
        Some(Spec::Group { members, removed })
    }

    /// Property by property where it can, so that one unknown address does not hide a group's servers.
    fn resource_def(&mut self, scope: &Scope, declared: &Declared) -> Read<Pattern> {
        const KEYS: &str = "metadata properties type";
        let (given, path) = (&declared.given, &declared.path);
        let written = declared.source.and_then(|(bound, resource)| {
            Some((bound, resource.properties.get(DEFINITION)?.value.entries()?))
        });
        let span = given.remark(DEFINITION, "").span;
        let definition = match &written {
            Some((bound, entries)) => self.evaluate_all(bound, &scope.prefix, path, span, entries),
            None => given.inner(DEFINITION, KEYS)?,
        };
        if let Some(stray) = definition.strays(KEYS.split(' '), DEFINITION).pop() {
            return Err(stray.into());
        }
        let properties =
            written.and_then(|(bound, entries)| Some((bound, entries.get("properties")?.value.entries()?)));
        let type_span = definition.remark("type", "").span;
        Ok(Pattern {
            type_name: definition.required("type")?,
            given: match properties {
                Some((bound, properties)) => {
                    self.evaluate_all(bound, &scope.prefix, path, type_span, &properties)
                }
                None => Given::from_map(String::new(), type_span, definition.mapping("properties")?),
            },
            metadata: definition
                .arguments
                .get("metadata")
                .map_or(Some(Value::Null), |given| given.value.clone()),
        })
    }

    /// The names that `removal_policies` takes out of a group, by index, or by the id or path of anything in
    /// the member. Heat remembers them.
    fn removed(&mut self, declared: &Declared) -> Read<BTreeSet<String>> {
        let (given, before) = (&declared.given, self.before.named(&declared.path));
        let mut removed = match before.and_then(Record::target).and_then(|group| group.spec.as_ref()) {
            Some(Spec::Group { removed, .. }) => removed.clone(),
            _ => BTreeSet::new(),
        };
        if given.choice("removal_policies_mode", &["append", "update"])? == "update" {
            removed.clear();
        }
        for policy in given.items("removal_policies", "resource_list")? {
            for item in policy.texts("resource_list")? {
                let prefix = format!("{}/", declared.path);
                let is_meant = |record: &&Record| {
                    record.name == item || record.current.as_deref().is_some_and(|v| v.id == item)
                };
                let meant = || {
                    self.before
                        .all()
                        .iter()
                        .find(is_meant)?
                        .name
                        .strip_prefix(&prefix)?
                        .split('/')
                        .next()?
                        .parse()
                        .ok()
                };
                match item.parse::<u32>().ok().or_else(meant) {
                    Some(index) => drop(removed.insert(index.to_string())),
                    None => self.remarks.warn(policy.remark(
                        "resource_list",
                        "has an entry that is no member's number, path or id, and is ignored",
                    )),
                }
            }
        }
        Ok(removed)
    }

    /// A group's members that exist, with their numbers.
    fn existing(&self, group: &str) -> impl Iterator<Item = (u32, &Record)> {
        let prefix = format!("{group}/");
        let present = self
            .before
            .all()
            .iter()
            .filter(|record| record.current.is_some() && record.fate != Fate::Retired);
        present.filter_map(move |record| Some((record.name.strip_prefix(&prefix)?.parse().ok()?, record)))
    }

    /// Once an operation has begun, a group's members are those of its plan.
    fn planned_members(&self, declared: &Declared) -> Option<(Vec<String>, BTreeSet<String>)> {
        match &self.before.named(&declared.path).filter(|_| self.reach == Reach::Pending)?.target()?.spec {
            Some(Spec::Group { members, removed }) => Some((members.clone(), removed.clone())),
            _ => None,
        }
    }

    pub(super) fn instance_group(
        &mut self,
        scope: &Scope,
        declared: &Declared,
        version: &Version,
        paths: &mut Vec<String>,
    ) -> Option<Spec> {
        let given = &declared.given;
        let launch = self.remarks.note(self.launch_configuration(given), true)?;
        let size =
            self.remarks.note(given.number("Size", 0..=MOST_MEMBERS), true)?.unwrap_or_default() as usize;
        let (members, removed) = self.planned_members(declared).unwrap_or_else(|| {
            // As in Heat, shrinking removes the oldest.
            let old = BTreeSet::from_iter(self.existing(&declared.path).map(|(number, _)| number));
            let new = old.last().map_or(0, |last| last.saturating_add(1))..;
            let all = old.iter().copied().skip(old.len().saturating_sub(size)).chain(new);
            (all.take(size).map(|number| number.to_string()).collect(), BTreeSet::new())
        });
        let policy = self.policy(scope, declared, |resource| &resource.update_policy);
        let rolling = policy.is_some_and(|policy| policy.get("RollingUpdate").is_some());
        *paths = self.members(scope, declared, version, &members, |before, _| {
            // Without a rolling policy, a new configuration is for new members only.
            let running = before.filter(|record| !rolling && record.trial.is_none());
            let given = match running.and_then(|record| record.current.as_deref()) {
                Some(current) => Given::from_map(String::new(), given.span, current.properties.clone()),
                None => launch.given.clone(),
            };
            Pattern { type_name: launch.type_name.clone(), given, metadata: launch.metadata.clone() }
        });
        Some(Spec::Group { members, removed })
    }

    fn launch_configuration(&self, group: &Given) -> Read<Pattern> {
        const KEY: &str = "LaunchConfigurationName";
        let found = self.made.referenced(&group.required(KEY)?);
        let Some(launch) = found.filter(|found| found.kind == Kind::LaunchConfiguration) else {
            return group.wrong(KEY, "takes a reference to a launch configuration of this stack");
        };
        let span = group.remark(KEY, "").span;
        let mut given = Given::from_map(String::new(), span, launch.properties.clone());
        let unknown = launch.unknown.iter().filter(|key| *key != METADATA);
        given.arguments.extend(unknown.map(|key| (key.clone(), Argument { span, value: None })));
        given.arguments.extend(group.arguments.get("Tags").map(|tags| ("Tags".to_owned(), tags.clone())));
        let metadata = (!launch.unknown.contains(METADATA)).then(|| launch.metadata.unpack());
        Ok(Pattern { type_name: Kind::Instance.to_string(), given, metadata })
    }

    /// Makes each member from its pattern, and returns their paths.
    fn members(
        &mut self,
        scope: &Scope,
        group: &Declared,
        version: &Version,
        names: &[String],
        pattern: impl Fn(Option<&Record>, &str) -> Pattern,
    ) -> Vec<String> {
        let scope = Scope {
            prefix: format!("{}/", group.path),
            identity: identity(scope, version),
            names: names.iter().cloned().collect(),
            depends_on: group.depends_on.clone(),
        };
        let make = |name: &String| {
            // The members share their mistakes, and groups within groups could take hours to repeat them.
            if self.remarks.has_mistakes() || !has_room(0, group.given.span) {
                return None;
            }
            let path = format!("{}{name}", scope.prefix);
            let Pattern { type_name, given, metadata } = pattern(self.before.named(&path), name);
            let member = Declared {
                path: path.clone(),
                type_name,
                type_span: given.span,
                given: Given { subject: format!("{path}:"), ..given },
                metadata: Metadata::Given(metadata),
                depends_on: scope.depends_on.clone(),
                source: None,
            };
            self.resource(&scope, member);
            Some(path)
        };
        names.iter().map_while(make).collect()
    }
}

/// Heat replaces in values, and not in keys.
fn substitute(value: &Value, variable: &str, name: &str) -> Value {
    match value {
        Value::String(text) => text.replace(variable, name).into(),
        Value::Array(items) => items.iter().map(|item| substitute(item, variable, name)).collect(),
        Value::Object(entries) => Map::from_iter(
            entries.iter().map(|(key, value)| (key.clone(), substitute(value, variable, name))),
        )
        .into(),
        other => other.clone(),
    }
}
