//! The URLs that a server may download from on a client's word.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::download::{Error, shown};

/// The default allows nothing.
#[derive(Clone, Debug, Default)]
pub struct AllowList {
    any: bool,
    folders: Vec<Url>,
}

impl AllowList {
    pub fn any() -> Self {
        Self { any: true, folders: Vec::new() }
    }

    /// Each entry is `*`, or a URL that stands for itself and for all below it.
    pub fn parse(entries: &[String]) -> Result<Self, String> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str() == shown(url)
                && !url.as_str().contains('*')
        };
        // The entry is not quoted, since it may hold a password.
        let folder = |(at, entry): (usize, &String)| {
            Url::parse(entry).ok().filter(is_plain).ok_or_else(|| {
                format!(
                    "entry {} of image_urls must be \"*\", or an http or https URL with no login, query or wildcard",
                    at + 1
                )
            })
        };
        let folders = entries.iter().enumerate().filter(|(_, entry)| *entry != "*").map(folder);
        Ok(Self {
            any: entries.iter().any(|entry| entry == "*"),
            folders: folders.collect::<Result<_, _>>()?,
        })
    }

    pub fn check(&self, url: &Url) -> Result<(), Error> {
        let allowed = self.any || self.folders.iter().any(|folder| holds(folder, url));
        if allowed { Ok(()) } else { Err(Error::NotAllowed(shown(url))) }
    }
}

fn holds(folder: &Url, url: &Url) -> bool {
    let start = folder.path().trim_end_matches('/');
    // The parser has resolved plain dots, but some web servers find more after decoding.
    let climbs = |rest: &str| {
        percent_decode_str(rest).decode_utf8_lossy().split(['/', '\\', ';']).any(|part| part == "..")
    };
    let is_below = |rest: &str| rest.is_empty() || (rest.starts_with('/') && !climbs(rest));
    folder.origin() == url.origin() && url.path().strip_prefix(start).is_some_and(is_below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_only_what_lies_below_it() {
        let list = AllowList::parse(&["https://Images.invalid/pub/".into()]).unwrap();
        let allows = |url: &str| list.check(&url.parse().unwrap()).is_ok();
        assert!(allows("https://user:pw@images.invalid:443/pub/a/b.qcow2?signature=1"));
        for url in [
            "http://images.invalid/pub/a",
            "https://images.invalid:8443/pub/a",
            "https://images.invalid.other.invalid/pub/a",
            "https://images.invalid@other.invalid/pub/a",
            "https://images.invalid/public/a",
            "https://images.invalid/pub/../a",
            "https://images.invalid/pub/%2e%2e/a",
            "https://images.invalid/pub/..%2Fa",
        ] {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn an_entry_that_would_not_do_what_it_seems_to_is_refused() {
        for entry in [
            "images.invalid",
            "ftp://a.invalid/",
            "https://*.invalid/",
            "https://u:p@a.invalid/",
            "https://a.invalid/?b",
        ] {
            assert!(
                AllowList::parse(&["*".into(), entry.into()]).unwrap_err().contains("entry 2"),
                "{entry}"
            );
        }
    }
}
