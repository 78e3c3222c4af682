//! Finds what each resource depends on, and puts the resources in that order.

use std::collections::HashSet;

use indexmap::IndexSet;
use undercroft_yaml::Span;

use super::{Output, Resource, Scope, Slot};
use crate::diagnostic::{Problem, Problems};
use crate::expr::{Call, Function};
use crate::{Expr, graph, room};

impl Resource {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.settings().chain(&self.metadata)
    }

    /// Every expression but the metadata.
    fn settings(&self) -> impl Iterator<Item = &Expr> {
        let properties = self.properties.values().map(|property| &property.value);
        properties.chain(self.update_policy.as_deref()).chain(self.deletion_policy.as_deref())
    }
}

/// Takes the resources in the template's order, with `None` for those that are disabled.
pub(super) fn link<'a>(
    mut resources: Vec<Option<Resource>>,
    scope: &Scope<'a>,
    errors: &mut Problems,
) -> Vec<(&'a str, Resource)> {
    let definitions = &scope.template.resources;
    let name = |position: usize| definitions.get_index(position).map_or("", |(name, _)| name.as_str());
    let needs: Vec<Vec<usize>> = (resources.iter().enumerate())
        .map(|(own, resource)| {
            let resource =
                resource.as_ref().filter(|found| errors.note(room::check(0, found.span)).is_some());
            resource.map(|found| needs(own, found, scope, errors)).unwrap_or_default()
        })
        .collect();
    let order = graph::order(&needs).map_err(|cycle| {
        let message = format!("resources depend on each other in a cycle: {}", cycle.describe(name));
        Problem::new(definitions[cycle.start()].span, message).help(
            "naming a resource, or referring to it in properties or metadata, makes a dependency; remove one",
        )
    });
    let take = |position: usize| {
        room::check(0, definitions[position].span).ok()?;
        let depends_on = needs[position].iter().map(|needed| name(*needed).to_owned()).collect();
        Some((name(position), Resource { depends_on, ..resources[position].take()? }))
    };
    let mut linked = Vec::with_capacity(needs.len());
    linked.extend(errors.note(order).unwrap_or_default().into_iter().filter_map(take));
    linked
}

fn needs(own: usize, resource: &Resource, scope: &Scope<'_>, errors: &mut Problems) -> Vec<usize> {
    // As in Heat, only naming a resource that is disabled is no mistake.
    let named = scope.template.resources[own].depends_on.iter().copied();
    let mut needs: IndexSet<usize> = named.filter(|position| !scope.disabled.contains(position)).collect();
    each_reference(resource.settings(), scope, |call, name, at| {
        needs.extend(errors.note(scope.position(name, call.name, at)));
    });
    each_reference(resource.metadata.iter(), scope, |call, name, at| {
        let position = errors.note(scope.position(name, call.name, at));
        needs.extend(position.filter(|position| *position != own || call.function != Function::Attribute));
    });
    needs.into_iter().collect()
}

/// Heat refuses the stack for an attribute of a disabled resource, but fails just the output for its id.
pub(super) fn check_outputs(outputs: &[(&str, Output)], scope: &Scope<'_>, errors: &mut Problems) {
    each_reference(outputs.iter().map(|(_, output)| &output.value), scope, |call, name, at| {
        match scope.position(name, call.name, at) {
            Err(problem) if call.function == Function::Attribute => errors.add(problem),
            Err(problem) if scope.template.resources.contains_key(name) => scope.warn(problem),
            _ => {}
        }
    });
}

/// Visits each reference to a resource in `expressions` and in the computed defaults that they use.
fn each_reference<'e>(
    expressions: impl Iterator<Item = &'e Expr>,
    scope: &'e Scope<'_>,
    mut visit: impl FnMut(&Call, &str, Span),
) {
    let mut pending: Vec<&Expr> = expressions.collect();
    let (mut next, mut followed) = (0, HashSet::new());
    while let Some(expr) = pending.get(next).copied() {
        next += 1;
        expr.each_call(|call, at| match (call.function, call.target()) {
            (Function::Parameter, Some(name)) => {
                pending.extend(
                    scope.parameters.get(name).and_then(Slot::computed).filter(|_| followed.insert(name)),
                );
            }
            (_, Some(name)) => visit(call, name, at),
            (_, None) => {}
        });
    }
}
