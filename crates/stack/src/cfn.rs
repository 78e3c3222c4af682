//! What deployed systems call: metadata polls and wait condition signals.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use undercroft_model::{Digest, EventKind, Severity, Stack, StackStatus};
use undercroft_store::Reader;
use uuid::Uuid;

use crate::spec::Spec;
use crate::wait::{MOST_SIGNALS, Signal, SignalStatus};
use crate::{Error, Record, Stacks, signature};

const UNIQUE_ID_BYTES: usize = 255;

/// A signed `DescribeStackResource` request.
pub struct Poll<'a> {
    pub from: IpAddr,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a BTreeMap<String, String>,
}

pub struct Polled {
    pub stack: Stack,
    pub resource: Record,
}

/// What each node was last told. Systems poll for ever, so only a different answer is an event.
#[derive(Default)]
pub(crate) struct LastAnswers(Mutex<HashMap<Uuid, Digest>>);

fn denied(code: &'static str, message: impl Into<String>) -> Error {
    Error::Denied { code, message: message.into() }
}

impl Stacks {
    pub async fn poll(&self, poll: Poll<'_>) -> Result<Polled, Error> {
        let result = self.describe(&poll).await;
        let (severity, message, content) = match &result {
            Ok(Polled { resource, .. }) => {
                let content = format!("{}{}", resource.physical_id, resource.metadata);
                (Severity::Info, format!("fetched the metadata of {}", resource.name), content)
            }
            Err(error) => {
                (Severity::Warning, format!("a metadata poll was refused: {error}"), error.to_string())
            }
        };
        let answer = Digest::of(content.as_bytes());
        if let Some(node) = self.conductor.node_at(poll.from)
            && self.last_answers.0.lock().insert(node, answer) != Some(answer)
        {
            self.conductor.note(node, EventKind::Metadata, severity, message);
        }
        result
    }

    async fn describe(&self, poll: &Poll<'_>) -> Result<Polled, Error> {
        let argument =
            |key: &str| poll.query.get(key).ok_or_else(|| Error::Refused(format!("{key} is missing")));
        let mut reader = self.store.read().await?;
        let key = reader.physical_resource::<Record>(argument("AWSAccessKeyId")?).await?;
        let Some((stack, Record { spec: Some(Spec::AccessKey { user }), secret: Some(secret), .. })) =
            key.filter(|(_, key)| key.status == StackStatus::CreateComplete)
        else {
            return Err(denied("InvalidClientTokenId", "the access key is not known"));
        };
        if !signature::verify(&secret, poll.host, poll.path, poll.query) {
            return Err(denied("SignatureDoesNotMatch", "the signature does not match"));
        }
        if argument("Action")? != "DescribeStackResource" {
            return Err(Error::Refused("the only action is DescribeStackResource".into()));
        }
        let (stack_name, name) = (argument("StackName")?, argument("LogicalResourceId")?);
        let stack = reader.find_stack(stack_name).await?.filter(|found| found.id == stack);
        let stack = stack.ok_or_else(|| denied("AccessDenied", "the access key belongs to another stack"))?;
        if !may_read(&mut reader, stack.id, &user, name).await? {
            return Err(denied("AccessDenied", format!("the key's access policy does not allow {name}")));
        }
        let resource = reader.resource::<Record>(stack.id, name).await?;
        let resource = resource.filter(|resource| resource.status != StackStatus::InitComplete);
        Ok(Polled {
            stack,
            resource: resource.ok_or_else(|| Error::NotFound(format!("{name} does not exist yet")))?,
        })
    }

    /// Takes a signal sent to the URL that ends in `handle`/`token`.
    pub async fn signal(&self, from: IpAddr, handle: &str, token: &str, body: &[u8]) -> Result<(), Error> {
        let result = self.store_signal(handle, token, body).await;
        let (severity, message) = match &result {
            Ok((name, Signal { status: SignalStatus::Success, .. })) => {
                (Severity::Info, format!("signalled SUCCESS to {name}"))
            }
            Ok((name, Signal { reason, .. })) => {
                (Severity::Error, format!("signalled FAILURE to {name}: {reason}"))
            }
            Err(error) => (Severity::Warning, format!("a signal was refused: {error}")),
        };
        if let Some(node) = self.conductor.node_at(from) {
            self.conductor.note(node, EventKind::Signal, severity, message);
        }
        result.map(drop)
    }

    async fn store_signal(&self, handle: &str, token: &str, body: &[u8]) -> Result<(String, Signal), Error> {
        let genuine = |record: &Record| {
            let expected = record.reference().rsplit('/').next().unwrap_or_default();
            record.kind.is_handle() && bool::from(expected.as_bytes().ct_eq(token.as_bytes()))
        };
        let found = self.store.read().await?.physical_resource::<Record>(handle).await?;
        let (stack, handle) = found
            .filter(|(_, record)| genuine(record) && record.status != StackStatus::DeleteComplete)
            .ok_or_else(|| denied("AccessDenied", "this is not the URL of a wait condition handle"))?;
        let signal = serde_json::from_slice::<Signal>(body)
            .ok()
            .filter(|signal| signal.unique_id.len() <= UNIQUE_ID_BYTES);
        let signal = signal.ok_or_else(|| {
            Error::Refused(
                "a signal is JSON with exactly Status (SUCCESS or FAILURE), Reason, UniqueId and Data".into(),
            )
        })?;
        let mut writer = self.store.write().await?;
        if writer.put_signal(stack, &handle.name, &signal.unique_id, &signal).await? > MOST_SIGNALS.into() {
            return Err(Error::Refused(format!("{} has {MOST_SIGNALS} signals already", handle.name)));
        }
        writer.commit().await?;
        Ok((handle.name, signal))
    }
}

/// As in Heat, every one of the user's policies must allow the resource.
async fn may_read(reader: &mut Reader, stack: Uuid, user: &str, resource: &str) -> Result<bool, Error> {
    let Some((_, Record { spec: Some(Spec::User { policies }), .. })) =
        reader.physical_resource(user).await?
    else {
        return Ok(false);
    };
    for policy in policies {
        let policy = reader.resource::<Record>(stack, &policy).await?.and_then(|policy| policy.spec);
        if !matches!(policy, Some(Spec::AccessPolicy { allowed }) if allowed.iter().any(|name| name == resource))
        {
            return Ok(false);
        }
    }
    Ok(true)
}
