//! Node lists: reading them, comparing them with the enrolled nodes, and writing them.
//!
//! `document` and `sheet` find the [`Record`]s in a file of any shape, `entry` works out what each says of
//! its node, and `compare` what that would change. No message quotes a value that could be a password.

mod bmc;
mod cell;
mod changes;
mod compare;
mod document;
mod entry;
mod export;
mod fields;
mod keys;
mod merge;
mod notes;
mod owners;
mod sheet;
#[cfg(test)]
mod tests;
mod values;

pub use compare::Import;
pub use export::export_nodes;
use undercroft_memory::{ALLOWANCE_MIB, Mark, has_room};
use undercroft_model::import::{Note, Report};
use undercroft_yaml::{MAX_TEXT_MIB, Span};

use entry::Entry;
use notes::Notes;

const MOST_NODES: usize = 50_000;

/// A key or a column, with its value for one node.
type Field = undercroft_yaml::Entry;

/// One node as the file has it.
struct Record {
    span: Span,
    fields: Vec<Field>,
    /// Whether it comes from a CSV file.
    is_row: bool,
}

/// What a file says, before it is compared with the enrolled nodes.
pub struct NodeList {
    entries: Vec<Entry>,
    report: Report,
}

impl NodeList {
    /// Tells the file's shape from its content. What is wrong with it is in the report of [`Self::compare`].
    pub fn read(file: &[u8]) -> Self {
        if file.len() > MAX_TEXT_MIB << 20 {
            return Self::refused(1, format!("the file is larger than {MAX_TEXT_MIB} MiB; split it"));
        }
        undercroft_memory::within(0, || {
            let began = Mark::now();
            let list = Self::parse(file);
            // Comparing makes a node of each entry, and a line of the report.
            if has_room(2 * began.growth()) {
                return list;
            }
            Self::refused(1, format!("the list takes more than {ALLOWANCE_MIB} MiB of memory; split it"))
        })
    }

    fn parse(file: &[u8]) -> Self {
        let text = match undercroft_yaml::decode(file) {
            Ok(text) => text,
            Err(error) => {
                let message =
                    "this is not UTF-8 text; save the file as UTF-8, or a workbook as \"CSV UTF-8\"";
                return Self::refused(error.line, message.into());
            }
        };
        let mut notes = Notes::new(&text);
        let records = document::records(&text, &mut notes).or_else(|| sheet::records(&text, &mut notes));
        let Some(records) = records else {
            let message = if text.trim().is_empty() {
                "the file is empty"
            } else {
                "no nodes were found; expected JSON or YAML, or CSV in UTF-8 with a row of headings such as \
                 name,bmc_address,user,password,mac"
            };
            return Self::refused(1, message.into());
        };
        if let Some(excess) = records.get(MOST_NODES) {
            let message = format!("the list has more than {MOST_NODES} nodes; split it");
            return Self::refused(notes.line(excess.span), message);
        }
        let records = records.iter().take_while(|_| has_room(0));
        let entries = records.filter_map(|record| Entry::read(record, &mut notes)).collect();
        Self { entries, report: notes.report }
    }

    fn refused(line: usize, message: String) -> Self {
        let report = Report { problems: vec![Note { line, message }], ..Report::default() };
        Self { entries: Vec::new(), report }
    }
}
