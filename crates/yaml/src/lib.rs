//! YAML and JSON as a tree with positions, read within limits.
//!
//! Scalars resolve as in YAML 1.1, the way Heat reads them, and keep the text that was written:
//!
//! ```
//! let node = undercroft_yaml::parse("mac: 52:54:00:12:34:56")?;
//! assert_eq!(node.to_json()["mac"], 41135085296_u64);
//! assert_eq!(node.get("mac").and_then(|mac| mac.text()), Some("52:54:00:12:34:56"));
//! # Ok::<(), undercroft_yaml::Error>(())
//! ```

mod emit;
mod node;
mod pasted;
mod read;
mod scalar;
mod span;
mod text;

pub use emit::to_yaml;
pub use node::{Entry, Kind, Node};
pub use read::{Error, MAX_TEXT_MIB, parse, parse_source, parse_with_repeats};
pub use span::Span;
pub use text::{NotText, decode};

/// How deeply lists and mappings may nest. It keeps recursion over a tree safe, and leaves room to
/// embed the tree in other JSON, which `serde_json` reads to 128 levels.
pub const MAX_DEPTH: usize = 64;
