//! Finds the server.

use std::path::Path;

use anyhow::{Context, Result};
use undercroft_client::{Client, Error};

use crate::config::Location;

pub(super) fn connect() -> Result<Client> {
    let (url, token) = (variable("UNDERCROFT_URL"), variable("UNDERCROFT_TOKEN"));
    let found = Location::from_environment().load().and_then(|(_, dir)| Ok((dir.local_server()?, dir)));
    let is_local = |local: &str| url.as_ref().is_none_or(|url| url.trim_end_matches('/') == local);
    match found {
        // The local server's token is never sent to another.
        Ok(((url, own_token), data_dir)) if is_local(&url) => {
            let token = token.unwrap_or(own_token);
            match url.strip_prefix("https://").and_then(|address| address.parse().ok()) {
                Some(address) => {
                    with_authority(&data_dir.authority_file(), |pem| Client::local(address, &token, pem))
                }
                None => Ok(Client::new(&url, &token)?),
            }
        }
        Err(error) if url.is_none() && token.is_none() => Err(error.context(
            "no server was found; start `undercroft serve`, or set UNDERCROFT_URL and UNDERCROFT_TOKEN",
        )),
        _ => {
            let token = token.context("UNDERCROFT_URL is set, but UNDERCROFT_TOKEN is not")?;
            let url = url.as_deref().unwrap_or("http://127.0.0.1:6385");
            match variable("UNDERCROFT_CA_FILE") {
                Some(file) => with_authority(Path::new(&file), |pem| Client::trusting(url, &token, pem)),
                None => Ok(Client::new(url, &token)?),
            }
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn with_authority(file: &Path, make: impl FnOnce(&[u8]) -> Result<Client, Error>) -> Result<Client> {
    let failure = || format!("cannot trust the authority in {}", file.display());
    match make(&std::fs::read(file).with_context(failure)?) {
        Err(error @ Error::NoAuthority) => Err(error).with_context(failure),
        made => Ok(made?),
    }
}
