//! Recognises CFN's functions: mappings whose only key is a function's name.

use undercroft_yaml::{Entry, Kind, Node};

use super::Reader;
use crate::Expr;
use crate::diagnostic::Problem;
use crate::expr::{Form, Function, Pseudo};
use crate::merge::{INCLUDE, MERGE_MAP, merge_map_refused};

const GET_ATT: &str = "Fn::GetAtt";

/// Each function and the arguments in its list. One that lists none takes a bare value.
const FUNCTIONS: [(&str, Function, &[&str]); 8] = [
    ("Fn::Select", Function::Select, &["index", "list or mapping"]),
    ("Fn::Join", Function::Join, &["delimiter", "list of strings"]),
    ("Fn::Split", Function::Split, &["delimiter", "string"]),
    ("Fn::Replace", Function::Replace, &["mapping of replacements", "string"]),
    ("Fn::FindInMap", Function::FindInMap, &["mapping's name", "key", "inner key"]),
    ("Fn::MemberListToMap", Function::MemberListToMap, &["key field", "value field", "list of members"]),
    ("Fn::Base64", Function::Base64, &[]),
    ("Fn::GetAZs", Function::GetAzs, &[]),
];

const PSEUDO: [(&str, Pseudo); 3] = [
    ("AWS::StackName", Pseudo::StackName),
    ("AWS::StackId", Pseudo::StackId),
    ("AWS::Region", Pseudo::Region),
];

impl Reader<'_> {
    /// Reads a value. Whatever holds a mistake is noted and stands as a literal.
    pub(super) fn expression(&mut self, node: &Node) -> Expr {
        let form = match node.kind() {
            Kind::List(items) => {
                let items: Vec<Expr> = items.iter().map(|item| self.expression(item)).collect();
                items.iter().any(|item| item.as_literal().is_none()).then_some(Form::List(items))
            }
            Kind::Map(entries) => match &**entries {
                [entry] => self.function(entry),
                entries => self.mapping(entries),
            },
            _ => None,
        };
        form.map_or_else(|| Expr::literal(node), |form| Expr { span: node.span(), form })
    }

    fn mapping(&mut self, entries: &[Entry]) -> Option<Form> {
        entries.iter().for_each(|entry| self.check_data_key(entry));
        let values: Vec<Expr> = entries.iter().map(|entry| self.expression(&entry.value)).collect();
        let computed = values.iter().any(|value| value.as_literal().is_none());
        computed.then(|| Form::Map(entries.iter().map(|entry| entry.key.to_string()).zip(values).collect()))
    }

    /// Catches keys that would pass as data although they were meant to do something.
    fn check_data_key(&mut self, entry: &Entry) {
        let (key, at) = (&*entry.key, entry.key_span);
        if key == MERGE_MAP {
            self.errors.add(merge_map_refused(at));
        } else if key == INCLUDE {
            let problem = Problem::new(at, "this `__include__` has not been expanded");
            self.errors.add(
                problem.help("merging does not look for it in lists or in what a FileInclude brings in"),
            );
        } else if key.starts_with("Fn::") && self.warnings.wants(at) {
            let names = || FUNCTIONS.iter().map(|(name, ..)| *name).chain([GET_ATT]);
            let problem = Problem::new(at, format!("`{key}` is taken as data, not as a function"));
            self.warnings.add(if names().any(|name| name == key) {
                problem.help("a function must be the only key of its mapping")
            } else {
                problem.suggest(key, names())
            });
        }
    }

    fn function(&mut self, call: &Entry) -> Option<Form> {
        let key = &*call.key;
        match (key, FUNCTIONS.iter().find(|(name, ..)| *name == key)) {
            ("Ref", _) => self.reference(&call.value),
            (GET_ATT, _) => {
                let [resource, attribute] = self.arguments(call, &["resource", "attribute"])? else {
                    return None;
                };
                let attribute = self.expression(attribute);
                if let Some(node) = attribute.as_literal().filter(|node| node.as_str().is_none()) {
                    self.errors.add(Problem::wrong_type(node, "an attribute's name", "a string"));
                }
                Some(Form::Attribute(self.resource_name(resource, GET_ATT)?.to_owned(), Box::new(attribute)))
            }
            ("Fn::If" | "Fn::ResourceFacade", _) => {
                self.errors.add(Problem::new(call.key_span, format!("{key} is not supported")));
                None
            }
            (_, Some((_, function, names))) => {
                let arguments = self.arguments(call, names)?;
                Some(Form::Call(
                    *function,
                    arguments.iter().map(|argument| self.expression(argument)).collect(),
                ))
            }
            (_, None) => self.mapping(std::slice::from_ref(call)),
        }
    }

    fn arguments<'n>(&mut self, call: &'n Entry, names: &[&str]) -> Option<&'n [Node]> {
        if names.is_empty() {
            return Some(std::slice::from_ref(&call.value));
        }
        let arguments = call.value.as_list().filter(|arguments| arguments.len() == names.len());
        self.errors.note(arguments.ok_or_else(|| {
            let message =
                format!("{} takes a list of {} items: [{}]", call.key, names.len(), names.join(", "));
            Problem::new(call.key_span, message)
        }))
    }

    fn reference(&mut self, target: &Node) -> Option<Form> {
        let wrong_type = || Problem::wrong_type(target, "the target of Ref", "a name");
        let name = self.errors.note(target.as_str().ok_or_else(wrong_type))?;
        if self.resources.contains(name) {
            return Some(Form::Resource(name.to_owned()));
        }
        if self.parameters.contains(name) {
            return Some(Form::Parameter(name.to_owned()));
        }
        let pseudo = PSEUDO.into_iter().find_map(|(known, pseudo)| (known == name).then_some(pseudo));
        if pseudo.is_none() && self.errors.wants(target.span()) {
            let known =
                self.parameters.iter().chain(&self.resources).copied().chain(PSEUDO.map(|(name, _)| name));
            let message = format!("Ref names `{name}`, which is neither a parameter nor a resource");
            self.errors.add(Problem::new(target.span(), message).suggest(name, known));
        }
        pseudo.map(Form::Pseudo)
    }
}
