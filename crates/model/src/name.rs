//! Names, and the error for a value that breaks a rule.

/// A value that breaks a rule. The text says which, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Invalid {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Names stand in URLs as they are, so they keep to RFC 3986's unreserved characters.
pub fn check_name(what: &str, name: &str) -> Result<(), Invalid> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c));
    if plain && name.len() <= 255 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(Invalid(format!(
        "{name:?} is not a valid {what} name; begin with a letter or digit, and use at most 255 letters, \
         digits and - . _ ~"
    )))
}

/// For a name that stands for a UUID in a route, where the two that are refused would lead elsewhere.
pub fn check_addressable(what: &str, name: &str) -> Result<(), Invalid> {
    if name == "detail" || uuid::Uuid::try_parse(name).is_ok() {
        return Err(Invalid(format!("{name:?} cannot be the {what}'s name; choose another")));
    }
    check_name(what, name)
}

/// The nearest RFC 1123 host name label to `name`.
pub fn hostname(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let label: String = name.chars().map(plain).take(63).collect();
    match label.trim_matches('-') {
        "" => "server".to_owned(),
        label => label.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn host_names_hold_nothing_but_a_label() {
        assert_eq!(super::hostname("_overcloud-NovaCompute0\n#!"), "overcloud-novacompute0");
        assert_eq!(super::hostname("…"), "server");
    }
}
