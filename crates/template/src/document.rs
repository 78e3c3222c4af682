//! A template as data: merged and scaled, but not yet checked.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;
use undercroft_yaml::{MAX_DEPTH, Node, Span};

use crate::diagnostic::Problem;
use crate::{Diagnostic, Source};

/// A template's tree, in which every value remembers the file and line that it came from.
#[derive(Clone, Debug)]
pub struct Document {
    pub(crate) root: Node,
    pub(crate) sources: Arc<[Source]>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Document {
    pub fn to_json(&self) -> Value {
        self.root.to_json()
    }

    pub fn to_yaml(&self) -> String {
        undercroft_yaml::to_yaml(&self.to_json())
    }

    /// Conflicts between the merged files, and what merging left out.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

/// As [`Document::to_json`] would give it, in far less memory.
impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.root.serialize(serializer)
    }
}

pub(crate) fn too_deep(span: Span) -> Problem {
    Problem::new(span, format!("the template's lists and mappings nest more than {MAX_DEPTH} deep"))
}
