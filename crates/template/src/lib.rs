//! Heat templates: merging and scaling, environments, parameters, functions and the dependency graph.
//!
//! [`Bundle::load`] reads and checks a stack's files. [`Bundle::bind`] gives the root's parameters their
//! values and settles its conditions, and [`Bundle::bind_nested`] does so for a template that
//! [`Bundle::resolve`] found. [`Bound::evaluate`] then computes an expression from whatever is known so
//! far. Files arrive through a [`Loader`], and built-in resource types are the caller's business.

mod bind;
mod bundle;
mod diagnostic;
mod document;
mod environment;
mod evaluate;
mod expr;
mod files;
mod functions;
mod graph;
mod merge;
mod parameters;
mod python;
mod read;
mod room;
mod template;
mod version;

pub use bind::{Argument, Bound, Identity, Output, Parent, Resource};
pub use bundle::{Bundle, Inputs, Target, collect_files};
pub use diagnostic::{Diagnostic, Diagnostics, Place, nearest};
pub use document::Document;
pub use evaluate::{Answer, Resources};
pub use expr::{Expr, Property};
pub use files::Loader;
use files::Source;
pub use merge::{MergeOptions, Scale, ScaleError, merge};
pub use room::has_room;
pub use template::Template;
pub use undercroft_yaml::Span;
