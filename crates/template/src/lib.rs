//! Heat templates: merging and scaling, parameters, functions and the dependency graph.
//!
//! [`load`] or [`merge`] turns files into a [`Document`]; [`Template::parse`] checks it;
//! [`Template::bind`] gives the parameters their values; and [`Template::evaluate`] computes an
//! expression from whatever is known so far. Files arrive through a [`Loader`], and resource types
//! are the caller's business.

mod cfn;
mod diagnostic;
mod document;
mod evaluate;
mod expr;
mod files;
mod functions;
mod graph;
mod merge;
mod parameters;
mod python;
mod template;

pub use diagnostic::{Diagnostic, Diagnostics, Place, nearest};
pub use document::Document;
pub use evaluate::{Resources, Scope};
pub use expr::Expr;
pub use files::Loader;
use files::Source;
pub use merge::{MergeOptions, Scale, ScaleError, load, merge};
pub use parameters::Parameters;
pub use template::{Output, Property, Resource, Template};
pub use undercroft_yaml::Span;
