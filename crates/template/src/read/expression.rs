//! Tells functions from data. A function is a mapping whose only key is one of its version's functions.

use std::sync::Arc;

use undercroft_yaml::{Entry, Kind, Node, Span};

use super::signatures::{SIGNATURES, Signature, Usage};
use super::{Context, Reader};
use crate::diagnostic::Problem;
use crate::expr::Form;
use crate::merge::{INCLUDE, MERGE_MAP, merge_map_refused};
use crate::{Expr, Property, room};

impl Reader<'_> {
    /// The copies of a scaled resource share most of their tree, and so share most of their expressions.
    pub(super) fn expression(&mut self, node: &Node) -> Expr {
        let (address, owners, length) = match node.kind() {
            Kind::List(items) => (items.as_ptr().addr(), Arc::strong_count(items), items.len()),
            Kind::Map(entries) => (entries.as_ptr().addr(), Arc::strong_count(entries), entries.len()),
            _ => return Expr::literal(node),
        };
        if !room::has_room(2 * length * size_of::<Property>(), node.span()) {
            return Expr::null(node.span());
        }
        if owners == 1 || self.context != Context::default() {
            return self.container(node);
        }
        if let Some((_, read)) = self.shared.get(&address) {
            return read.clone();
        }
        let read = self.container(node);
        self.shared.insert(address, (node.clone(), read.clone()));
        read
    }

    fn container(&mut self, node: &Node) -> Expr {
        let form = match node.kind() {
            Kind::List(items) => {
                let read = self.expressions(items);
                let is_data = items.iter().zip(&read).all(|(item, read)| is_unchanged(item, read));
                (!is_data).then(|| Form::List(read.into()))
            }
            Kind::Map(entries) => {
                if let [entry] = &**entries
                    && let Some(signature) = self.signature(entry).transpose()
                {
                    let call = signature.and_then(|signature| self.call(signature, entry, node.span()));
                    return call.unwrap_or_else(|problem| self.mistake(problem, node.span()));
                }
                self.mapping(entries)
            }
            _ => None,
        };
        form.map_or_else(|| Expr::literal(node), |form| Expr::new(node.span(), form))
    }

    pub(super) fn expressions(&mut self, nodes: &[Node]) -> Vec<Expr> {
        nodes.iter().map(|node| self.expression(node)).collect()
    }

    /// Reads a boolean, a condition's name, or a function that gives either.
    pub(super) fn condition(&mut self, node: &Node) -> Expr {
        let expr =
            self.within(Context { condition: true, output: false, ..self.context }, |r| r.expression(node));
        let problem = match (node.kind(), &expr.form) {
            (Kind::Bool(..), _) | (_, Form::Call(_) | Form::Mistake(_)) => return expr,
            (Kind::String(name), _) if self.conditions.contains(&**name) => return expr,
            (Kind::String(name), _) => {
                let problem = Problem::new(node.span(), format!("there is no condition `{name}`"));
                self.suggest(problem, name, |reader| reader.conditions.iter().copied().collect())
            }
            _ => Problem::wrong_type(node, "a condition", "a boolean, a name or a condition function"),
        };
        self.mistake(problem, node.span())
    }

    /// Notes the problem now, unless the expression may never be used.
    fn mistake(&mut self, problem: Problem, span: Span) -> Expr {
        if !self.context.guarded {
            self.errors.add(problem.clone());
        }
        Expr::new(span, Form::Mistake(Arc::new(problem)))
    }

    pub(super) fn suggest(
        &mut self,
        problem: Problem,
        name: &str,
        candidates: impl FnOnce(&Self) -> Vec<&str>,
    ) -> Problem {
        let Some(left) = self.suggestions_left.checked_sub(1) else { return problem };
        self.suggestions_left = left;
        problem.suggest(name, candidates(self))
    }

    /// The function that `entry` calls, or `None` if it is data.
    fn signature(&mut self, entry: &Entry) -> Result<Option<&'static Signature>, Problem> {
        let (key, at, version) = (&*entry.key, entry.key_span, self.version);
        let named = || SIGNATURES.iter().filter(|signature| signature.name == key);
        if let Some(signature) = named().find(|signature| signature.versions.contains(&version)) {
            return match (signature.usage, self.context.condition) {
                (Usage::Values, true) => {
                    Err(Problem::new(at, format!("{key} cannot be used in a condition")))
                }
                (Usage::Conditions, false) => Ok(None),
                _ => Ok(Some(signature)),
            };
        }
        match named().next() {
            Some(old) if old.is_withdrawn_from(version) => {
                Err(Problem::new(at, format!("{key} was withdrawn after `{}`", old.versions.end().header()))
                    .help(format!(
                        "this template states `{}`; use that version's functions",
                        version.header()
                    )))
            }
            Some(new) if *new.versions.start() > version && new.usage != Usage::Conditions => {
                let problem = taken_as_data(entry);
                self.warnings
                    .add(problem.help(format!("it needs `{}` or later", new.versions.start().header())));
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    fn mapping(&mut self, entries: &[Entry]) -> Option<Form> {
        entries.iter().for_each(|entry| self.check_data_key(entry, entries.len() == 1));
        let values: Vec<Expr> = entries.iter().map(|entry| self.expression(&entry.value)).collect();
        let is_data = entries.iter().zip(&values).all(|(entry, read)| is_unchanged(&entry.value, read));
        let property =
            |(entry, value): (&Entry, Expr)| (entry.key.clone(), Property { span: entry.key_span, value });
        (!is_data).then(|| Form::Map(entries.iter().zip(values).map(property).collect()))
    }

    /// Catches keys that would pass as data although they were meant to do something.
    fn check_data_key(&mut self, entry: &Entry, alone: bool) {
        let (key, at) = (&*entry.key, entry.key_span);
        let is_reference = matches!(key, "get_param" | "get_attr" | "get_resource" | "get_file");
        if key == MERGE_MAP {
            self.errors.add(merge_map_refused(at));
        } else if key == INCLUDE {
            self.errors.add(Problem::new(at, "this `__include__` has not been expanded").help(
                "merging does not look for it in lists, in nested templates or in what a FileInclude brings in",
            ));
        } else if (key.starts_with("Fn::") || is_reference) && self.warnings.wants(at) {
            let current = SIGNATURES.iter().filter(|signature| signature.versions.contains(&self.version));
            let names: Vec<&str> = current.map(|signature| signature.name).collect();
            let problem = taken_as_data(entry);
            self.warnings.add(match (names.contains(&key), alone) {
                (true, true) => problem.help("it is a function only in a condition"),
                (true, false) => problem.help("a function must be the only key of its mapping"),
                (false, _) => problem.suggest(key, names),
            });
        }
    }
}

fn taken_as_data(entry: &Entry) -> Problem {
    Problem::new(entry.key_span, format!("`{}` is taken as data, not as a function", entry.key))
}

/// Whether `read` is just `node`. A `get_file` is also read as a literal, but as a string.
fn is_unchanged(node: &Node, read: &Expr) -> bool {
    read.as_literal().is_some_and(|literal| literal.depth() == node.depth())
}
