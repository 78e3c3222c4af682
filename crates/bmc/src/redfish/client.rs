//! Keeps one Redfish login alive: a session where the BMC grants one, Basic authentication otherwise.

use std::time::Duration;

use reqwest::header::{HeaderValue, IF_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use undercroft_model::{BmcAccess, Fingerprint};

use super::document::Document;
use super::http::Http;
use super::reply::Reply;
use crate::error::Fault;
use crate::trace::Tracer;
use crate::{Fence, Options};

pub(super) const ROOT: &str = "/redfish/v1/";
const TOKEN_HEADER: &str = "x-auth-token";

pub(super) struct Client {
    pub access: BmcAccess,
    pub options: Options,
    fence: Fence,
    login: Option<Login>,
    pub tracer: Tracer,
}

pub(super) struct Login {
    http: Http,
    pub root: Document,
    pub proof: Proof,
}

pub(super) enum Proof {
    Session(Box<Session>),
    Basic { sessions_are_full: bool },
}

pub(super) struct Session {
    token: HeaderValue,
    logout: Option<RequestBuilder>,
    fence: Fence,
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(logout), Ok(runtime)) = (self.logout.take(), tokio::runtime::Handle::try_current()) {
            let fence = self.fence.clone();
            runtime.spawn(async move { fence.pass(logout.send()).await });
        }
    }
}

impl Login {
    pub(super) fn certificate(&self) -> Option<Fingerprint> {
        self.http.certificate()
    }
}

pub(super) struct Call<'a> {
    pub method: Method,
    pub link: &'a str,
    pub body: Option<&'a Value>,
    pub tag: Option<&'a str>,
    /// How long to wait for the answer.
    pub limit: Duration,
}

impl Client {
    pub(super) fn new(access: BmcAccess, options: Options, fence: Fence) -> Self {
        Self { access, options, fence, login: None, tracer: Tracer::default() }
    }

    pub(super) async fn login(&mut self) -> Result<&Login, Fault> {
        let login = self.take_login().await?;
        Ok(self.login.insert(login))
    }

    pub(super) async fn close(&mut self) {
        if let Some(Login { http, proof: Proof::Session(mut session), .. }) = self.login.take()
            && let Some(logout) = session.logout.take()
        {
            let _ = http.send(logout, self.options.timeout, &mut self.tracer).await;
        }
    }

    /// Any reply but one that refuses the user. An expired session is renewed once.
    pub(super) async fn call(&mut self, call: Call<'_>) -> Result<Reply, Fault> {
        let mut renewed = false;
        loop {
            let reply = self.call_once(&call).await?;
            let refused = self.login.take_if(|_| reply.status == StatusCode::UNAUTHORIZED);
            match refused.map(|login| login.proof) {
                Some(Proof::Session(_)) if !renewed => renewed = true,
                Some(Proof::Basic { sessions_are_full: true }) => {
                    let why = "it has no free session; end some in its web pages, or wait for them to expire";
                    return Err(Fault::Busy { request: "a login".into(), why: why.into() });
                }
                _ => return self.admitted(reply),
            }
        }
    }

    async fn call_once(&mut self, call: &Call<'_>) -> Result<Reply, Fault> {
        let login = self.take_login().await?;
        let login = self.login.insert(login);
        let mut request = login.http.request(call.method.clone(), call.link)?;
        request = match &login.proof {
            Proof::Session(session) => request.header(TOKEN_HEADER, &session.token),
            Proof::Basic { .. } => with_basic(request, &self.access),
        };
        if let Some(body) = call.body {
            request = request.json(body);
        }
        if let Some(tag) = call.tag {
            request = request.header(IF_MATCH, tag);
        }
        login.http.send(request, call.limit, &mut self.tracer).await
    }

    fn admitted(&self, reply: Reply) -> Result<Reply, Fault> {
        let user = || self.access.user.clone();
        match reply.status {
            StatusCode::UNAUTHORIZED => {
                Err(Fault::LoginRefused { user: user(), why: format!("HTTP {}", reply.status) })
            }
            StatusCode::FORBIDDEN => Err(Fault::Forbidden { user: user(), why: reply.complaint() }),
            _ => Ok(reply),
        }
    }

    async fn take_login(&mut self) -> Result<Login, Fault> {
        if let Some(login) = self.login.take() {
            return Ok(login);
        }
        let http = Http::new(&self.access.url, &self.access.trust, self.fence.clone())?;
        let limit = self.options.timeout;
        // The root should be open to all, which keeps the password from a host that is not a BMC.
        let mut reply = http.send(http.request(Method::GET, ROOT)?, limit, &mut self.tracer).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            let request = with_basic(http.request(Method::GET, ROOT)?, &self.access);
            reply = http.send(request, limit, &mut self.tracer).await?;
        }
        let root = self.admitted(reply)?.into_document(ROOT)?;
        let proof = match root.link("/Links/Sessions") {
            Some(sessions) => self.open_session(&http, sessions).await?,
            None => Proof::Basic { sessions_are_full: false },
        };
        Ok(Login { http, root, proof })
    }

    /// Basic on any refusal: sessions may be full or turned off, and Basic will show if the password is wrong.
    async fn open_session(&mut self, http: &Http, sessions: &str) -> Result<Proof, Fault> {
        let limit = self.options.timeout;
        let claim = json!({ "UserName": self.access.user, "Password": self.access.password.expose_secret() });
        let request = http.request(Method::POST, sessions)?.json(&claim);
        let reply = http.send(request, limit, &mut self.tracer).await?;
        let Some(mut token) = reply.headers.get(TOKEN_HEADER).filter(|_| reply.status.is_success()).cloned()
        else {
            let named = ["SessionLimitExceeded", "RAC0218"].iter().any(|word| reply.mentions(word));
            return Ok(Proof::Basic { sessions_are_full: named || reply.is_busy() });
        };
        token.set_sensitive(true);
        // Behind address translation, Location names a host that we do not know the BMC by.
        let logout = [reply.header("location"), reply.body["@odata.id"].as_str()]
            .into_iter()
            .find_map(|link| http.request(Method::DELETE, link?).ok())
            .map(|request| request.header(TOKEN_HEADER, &token).timeout(limit));
        Ok(Proof::Session(Box::new(Session { token, logout, fence: self.fence.clone() })))
    }
}

fn with_basic(request: RequestBuilder, access: &BmcAccess) -> RequestBuilder {
    request.basic_auth(&access.user, Some(access.password.expose_secret()))
}
