//! One client for Ironic's API, whoever serves it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::Request;

#[derive(Clone)]
pub(crate) struct Api {
    agent: ureq::Agent,
    url: String,
    token: String,
}

impl Api {
    pub(crate) fn new(url: &str, token: &str) -> Self {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let config = config.timeout_global(Some(Duration::from_secs(300))).max_idle_connections_per_host(16);
        Self { agent: config.build().into(), url: url.into(), token: token.into() }
    }

    /// The status and the body, unparsed, since that is the client's work.
    pub(crate) fn send(&self, method: &str, path: &str, body: &Value) -> Result<(u16, Vec<u8>), ureq::Error> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("X-Auth-Token", &self.token)
            .header("X-OpenStack-Ironic-API-Version", "1.96")
            .header("Content-Type", "application/json");
        let mut answer = match body {
            Value::Null => self.agent.run(request.body(())?),
            body => self.agent.run(request.body(body.to_string())?),
        }?;
        Ok((answer.status().as_u16(), answer.body_mut().with_config().limit(u64::MAX).read_to_vec()?))
    }

    /// Asks again while the node is locked, as Ironic's own clients do.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, path: &str, body: &Value) -> Vec<u8> {
        let began = Instant::now();
        loop {
            match self.send(method, path, body).unwrap() {
                (..300, answer) => return answer,
                (409, _) if began.elapsed().as_secs() < 60 => sleep(Duration::from_millis(20)),
                (status, answer) => panic!("{path}: {status} {}", String::from_utf8_lossy(&answer)),
            }
        }
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Vec<u8> {
        self.call("GET", path, &Value::Null)
    }

    #[track_caller]
    pub(crate) fn json(&self, method: &str, path: &str, body: &Value) -> Value {
        serde_json::from_slice(&self.call(method, path, body)).unwrap()
    }
}
