//! HTTP for operators and for nodes.
