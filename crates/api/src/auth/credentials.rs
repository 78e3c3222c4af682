//! Tokens, in the three ways that clients send them.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use undercroft_model::{Caller, Role, Token};

use super::Guard;
use crate::error::Result;

struct Offer {
    /// Only Basic authentication has one.
    user: Option<String>,
    secret: String,
}

impl Offer {
    fn suits(&self, name: &str) -> bool {
        self.user.as_ref().is_none_or(|user| user == name)
    }
}

/// Reads at most one row, and keeps none: a revocation holds at once, on every server.
pub(super) async fn identify(guard: &Guard, headers: &HeaderMap) -> Result<Option<Caller>> {
    let offers = offers(headers);
    let is_built_in = |offer: &Offer| {
        offer.suits(Token::BUILT_IN)
            && offer.secret.as_bytes().ct_eq(guard.built_in.expose().as_bytes()).into()
    };
    if offers.iter().any(is_built_in) {
        return Ok(Some(Caller { name: Token::BUILT_IN.into(), role: Role::Admin }));
    }
    let Some(offer) = offers.iter().find(|offer| offer.secret.starts_with(Token::PREFIX)) else {
        return Ok(None);
    };
    let token = guard.store.read().await?.token_with_secret(&offer.secret).await?;
    Ok(token.map(|token| token.caller).filter(|caller| offer.suits(&caller.name)))
}

fn offers(headers: &HeaderMap) -> Vec<Offer> {
    let bare = |secret: &str| Offer { user: None, secret: secret.into() };
    let keystone = headers.get("x-auth-token").and_then(|token| token.to_str().ok()).map(bare);
    let basic = authorization(headers, "Basic").and_then(|login| {
        let login = String::from_utf8(BASE64_STANDARD.decode(login).ok()?).ok()?;
        let (user, secret) = login.split_once(':')?;
        Some(Offer { user: Some(user.into()), secret: secret.into() })
    });
    [authorization(headers, "Bearer").map(bare), keystone, basic].into_iter().flatten().collect()
}

pub(crate) fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}
