//! Requests that a browser sends for another site's page, to which it may add a Basic login that it remembers.

use axum::http::HeaderMap;

/// Programs other than browsers send neither header. Browsers send `Sec-Fetch-Site` only to HTTPS and to loopback.
pub(super) fn is_marked(headers: &HeaderMap) -> bool {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (header("sec-fetch-site"), header("origin")) {
        // `same-site` takes in other ports and sibling hosts. `none` is the user's own doing.
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let hosts = origin.split_once("://").zip(header("host"));
            !hosts.is_some_and(|((_, theirs), ours)| theirs.eq_ignore_ascii_case(ours))
        }
        (None, None) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_pages_and_other_programs_pass() {
        for (site, origin, marked) in [
            (None, None, false),
            (Some("none"), None, false),
            (Some("same-origin"), Some("https://proxy.invalid"), false),
            (None, Some("http://Site.invalid:6385"), false),
            (Some("cross-site"), None, true),
            (Some("same-site"), Some("http://site.invalid:6385"), true),
            (None, Some("http://site.invalid:8080"), true),
            (None, Some("http://other.invalid:6385"), true),
            (None, Some("null"), true),
        ] {
            let mut headers = HeaderMap::new();
            for (name, value) in
                [("host", Some("site.invalid:6385")), ("sec-fetch-site", site), ("origin", origin)]
            {
                if let Some(value) = value {
                    headers.insert(name, value.parse().unwrap());
                }
            }
            assert_eq!(is_marked(&headers), marked, "{site:?} {origin:?}");
        }
    }
}
