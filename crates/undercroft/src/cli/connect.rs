//! Finds the server.

use anyhow::{Context, Result, ensure};
use undercroft_client::Client;

use crate::config::Location;

pub(super) fn connect() -> Result<Client> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let (url, token) = (variable("UNDERCROFT_URL"), variable("UNDERCROFT_TOKEN"));
    if let (Some(url), Some(token)) = (&url, &token) {
        return Ok(Client::new(url, token)?);
    }
    let local = Location::from_environment().load().and_then(|(_, data_dir)| data_dir.local_server());
    let (local_url, local_token) = match (local, &url) {
        (Err(_), None) if token.is_some() => ("http://127.0.0.1:6385".to_owned(), String::new()),
        (Err(_), Some(_)) => Default::default(),
        (local, _) => local.context(
            "no server was found; start `undercroft serve`, or set UNDERCROFT_URL and UNDERCROFT_TOKEN",
        )?,
    };
    // The local server's token is never sent to another.
    ensure!(
        url.is_none_or(|url| url.trim_end_matches('/') == local_url),
        "UNDERCROFT_URL is set, but UNDERCROFT_TOKEN is not"
    );
    Ok(Client::new(&local_url, &token.unwrap_or(local_token))?)
}
