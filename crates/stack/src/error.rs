//! Why a stack request was not carried out.

use undercroft_template::Diagnostics;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Mistakes in the template, or things that it names and that do not exist.
    #[error(transparent)]
    Template(#[from] Diagnostics),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    /// A node's call was not authorised; `code` is CloudFormation's name for the reason.
    #[error("{message}")]
    Denied { code: &'static str, message: String },
    #[error(transparent)]
    Conductor(#[from] undercroft_conductor::Error),
    #[error(transparent)]
    Store(#[from] undercroft_store::Error),
}

/// Offers the nearest of `known` to a name that is not among them.
pub(crate) fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match undercroft_template::nearest(name, known.clone()) {
        Some(near) => format!("did you mean {near}?"),
        None if known.clone().next().is_none() => "there are none".to_owned(),
        None => format!("known: {}", known.take(20).collect::<Vec<_>>().join(", ")),
    }
}
