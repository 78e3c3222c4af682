//! Finds the nodes in CSV: a spreadsheet with headings, or TripleO's or Bifrost's columns without any.

use std::io::Read;
use std::net::IpAddr;

use undercroft_memory::has_room;
use undercroft_yaml::{Node, Span};

use super::document::field;
use super::keys::{self, Meaning};
use super::notes::Notes;
use super::{Field, MOST_NODES, Record, bmc, cell, values};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_CELLS: usize = 2_000_000;
/// How many rows are searched for the headings.
const TITLE_ROWS: usize = 30;
/// Read after the text. If it is no row by itself, an open quote has swallowed it and the rows before it.
const LAST_ROW: &str = "\nend";

const TRIPLEO: [&str; 6] = ["pm_type", "pm_addr", "pm_user", "pm_password", "mac", "pm_port"];
/// Those without a name are the flavor, the type and the host's address.
const BIFROST: [&str; 17] = [
    "mac",
    "pm_user",
    "pm_password",
    "pm_addr",
    "cpus",
    "memory_mb",
    "local_gb",
    "_",
    "_",
    "uuid",
    "name",
    "_",
    "ipmi_target_channel",
    "ipmi_target_address",
    "ipmi_transit_channel",
    "ipmi_transit_address",
    "driver",
];
/// A row of Bifrost's goes at least as far as the name.
const BIFROST_LEAST: usize = 11;

struct Row {
    span: Span,
    cells: Vec<String>,
}

struct Layout {
    delimiter: u8,
    /// Its span is that of the first node if the file has no headings.
    headings: Row,
}

/// `None` if neither headings nor a row of TripleO's or Bifrost's are found.
pub(super) fn records(text: &str, notes: &mut Notes) -> Option<Vec<Record>> {
    // One row can hold them all, and is read whole.
    let cells = |by: u8| text.bytes().filter(|byte| *byte == by).count();
    if DELIMITERS.into_iter().any(|by| cells(by) > MOST_CELLS) {
        let start = Span { source: 0, offset: 0, len: 0 };
        notes.problem(
            start,
            format!("the sheet has more than {MOST_CELLS} cells; remove empty ones, or split it"),
        );
        return Some(Vec::new());
    }
    let Layout { delimiter, headings } = named_columns(text).or_else(|| fixed_columns(text))?;
    let mut rows = Vec::from_iter(rows(text, delimiter).take_while(|_| has_room(0)));
    if let Some(open) = rows.pop().filter(|last| last.cells != [LAST_ROW.trim()]) {
        notes.problem(open.span, "a quote that opens in this row is never closed");
    }
    let mut records = Vec::new();
    for row in rows.iter().filter(|row| row.cells != headings.cells) {
        if records.len() > MOST_NODES || !has_room(headings.cells.len() * size_of::<Field>()) {
            break;
        } else if row.span.offset >= headings.span.offset {
            records.extend(record(row, &headings, notes));
        } else if row.holds_values() && row.filled().count() > 2 {
            notes.warn(row.span, "rows above the first node or the headings are left out".into());
        }
    }
    Some(records)
}

/// The rows that are not empty, and then [`LAST_ROW`].
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter);
    let reader = builder.from_reader(text.as_bytes().chain(LAST_ROW.as_bytes()));
    let row = move |record: csv::StringRecord| {
        // The reader's position is before the line ends that it passed over.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let rest = text.get(start..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let span = Span { source: 0, offset: (text.len() - rest.len()) as u32, len: 0 };
        Row { span, cells: record.iter().map(str::to_owned).collect() }
    };
    // Text in memory, with any number of cells in a row, cannot fail to be read.
    reader.into_records().flatten().map(row).filter(|row| row.filled().next().is_some())
}

/// The first rows, as each delimiter divides them. Excel's `sep=` line is a title like any other.
fn first_rows(text: &str) -> impl Iterator<Item = (u8, Row)> {
    DELIMITERS.into_iter().flat_map(move |by| rows(text, by).take(TITLE_ROWS).map(move |row| (by, row)))
}

fn named_columns(text: &str) -> Option<Layout> {
    let known = |row: &Row| row.filled().filter_map(keys::read).count();
    let candidates =
        first_rows(text).filter(|(_, row)| known(row) > 1 && !row.holds_values() && !row.is_tripleos());
    let (delimiter, headings) = candidates.min_by_key(|(_, row)| std::cmp::Reverse(known(row)))?;
    Some(Layout { delimiter, headings })
}

fn fixed_columns(text: &str) -> Option<Layout> {
    let layout = |(delimiter, row): (u8, Row)| {
        let names =
            if row.is_bifrosts() { &BIFROST[..] } else { row.is_tripleos().then_some(&TRIPLEO[..])? };
        // A row before this one is a node with a mistake in it, unless it is a title or headings.
        let first =
            rows(text, delimiter).take(TITLE_ROWS).find(|row| row.holds_values() && row.filled().count() > 2);
        let span =
            first.map(|first| first.span).filter(|span| span.offset < row.span.offset).unwrap_or(row.span);
        Some(Layout {
            delimiter,
            headings: Row { span, cells: names.iter().map(ToString::to_string).collect() },
        })
    };
    first_rows(text).find_map(layout)
}

impl Row {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    /// A user `user` with the password `password` must not pass for headings.
    fn holds_values(&self) -> bool {
        self.filled().any(|cell| values::resembles_mac(cell) || cell.parse::<IpAddr>().is_ok())
    }

    fn is_tripleos(&self) -> bool {
        let [kind, address, _, _, ..] = self.cells.as_slice() else { return false };
        let is_kind = bmc::driver_named(kind).is_some() || kind.trim().to_lowercase().starts_with("pxe_");
        let is_heading = |cell: &str| keys::read(cell).is_some();
        let could_be_headings = is_heading(address) || (is_heading(kind) && kind.contains('_'));
        is_kind
            && ![kind, address].iter().any(|cell| cell.trim().contains(' '))
            && (self.holds_values() || !could_be_headings)
    }

    fn is_bifrosts(&self) -> bool {
        self.cells.len() >= BIFROST_LEAST && self.cells.first().is_some_and(|mac| values::resembles_mac(mac))
    }
}

fn record(row: &Row, headings: &Row, notes: &mut Notes) -> Option<Record> {
    let meaning = |heading: &str| keys::read(heading).map(|key| key.meaning);
    let columns = || headings.cells.iter().zip(&row.cells);
    if let [only] = Vec::from_iter(row.filled())[..] {
        if only.bytes().filter(|byte| DELIMITERS.contains(byte)).count() > 1 && !only.starts_with('#') {
            notes.problem(row.span, "this row is one cell; separate its cells as the headings' are");
            return None;
        } else if only.contains([' ', ':', '`']) && !row.holds_values() {
            notes.warn(row.span, "rows that hold only a remark are left out".into());
            return None;
        }
    }
    let is_comment = columns()
        .next()
        .is_some_and(|(heading, cell)| cell.starts_with('#') && meaning(heading) != Some(Meaning::Password));
    if is_comment {
        notes.warn(row.span, "rows that begin with # are left out".into());
        return None;
    }
    if row.cells.iter().skip(headings.cells.len()).any(|cell| !cell.trim().is_empty()) {
        let (cells, expected) = (row.cells.len(), headings.cells.len());
        let message =
            format!("this row has {cells} cells, not {expected}; quote a value that holds the separator");
        notes.problem(row.span, message);
        return None;
    }
    let is_password = |heading: &str| meaning(heading) == Some(Meaning::Password);
    let is_padded = columns().any(|(heading, cell)| !is_password(heading) && cell != cell.trim());
    let to_field = |(index, heading): (usize, &String)| {
        let cell = row.cells.get(index).map_or("", |cell| cell::without_formula(cell));
        let text = match cell.trim().strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            // After a space, the CSV reader takes quotes for part of the value.
            Some(quoted) if is_padded && cell.starts_with(' ') => quoted,
            _ if !is_password(heading) => cell::unguard(cell),
            _ if is_padded => cell.trim(),
            _ => cell,
        };
        field(heading.trim(), Node::string(text, row.span), headings.span)
    };
    let fields = headings.cells.iter().enumerate().map(to_field).collect();
    Some(Record { span: row.span, fields, is_row: true })
}
