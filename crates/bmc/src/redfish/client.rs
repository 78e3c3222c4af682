//! Keeps one Redfish login alive: a session where the BMC grants one, Basic authentication otherwise.

use std::time::Duration;

use reqwest::header::{HeaderValue, IF_MATCH};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use undercroft_model::BmcAccess;

use super::http::{Http, Reply};
use super::schema::Root;
use crate::error::Fault;
use crate::trace::Tracer;

const ROOT: &str = "/redfish/v1/";
const TOKEN_HEADER: &str = "x-auth-token";

pub(super) struct Client {
    pub access: BmcAccess,
    timeout: Duration,
    login: Option<Login>,
    pub tracer: Tracer,
}

struct Login {
    http: Http,
    root: Root,
    session: Option<Session>,
}

struct Session {
    token: HeaderValue,
    logout: Option<RequestBuilder>,
}

impl Drop for Session {
    fn drop(&mut self) {
        if let (Some(logout), Ok(runtime)) = (self.logout.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(logout.send());
        }
    }
}

impl Client {
    pub(super) fn new(access: BmcAccess, timeout: Duration) -> Self {
        Self { access, timeout, login: None, tracer: Tracer::default() }
    }

    pub(super) async fn root(&mut self) -> Result<Root, Fault> {
        let login = self.take_login().await?;
        Ok(self.login.insert(login).root.clone())
    }

    pub(super) async fn get<T: DeserializeOwned>(&mut self, link: &str) -> Result<T, Fault> {
        self.call(Method::GET, link, None, None).await?.success()?.parse()
    }

    /// For a resource that we can do without: `None` if the link dangles or leads to something else.
    pub(super) async fn get_optional<T: DeserializeOwned>(&mut self, link: &str) -> Result<Option<T>, Fault> {
        match self.get(link).await {
            Err(Fault::Refused { .. } | Fault::Garbled { .. }) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(super) async fn post(&mut self, link: &str, body: &Value) -> Result<Reply, Fault> {
        self.call(Method::POST, link, Some(body), None).await
    }

    /// Some BMCs demand `If-Match`, and others reject their own weak tag, with or without its `W/`.
    pub(super) async fn patch(&mut self, link: &str, body: &Value) -> Result<Reply, Fault> {
        for strip in ["", "W/"] {
            let current = self.call(Method::GET, link, None, None).await?.success()?;
            let Some(tag) = current.etag() else { break };
            let tag = tag.strip_prefix(strip).unwrap_or(tag);
            let reply = self.call(Method::PATCH, link, Some(body), Some(tag)).await?;
            if reply.status != StatusCode::PRECONDITION_FAILED {
                return Ok(reply);
            }
        }
        self.call(Method::PATCH, link, Some(body), None).await
    }

    pub(super) async fn close(&mut self) {
        if let Some(Login { http, session: Some(mut session), .. }) = self.login.take()
            && let Some(logout) = session.logout.take()
        {
            let _ = http.send(logout, &mut self.tracer).await;
        }
    }

    /// Any reply but one that refuses the user. An expired session is renewed once.
    async fn call(
        &mut self,
        method: Method,
        link: &str,
        body: Option<&Value>,
        tag: Option<&str>,
    ) -> Result<Reply, Fault> {
        let mut reply = self.call_once(method.clone(), link, body, tag).await?;
        if reply.status == StatusCode::UNAUTHORIZED
            && self.login.take_if(|login| login.session.is_some()).is_some()
        {
            reply = self.call_once(method, link, body, tag).await?;
        }
        self.admitted(reply)
    }

    async fn call_once(
        &mut self,
        method: Method,
        link: &str,
        body: Option<&Value>,
        tag: Option<&str>,
    ) -> Result<Reply, Fault> {
        let login = self.take_login().await?;
        let login = self.login.insert(login);
        let mut request = login.http.request(method, link)?;
        request = match &login.session {
            Some(session) => request.header(TOKEN_HEADER, &session.token),
            None => with_basic(request, &self.access),
        };
        if let Some(body) = body {
            request = request.json(body);
        }
        if let Some(tag) = tag {
            request = request.header(IF_MATCH, tag);
        }
        login.http.send(request, &mut self.tracer).await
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
        let http = Http::new(&self.access, self.timeout)?;
        // The root should be open to all, which keeps the password from a host that is not a BMC.
        let mut reply = http.send(http.request(Method::GET, ROOT)?, &mut self.tracer).await?;
        if reply.status == StatusCode::UNAUTHORIZED {
            reply = http
                .send(with_basic(http.request(Method::GET, ROOT)?, &self.access), &mut self.tracer)
                .await?;
        }
        let root: Root = self.admitted(reply)?.success()?.parse()?;
        let session = match root.sessions() {
            Some(sessions) => self.open_session(&http, sessions).await?,
            None => None,
        };
        Ok(Login { http, root, session })
    }

    /// `None` on any refusal: sessions may be full or turned off, and Basic will show if the password is wrong.
    async fn open_session(&mut self, http: &Http, sessions: &str) -> Result<Option<Session>, Fault> {
        let claim = json!({ "UserName": self.access.user, "Password": self.access.password.expose_secret() });
        let reply = http.send(http.request(Method::POST, sessions)?.json(&claim), &mut self.tracer).await?;
        let Some(mut token) = reply.headers.get(TOKEN_HEADER).filter(|_| reply.status.is_success()).cloned()
        else {
            return Ok(None);
        };
        token.set_sensitive(true);
        // Behind address translation, Location names a host that we do not know the BMC by.
        let logout = [reply.header("location"), reply.body["@odata.id"].as_str()]
            .into_iter()
            .find_map(|link| http.request(Method::DELETE, link?).ok())
            .map(|request| request.header(TOKEN_HEADER, &token).timeout(self.timeout));
        Ok(Some(Session { token, logout }))
    }
}

fn with_basic(request: RequestBuilder, access: &BmcAccess) -> RequestBuilder {
    request.basic_auth(&access.user, Some(access.password.expose_secret()))
}
