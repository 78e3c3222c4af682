//! One pass over a stack's templates, which makes a record of each resource.

use std::cell::RefCell;

use serde_json::{Map, Value};
use undercroft_memory::uncounted;
use undercroft_model::Action;
use undercroft_template::{Argument, Bound, Expr, Identity, Resource, Span, Target, has_room};
use uuid::Uuid;

use super::declared::{Declared, Metadata, Scope, blank, check_properties};
use super::remarks::Remarks;
use super::{Draft, Planner, Reach, is_shallow, verdict};
use crate::Error;
use crate::attributes::Lookup;
use crate::definition::{Output, outputs};
use crate::error::suggest;
use crate::given::{Given, Remark};
use crate::kinds::Kind;
use crate::packed::Packed;
use crate::record::{Fate, METADATA, Record, Records, Step, Version};
use crate::types::{Context, Spec};

const MOST_RESOURCES: usize = 100_000;
const MOST_LEVELS: usize = 10;

pub(super) struct Walk<'a> {
    pub(super) planner: &'a Planner<'a>,
    pub(super) before: &'a Records,
    pub(super) reach: Reach,
    pub(super) made: Records,
    pub(super) remarks: Remarks,
    spans: Vec<Span>,
}

impl<'a> Walk<'a> {
    pub(super) fn run(
        planner: &'a Planner,
        before: &'a Records,
        reach: Reach,
    ) -> Result<(Draft, Vec<Output>), Error> {
        let (made, remarks, spans) = Default::default();
        let mut walk = Self { planner, before, reach, made, remarks, spans };
        let root = planner.blueprint.root()?;
        walk.template(&root, String::new(), planner.blueprint.identity.clone(), Vec::new());
        let outputs = outputs(&root, walk.lookup(""));
        walk.remarks.located_warnings(root.take_warnings());

        let Self { made: mut records, remarks, spans, .. } = walk;
        for record in before.all().iter().filter(|record| record.current.is_some()) {
            if record.fate == Fate::Retired {
                records.push(uncounted(|| record.clone()));
            } else if records.named(&record.name).is_none() {
                records.push(uncounted(|| Record { fate: Fate::Removed, next: None, ..record.clone() }));
            }
        }
        Ok((Draft { records, spans, remarks, changed: false }, outputs))
    }

    pub(super) fn lookup<'s>(&'s self, prefix: &'s str) -> Lookup<'s> {
        Lookup { records: &self.made, prefix, planned: true }
    }

    /// Returns the paths of the template's resources.
    pub(super) fn template(
        &mut self,
        bound: &Bound,
        prefix: String,
        identity: Identity,
        depends_on: Vec<String>,
    ) -> Vec<String> {
        let names = bound.resources().map(|(name, _)| name.to_owned()).collect();
        let scope = Scope { prefix, identity, names, depends_on };
        let mut paths = Vec::new();
        for (name, resource) in bound.resources() {
            if !has_room(0, resource.span) {
                return paths;
            }
            if name.is_empty() || name.contains('/') {
                self.remarks
                    .mistake(Remark::new(resource.span, "a resource's name must not be empty or hold a /"));
                continue;
            }
            let path = format!("{}{name}", scope.prefix);
            let own = resource.depends_on.iter().map(|name| format!("{}{name}", scope.prefix));
            let declared = Declared {
                given: self.evaluate_all(bound, &scope.prefix, &path, resource.span, &resource.properties),
                type_name: resource.type_name.clone(),
                type_span: resource.type_span,
                metadata: match &resource.metadata {
                    Some(expr) => Metadata::Written(bound, expr),
                    None => Metadata::Given(Some(Value::Null)),
                },
                depends_on: own.chain(scope.depends_on.iter().cloned()).collect(),
                source: Some((bound, resource)),
                path: path.clone(),
            };
            self.resource(&scope, declared);
            paths.push(path);
        }
        for (name, attribute, span) in bound.attribute_uses() {
            if let Some(help) =
                self.lookup(&scope.prefix).version(name).and_then(|found| found.lacks(attribute))
            {
                self.remarks
                    .mistake(Remark::new(span, format!("{name} has no attribute {attribute}")).help(help));
            }
        }
        paths
    }

    /// `None` when the value is not known, or is wrong and has been noted.
    pub(super) fn evaluate(&mut self, bound: &Bound, prefix: &str, expr: &Expr) -> Option<Value> {
        if !has_room(0, expr.span()) {
            return None;
        }
        match bound.evaluate(expr, &self.lookup(prefix)) {
            Ok(Some(value)) if !is_shallow(&value) => {
                self.remarks.mistake(Remark::new(expr.span(), "this value nests too deeply"));
            }
            Ok(value) => return value,
            Err(mistake) => self.remarks.located_mistakes([mistake]),
        }
        None
    }

    pub(super) fn evaluate_all(
        &mut self,
        bound: &Bound,
        prefix: &str,
        path: &str,
        span: Span,
        properties: &indexmap::IndexMap<String, undercroft_template::Property>,
    ) -> Given {
        let arguments = properties.iter().map(|(key, property)| {
            (
                key.clone(),
                Argument { span: property.span, value: self.evaluate(bound, prefix, &property.value) },
            )
        });
        Given { subject: format!("{path}:"), span, arguments: arguments.collect() }
    }

    pub(super) fn metadata(&mut self, scope: &Scope, declared: &Declared) -> Option<Value> {
        let value = match &declared.metadata {
            Metadata::Written(bound, expr) => self.evaluate(bound, &scope.prefix, expr),
            Metadata::Given(value) => value.clone(),
        };
        match value? {
            Value::Null => Some(Map::new().into()),
            value @ Value::Object(_) => Some(value),
            _ => self.remarks.note(declared.given.wrong(METADATA, "must be a mapping"), true),
        }
    }

    /// The value of a key beside `type`, such as `update_policy`.
    pub(super) fn policy(
        &mut self,
        scope: &Scope,
        declared: &Declared,
        pick: fn(&Resource) -> &Option<Box<Expr>>,
    ) -> Option<Value> {
        let (bound, resource) = declared.source?;
        self.evaluate(bound, &scope.prefix, pick(resource).as_deref()?)
    }

    pub(super) fn resource(&mut self, scope: &Scope, mut declared: Declared) {
        let bundle = &self.planner.blueprint.bundle;
        let steps: Vec<&str> = declared.path.split('/').collect();
        if self.made.all().len() >= MOST_RESOURCES || steps.len() > MOST_LEVELS {
            let message = format!("a stack has at most {MOST_RESOURCES} resources, on {MOST_LEVELS} levels");
            let mistake = Remark::new(declared.given.span, message);
            return self.remarks.mistake(mistake.help("use smaller counts, less nesting or several stacks"));
        }
        let (kind, template) = match bundle.resolve(&declared.type_name, declared.type_span, &steps) {
            Err(mistake) => return self.remarks.located_mistakes([mistake]),
            Ok(Target::Nested(template)) => (Kind::Nested, Some(template)),
            Ok(Target::Builtin(name)) => match Kind::from_name(&name) {
                Some(kind) => (kind, None),
                None => {
                    let message = format!("{}: the resource type {name} is not supported", declared.path);
                    let known: Vec<&str> =
                        Kind::names().map(|name| -> &str { name }).chain(bundle.registered_types()).collect();
                    let help = suggest(&name, known.into_iter());
                    return self.remarks.mistake(Remark::new(declared.type_span, message).help(help));
                }
            },
        };
        let sound = check_properties(kind, &mut declared.given, &mut self.remarks);
        let has_policy = declared.source.is_some_and(|(_, resource)| resource.update_policy.is_some());
        if has_policy && !matches!(kind, Kind::InstanceGroup | Kind::Nested) {
            self.remarks
                .warn(declared.given.remark("update_policy", "is ignored: --max-unavailable sets the pace"));
        }
        let new = Record::new(declared.path.clone(), self.planner.now);
        let before = self.before.named(&declared.path).unwrap_or(&new);
        let mut version = blank(scope, &declared, kind);
        if let Some(earlier) = before.target().filter(|earlier| earlier.kind == kind) {
            // Members are told their stack's name before the verdict on it, which is never to replace it.
            if kind.is_container() || kind == Kind::Flavor || kind == Kind::Subnet {
                (version.id, version.label) = (earlier.id.clone(), earlier.label.clone());
            }
        }
        let decided = self.reach == Reach::Pending && before.current.is_some() && before.next.is_none();
        let mut members = Vec::new();
        version.spec = match (kind, template) {
            _ if !sound => None,
            (_, Some(template)) => self.nested(scope, &declared, template, &mut version, &mut members),
            (Kind::ResourceGroup, _) => self.resource_group(scope, &declared, &version, &mut members),
            (Kind::InstanceGroup, _) => self.instance_group(scope, &declared, &version, &mut members),
            _ if decided => None,
            _ => self.read(scope, &declared.given, &version, before),
        };
        self.spans.push(declared.given.span);
        if decided {
            self.made.push(uncounted(|| before.clone()));
        } else {
            self.decide(scope, declared, before, version, members);
        }
    }

    fn read(&mut self, scope: &Scope, given: &Given, version: &Version, before: &Record) -> Option<Spec> {
        let context = Context {
            made: &self.made,
            prefix: &scope.prefix,
            siblings: &scope.names,
            stack_name: &scope.identity.stack_name,
            label: &version.label,
            before,
            inventory: self.planner.inventory,
            warnings: RefCell::default(),
        };
        let spec = Spec::read(version.kind, given, &context);
        context.warnings.into_inner().into_iter().for_each(|warning| self.remarks.warn(warning));
        self.remarks.note(spec, version.kind.is_server() || version.kind.claims())
    }

    /// Adds the record, with what is to become of it.
    fn decide(
        &mut self,
        scope: &Scope,
        declared: Declared,
        before: &Record,
        mut version: Version,
        members: Vec<String>,
    ) {
        version.retain = self.retains(scope, &declared, &version);
        if version.kind.is_server() {
            // User data that is only the id of a configuration shows no gap among the properties.
            let key = version.kind.spelling("user_data");
            let config =
                version.properties.get(key).and_then(Value::as_str).and_then(|id| self.made.referenced(id));
            version.unknown.extend(config.filter(|config| config.spec.is_none()).map(|_| key.to_owned()));
        }
        let mut step = verdict::judge(self.planner, before, version);
        self.issue_secret(&mut step.version);
        let busy_inside =
            members.iter().any(|path| self.made.named(path).is_some_and(|member| member.next.is_some()));
        let depends_on = declared.depends_on.iter().cloned().chain(members).collect();
        // What exists was within the limits once, and must not keep its stack from being updated.
        let existing = uncounted(|| Record { next: None, ..before.clone() });
        let position = self.made.push(Record { fate: Fate::Live, depends_on, next: Some(step), ..existing });

        let metadata = self.metadata(scope, &declared);
        let record = &mut self.made.all_mut()[position];
        let Some(step) = &mut record.next else { return };
        match metadata {
            Some(metadata) => step.version.metadata = Packed::of(&metadata),
            None => drop(step.version.unknown.insert(METADATA.into())),
        }
        verdict::judge_the_rest(step, before, busy_inside);
        record.next.take_if(|step: &mut Step| step.action == Action::Keep);
    }

    fn retains(&mut self, scope: &Scope, declared: &Declared, version: &Version) -> bool {
        let policy = self.policy(scope, declared, |resource| &resource.deletion_policy);
        let Some(policy) = policy.as_ref().and_then(Value::as_str).map(str::to_lowercase) else {
            return false;
        };
        let on_networks = version.server().is_some_and(|server| !server.nics.is_empty());
        let why = match policy.as_str() {
            "delete" => return false,
            "retain" if !(version.kind.claims() || version.kind.is_container() || on_networks) => {
                return true;
            }
            "retain" => {
                "cannot be Retain here, since networks, keys, flavors and members go with their stack"
            }
            _ => "must be Delete or Retain",
        };
        self.remarks.mistake(declared.given.remark("deletion_policy", why));
        false
    }

    fn issue_secret(&self, version: &mut Version) {
        let random = || Uuid::new_v4().simple().to_string();
        if version.grant.secret.is_none() {
            version.grant.secret = match (&version.spec, &self.planner.settings.node_url) {
                (Some(Spec::AccessKey { .. }), _) => Some(random()),
                (Some(Spec::Random(recipe)), _) => Some(recipe.make()),
                (_, Some(url)) if version.kind.is_handle() => {
                    Some(format!("{url}/v1/waitcondition/{}/{}", version.id, random()))
                }
                _ => None,
            };
        }
    }
}
