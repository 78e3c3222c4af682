//! All that a template's expressions can refer to, but for the state of its resources.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Value, json};
use undercroft_yaml::Span;

use crate::diagnostic::{Problem, Problems};
use crate::expr::Facet;
use crate::parameters::{self, Declaration};
use crate::{Expr, Identity, Template};

/// Heat's fixed answer for `AWS::Region`.
const REGION: &str = "ap-southeast-1";

pub(crate) struct Scope<'a> {
    pub(crate) template: &'a Template,
    /// Pseudo parameters too.
    pub(crate) parameters: IndexMap<&'a str, Slot>,
    /// The parameters whose value comes from a computed default.
    pub(super) derived: HashSet<&'a str>,
    /// Whether each holds, if that is known. A broken one counts only when it is used.
    pub(crate) conditions: HashMap<&'a str, Result<Option<bool>, Problem>>,
    /// The positions of the resources whose condition is false.
    pub(super) disabled: HashSet<usize>,
    facade: Option<Facade>,
    pub(super) warnings: RefCell<Problems>,
}

/// A parameter's value.
pub(crate) enum Slot {
    Known(Value),
    Unknown,
    /// A settled default that needs something which is not known yet.
    Computed(Expr),
}

impl Slot {
    pub(super) fn computed(&self) -> Option<&Expr> {
        match self {
            Self::Computed(default) => Some(default),
            _ => None,
        }
    }
}

/// See [`Parent`](crate::Parent).
pub(super) struct Facade {
    pub(super) metadata: Option<Value>,
    pub(super) deletion_policy: Option<String>,
    pub(super) update_policy: Option<Value>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(template: &'a Template, facade: Option<Facade>, identity: Identity) -> Self {
        let pseudo = if template.version.is_hot() {
            [identity.stack_name, identity.stack_id, identity.project]
        } else {
            [identity.stack_name.clone(), identity.arn(), REGION.to_owned()]
        };
        let names = parameters::pseudo_names(template.version).into_iter();
        Self {
            template,
            parameters: names.zip(pseudo.map(|text| Slot::Known(text.into()))).collect(),
            derived: HashSet::new(),
            conditions: HashMap::new(),
            disabled: HashSet::new(),
            facade,
            warnings: RefCell::default(),
        }
    }

    pub(crate) fn warn(&self, problem: Problem) {
        self.warnings.borrow_mut().add(problem);
    }

    /// The position of the resource that the function `user` names, if the stack has it.
    pub(crate) fn position(&self, name: &str, user: &str, at: Span) -> Result<usize, Problem> {
        match self.template.resources.get_index_of(name) {
            Some(position) if !self.disabled.contains(&position) => Ok(position),
            Some(_) => Err(Problem::new(at, format!("{user} names `{name}`, whose condition is false"))
                .help("put this reference under the same condition")),
            None => Err(Problem::new(at, format!("{user} names `{name}`, which is not a resource"))),
        }
    }

    /// Converts and checks what the default of `name` gave.
    pub(crate) fn accept_computed(&self, name: &str, value: &Value) -> Result<Value, Problem> {
        match self.template.parameters.get(name) {
            Some(declared) => {
                self.accept(declared, &format!("the default of `{name}`"), value, declared.span)
            }
            None => Ok(value.clone()),
        }
    }

    /// Converts and checks a computed value. A null becomes the type's empty value.
    pub(super) fn accept(
        &self,
        declared: &Declaration,
        subject: &str,
        value: &Value,
        at: Span,
    ) -> Result<Value, Problem> {
        if !value.is_null() {
            return declared.accept_unquoted(subject, value, at);
        }
        let empty = declared.kind.empty();
        self.warn(Problem::new(at, format!("{subject} is null, and becomes {empty}")));
        declared.accept_unquoted(subject, &empty, at)
    }

    pub(crate) fn facade(&self, facet: Facet, user: &str, at: Span) -> Result<Option<Value>, Problem> {
        let parent = (self.facade.as_ref())
            .ok_or_else(|| Problem::new(at, format!("{user} can be used only in a nested template")))?;
        Ok(match facet {
            Facet::Metadata => {
                parent.metadata.clone().map(|found| if found.is_null() { json!({}) } else { found })
            }
            Facet::UpdatePolicy => Some(parent.update_policy.clone().unwrap_or_else(|| json!({}))),
            Facet::DeletionPolicy => Some(match parent.deletion_policy.as_deref() {
                None | Some("delete") => json!("Delete"),
                Some("retain") => json!("Retain"),
                Some("snapshot") => json!("Snapshot"),
                Some(policy) => json!(policy),
            }),
        })
    }
}
