//! Entry points for the targets in `fuzz/`.

use std::cell::RefCell;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Request, StatusCode};
use serde_json::Value;

pub use crate::ipmi::fuzz as ipmi_record;

pub(crate) type Answer = (StatusCode, HeaderMap, Value);

thread_local! {
    /// Each with the method and the path that it answers.
    static SCRIPT: RefCell<Option<Vec<(String, Answer)>>> = const { RefCell::new(None) };
}

/// From now on, this thread's Redfish requests are answered from `script` and never sent.
///
/// A line is `METHOD PATH|STATUS|NAME:VALUE,...|BODY`. Several for one request are used in turn, and the last
/// one for ever.
pub fn script_redfish(script: &str) {
    SCRIPT.set(Some(script.lines().filter_map(parse_line).collect()));
}

fn parse_line(line: &str) -> Option<(String, Answer)> {
    let [request, status, headers, body] = Vec::from_iter(line.splitn(4, '|')).try_into().ok()?;
    let header = |header: &str| {
        let (name, value) = header.split_once(':')?;
        Some((name.parse::<HeaderName>().ok()?, HeaderValue::from_str(value).ok()?))
    };
    let headers = headers.split(',').filter_map(header).collect();
    Some((request.into(), (status.parse().ok()?, headers, serde_json::from_str(body).unwrap_or_default())))
}

/// `None` if there is no script.
pub(crate) fn scripted(request: &Request) -> Option<Answer> {
    let asked = format!("{} {}", request.method(), request.url().path());
    SCRIPT.with_borrow_mut(|script| {
        let script = script.as_mut()?;
        let mut fitting = (0..script.len()).filter(|index| script[*index].0 == asked);
        Some(match (fitting.next(), fitting.next()) {
            (Some(first), Some(_)) => script.remove(first).1,
            (Some(last), None) => script[last].1.clone(),
            _ => (StatusCode::NOT_FOUND, HeaderMap::new(), Value::Null),
        })
    })
}
