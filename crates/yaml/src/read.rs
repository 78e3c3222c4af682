//! Builds the tree from the parser's events: anchors, merge keys and limits.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};
use serde::de::IgnoredAny;
use undercroft_memory::{ALLOWANCE_MIB, has_room};

use crate::node::NODE_WEIGHT;
use crate::{Entry, Kind, MAX_DEPTH, Node, Span, pasted, scalar};

pub const MAX_TEXT_MIB: usize = 16;
/// The limit on [`Node::weight`], aliases written out.
const MAX_WEIGHT_MIB: usize = 64;

/// Why a text could not be read. The message quotes no value, since it may be a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub message: String,
    pub span: Span,
    pub line: usize,
    pub column: usize,
}

/// Reads one YAML or JSON document. An empty text is null.
pub fn parse(text: &str) -> Result<Node, Error> {
    parse_source(text, 0)
}

/// Like [`parse`], with `source` in every span, for a caller that mixes nodes of several texts.
pub fn parse_source(text: &str, source: u32) -> Result<Node, Error> {
    read(text, source).map(|(root, _)| root)
}

/// Like [`parse`], with the entries that took the place of an earlier one with the same key.
pub fn parse_with_repeats(text: &str) -> Result<(Node, Vec<Entry>), Error> {
    read(text, 0)
}

fn read(text: &str, source: u32) -> Result<(Node, Vec<Entry>), Error> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.len() > MAX_TEXT_MIB << 20 {
        let message = format!("the file is larger than {MAX_TEXT_MIB} MiB; split it");
        return Err(Error { message, span: Span { source, offset: 0, len: 0 }, line: 1, column: 1 });
    }
    let is_json = serde_json::from_str::<IgnoredAny>(body).is_ok();
    let options = granit_parser::options! {
        emit_comments: false,
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
        // YAML limits a key to 1024 characters; JSON's may be longer.
        simple_key_max_lookahead: if is_json { 65_536 } else { 1024 },
    };
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(body, options),
        text,
        source,
        skipped: text.len() - body.len(),
        is_json,
        anchors: BTreeMap::new(),
        weight: 0,
        repeats: Vec::new(),
    };
    Ok((reader.document()?, reader.repeats))
}

struct Reader<'a> {
    events: Parser<'a, StrInput<'a>>,
    text: &'a str,
    source: u32,
    /// The bytes of a byte order mark, which the parser does not see.
    skipped: usize,
    is_json: bool,
    /// A hash table would grow in steps too large for the allowance to catch.
    anchors: BTreeMap<usize, Node>,
    weight: usize,
    repeats: Vec<Entry>,
}

impl<'a> Reader<'a> {
    fn document(&mut self) -> Result<Node, Error> {
        let mut root = None;
        loop {
            let (event, span) = self.next()?;
            match event {
                Event::StreamEnd { .. } => return Ok(root.unwrap_or_else(|| Node::new(Kind::Null, span))),
                Event::DocumentStart { .. } if root.is_some() => {
                    return Err(self.error(span, "a second document starts here; a file may hold only one"));
                }
                event if event.is_node() => root = Some(self.node(event, span, 0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, self.span(&span.start, &span.end))),
            Some(Err(error)) => {
                let mut error = self.error(self.span(error.marker(), error.marker()), error.info());
                error
                    .message
                    .extend(pasted::suspect(self.text, error.line).map(|cause| format!("; {cause}")));
                Err(error)
            }
            None => Err(self.error(Span { source: self.source, offset: 0, len: 0 }, "the file ends early")),
        }
    }

    /// Reads the node that `event` starts, inside `depth` lists and mappings.
    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Error> {
        let node = match &event {
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(anchor_id).cloned();
                let target = target.ok_or_else(|| self.error(span, "this alias is inside its own anchor"))?;
                self.admit(target.weight(), depth + target.depth(), span)?;
                return Ok(target);
            }
            Event::Scalar { value, style, tag, .. } => {
                self.admit(NODE_WEIGHT + value.len(), depth, span)?;
                Node::new(self.scalar(value, style, tag.as_deref(), span)?, span)
            }
            Event::SequenceStart { tag, .. } => {
                self.open("seq", tag.as_deref(), span, depth + 1)?;
                self.list(span, depth + 1)?
            }
            Event::MappingStart { tag, .. } => {
                self.open("map", tag.as_deref(), span, depth + 1)?;
                self.map(span, depth + 1)?
            }
            _ => return Err(self.error(span, "a value is missing here")),
        };
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, style: &ScalarStyle, tag: Option<&Tag>, span: Span) -> Result<Kind, Error> {
        match tag {
            Some(tag) => standard_name(tag)
                .and_then(|name| scalar::tagged(name, text))
                .ok_or_else(|| self.bad_tag(span)),
            None if !style.is_plain() => Ok(Kind::String(text.into())),
            None if self.is_json => Ok(scalar::json(text)),
            None => Ok(scalar::yaml(text)),
        }
    }

    fn open(&mut self, name: &str, tag: Option<&Tag>, span: Span, depth: usize) -> Result<(), Error> {
        if tag.is_some_and(|tag| standard_name(tag) != Some(name)) {
            return Err(self.bad_tag(span));
        }
        self.admit(NODE_WEIGHT, depth, span)
    }

    fn list(&mut self, mut whole: Span, depth: usize) -> Result<Node, Error> {
        let mut items = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                self.reserve(size_of_val(&*items), span)?;
                return Ok(Node::list(items, closed(whole, span)));
            }
            let item = self.node(event, span, depth)?;
            whole = whole.through(span).through(item.span());
            items.push(item);
        }
    }

    fn map(&mut self, mut whole: Span, depth: usize) -> Result<Node, Error> {
        let (mut merged, mut own) = (Vec::new(), Vec::<Entry>::new());
        loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                self.reserve((merged.len() + own.len()) * Entry::BYTES_TO_COLLECT, key_span)?;
                let mut seen = HashSet::new();
                self.repeats.extend(own.iter().filter(|entry| !seen.insert(entry.key.clone())).cloned());
                return Ok(Node::map(merged.into_iter().chain(own), closed(whole, key_span)));
            }
            let merges = event.scalar().is_some_and(|(text, style)| text == "<<" && style.is_plain());
            let key = self.node(event, key_span, depth)?;
            let (event, span) = self.next()?;
            // A value that was left out has no text of its own to point at.
            let span =
                if event.scalar().is_some_and(|(_, style)| style.is_omitted()) { key_span } else { span };
            let value = self.node(event, span, depth)?;
            whole = whole.through(span).through(value.span());
            if merges {
                merged.extend(self.merged_entries(&value, key_span)?);
            } else {
                own.push(Entry { key: self.key(&key, key_span)?, key_span, value });
            }
        }
    }

    fn key(&self, key: &Node, span: Span) -> Result<Arc<str>, Error> {
        match key.kind() {
            Kind::String(text) => Ok(text.clone()),
            Kind::List(_) | Kind::Map(_) => Err(self.error(
                span,
                format!("{} cannot be a key; quote text that starts with `{{` or `[`", key.describe()),
            )),
            _ => Ok(key.to_json().to_string().into()),
        }
    }

    /// What `<<: value` brings in, weakest first: an earlier mapping overrides a later one.
    fn merged_entries(&self, value: &Node, span: Span) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        for source in value.as_list().unwrap_or(std::slice::from_ref(value)).iter().rev() {
            let more = source
                .as_map()
                .ok_or_else(|| self.error(span, "`<<` takes a mapping or a list of mappings"))?;
            entries.extend_from_slice(more);
        }
        Ok(entries)
    }

    fn admit(&mut self, weight: usize, depth: usize, span: Span) -> Result<(), Error> {
        self.weight = self.weight.saturating_add(weight);
        if depth > MAX_DEPTH {
            Err(self.error(span, format!("lists and mappings nest more than {MAX_DEPTH} deep; flatten them")))
        } else if self.weight > MAX_WEIGHT_MIB << 20 {
            Err(self.error(
                span,
                format!(
                    "with its aliases written out, the document exceeds {MAX_WEIGHT_MIB} MiB; repeat less"
                ),
            ))
        } else {
            self.reserve(0, span)
        }
    }

    fn reserve(&self, bytes: usize, span: Span) -> Result<(), Error> {
        if has_room(bytes) {
            return Ok(());
        }
        Err(self.error(span, format!("reading it takes more than {ALLOWANCE_MIB} MiB of memory; split it")))
    }

    fn span(&self, start: &Marker, end: &Marker) -> Span {
        // The limit on the text's size keeps offsets within 32 bits.
        let offset = |marker: &Marker| (marker.byte_offset().unwrap_or(0) + self.skipped) as u32;
        Span { source: self.source, offset: offset(start), len: offset(end).saturating_sub(offset(start)) }
    }

    fn bad_tag(&self, span: Span) -> Error {
        let message = "this value's tag is unknown or does not suit it; quote text that starts with `!`, \
                       and write a function as a mapping, such as `{Ref: Name}`";
        self.error(span, message)
    }

    fn error(&self, span: Span, message: impl Into<String>) -> Error {
        let (line, column) = span.line_column(self.text);
        Error { message: message.into(), span, line, column }
    }
}

fn standard_name(tag: &Tag) -> Option<&str> {
    (tag.handle() == "tag:yaml.org,2002:").then(|| tag.suffix())
}

/// Takes in a closing bracket. The end of an indented block is empty and lies at whatever comes next.
fn closed(whole: Span, end: Span) -> Span {
    if end.len == 0 { whole } else { whole.through(end) }
}
