//! What deployed systems call: metadata polls and wait condition signals.

use std::collections::BTreeMap;
use std::net::IpAddr;

use subtle::ConstantTimeEq;
use undercroft_conductor::runs_new_system;
use undercroft_model::{Cause, Digest, Event, EventKind, Severity, Stack, StackStatus};
use undercroft_store::Reader;
use uuid::Uuid;

use crate::kinds::Kind;
use crate::record::{Record, Version};
use crate::signal::{MOST_SIGNALS, Signal, SignalStatus};
use crate::types::Spec;
use crate::{Error, Resource, Stacks, signature};

/// A signed `DescribeStackResource` request.
pub struct Poll<'a> {
    pub from: IpAddr,
    pub host: &'a str,
    pub path: &'a str,
    pub query: &'a BTreeMap<String, String>,
}

pub struct Polled {
    pub stack_name: String,
    pub resource: Resource,
}

fn denied(code: &'static str, message: impl Into<String>) -> Error {
    Error::Denied { code, message: message.into() }
}

impl Stacks {
    pub async fn poll(&self, poll: Poll<'_>) -> Result<Polled, Error> {
        self.conductor.heard_system(poll.from).await?;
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
        if let Some(node) = self.conductor.node_at(poll.from) {
            self.conductor.note_poll(node, Digest::of(content.as_bytes()), severity, message);
        }
        result
    }

    async fn describe(&self, poll: &Poll<'_>) -> Result<Polled, Error> {
        let argument =
            |key: &str| poll.query.get(key).ok_or_else(|| Error::Refused(format!("{key} is missing")));
        let unknown = || denied("InvalidClientTokenId", "the access key is not known");
        let mut reader = self.store.read().await?;
        let key = reader.physical_resource::<Record>(argument("AWSAccessKeyId")?).await?;
        let (stack, key) = key.ok_or_else(unknown)?;
        let Some(Version { spec: Some(Spec::AccessKey { user, stack_name }), grant, .. }) =
            key.current.as_deref()
        else {
            return Err(unknown());
        };
        if !signature::verify(grant.secret.as_ref().ok_or_else(unknown)?, poll.host, poll.path, poll.query) {
            return Err(denied("SignatureDoesNotMatch", "the signature does not match"));
        }
        if argument("Action")? != "DescribeStackResource" {
            return Err(Error::Refused("the only action is DescribeStackResource".into()));
        }
        let stack = reader.stack(stack).await?.ok_or_else(unknown)?;
        let (asked, name) = (argument("StackName")?, argument("LogicalResourceId")?);
        let prefix = match asked {
            _ if asked == stack_name => key.prefix(),
            _ if *asked == stack.name || *asked == stack.id.to_string() => "",
            _ => return Err(denied("AccessDenied", "the access key belongs to another stack")),
        };
        let path = format!("{prefix}{name}");
        let allowed = self.policies.allow(&mut reader, stack.id, user, &path).await?;
        let record = reader.resource::<Record>(stack.id, &path).await?;
        drop(reader);
        self.note_life(&stack, poll.from).await?;
        if !allowed {
            return Err(denied("AccessDenied", format!("the key's access policy does not allow {name}")));
        }
        let resource = record.filter(|record| record.current.is_some()).as_ref().and_then(Resource::of);
        let resource = resource.ok_or_else(|| Error::NotFound(format!("{name} does not exist yet")))?;
        Ok(Polled { stack_name: asked.clone(), resource })
    }

    /// Records an authenticated call from `from` as life, if a roll wants to know of the system there.
    async fn note_life(&self, stack: &Stack, from: IpAddr) -> Result<(), Error> {
        let updating = matches!(stack.status, StackStatus::UpdateInProgress | StackStatus::UpdateFailed);
        let Some(node) = self.conductor.node_at(from).filter(|_| updating) else { return Ok(()) };
        // Most calls come from servers that nothing waits for, and must not queue for the writer's turn.
        if awaited(&mut self.store.read().await?, stack.id, node).await?.is_some() {
            let mut writer = self.store.write().await?;
            if let Some(server) = awaited(&mut writer, stack.id, node).await? {
                writer.put_signal(stack.id, &server, &Signal::life().unique_id, &Signal::life()).await?;
                writer.commit().await?;
            }
        }
        Ok(())
    }

    /// Takes a signal sent to the URL that ends in `handle`/`token`.
    pub async fn signal(&self, from: IpAddr, handle: &str, token: &str, body: &[u8]) -> Result<(), Error> {
        self.conductor.heard_system(from).await?;
        let result = self.store_signal(from, handle, token, body).await;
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
            let event = Event::now(Some(node), EventKind::Signal, message).with_severity(severity);
            let cause = (severity == Severity::Error).then_some(Cause::SignalledFailure);
            self.conductor.events().record(event.with_cause(cause));
        }
        result.map(drop)
    }

    async fn store_signal(
        &self,
        from: IpAddr,
        id: &str,
        token: &str,
        body: &[u8],
    ) -> Result<(String, Signal), Error> {
        let genuine = |handle: &Version| {
            let expected = handle.token().filter(|_| handle.kind.is_handle());
            expected.is_some_and(|expected| expected.as_bytes().ct_eq(token.as_bytes()).into())
        };
        let refused = || denied("AccessDenied", "this is not the URL of a wait condition handle");
        let found = self.store.read().await?.physical_resource::<Record>(id).await?;
        let (stack, Record { name, current, .. }) = found.ok_or_else(refused)?;
        let hot =
            current.as_deref().filter(|handle| genuine(handle)).ok_or_else(refused)?.kind == Kind::HotHandle;

        let mut writer = self.store.write().await?;
        let received = writer.count_signals(stack, id).await?;
        let signal = Signal::parse(body, hot, received).map_err(|why| Error::Refused(why.into()))?;
        if writer.put_signal(stack, id, &signal.unique_id, &signal).await? > MOST_SIGNALS.into() {
            return Err(Error::Refused(format!("{name} has {MOST_SIGNALS} signals already")));
        }
        let stack = writer.stack(stack).await?.ok_or_else(refused)?;
        writer.commit().await?;
        if signal.status == SignalStatus::Success {
            self.note_life(&stack, from).await?;
        }
        Ok((name, signal))
    }
}

/// The id of the server on `node`, if that runs a new system which has yet to show life.
async fn awaited(reader: &mut Reader, stack: Uuid, node: Uuid) -> Result<Option<String>, Error> {
    let node = reader.node(node).await?.filter(|node| node.stack == Some(stack) && runs_new_system(node));
    let Some(server) = node.and_then(|node| node.instance).map(|id| id.to_string()) else { return Ok(None) };
    let record = reader.physical_resource::<Record>(&server).await?;
    let on_trial = record.is_some_and(|(_, record)| record.trial.is_some());
    Ok((on_trial && reader.count_signals(stack, &server).await? == 0).then_some(server))
}
