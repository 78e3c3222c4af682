//! Which resources an access key's user may read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use undercroft_store::Reader;
use uuid::Uuid;

use crate::Error;
use crate::record::Record;
use crate::types::Spec;

/// A smaller policy is read quickly enough, and keeping them all would have no bound.
const KEPT_FROM: usize = 64;
const MOST_KEPT: usize = 64;

type Allowed = Arc<BTreeSet<String>>;

/// A scaled stack's servers all poll under one policy that names them all, so reading it each time is quadratic.
/// These are the large ones, by the stamp of their record.
#[derive(Default)]
pub(crate) struct Policies(Mutex<HashMap<String, Allowed>>);

impl Policies {
    /// As in Heat, every one of the user's policies must allow the resource.
    pub(crate) async fn allow(
        &self,
        reader: &mut Reader,
        stack: Uuid,
        user: &str,
        resource: &str,
    ) -> Result<bool, Error> {
        let user = reader.physical_resource::<Record>(user).await?;
        let user = user.and_then(|(_, mut user)| user.take_current()?.spec);
        let Some(Spec::User { policies }) = user else { return Ok(false) };
        for policy in policies {
            if !self.allowed(reader, stack, &policy).await?.is_some_and(|allowed| allowed.contains(resource))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn allowed(
        &self,
        reader: &mut Reader,
        stack: Uuid,
        policy: &str,
    ) -> Result<Option<Allowed>, Error> {
        // Read first, so that what is kept under it is never older. A newer record has a stamp of its own.
        let Some(stamp) = reader.resource_stamp(stack, policy).await? else { return Ok(None) };
        if let Some(allowed) = self.0.lock().get(&stamp) {
            return Ok(Some(allowed.clone()));
        }
        let spec = reader
            .resource::<Record>(stack, policy)
            .await?
            .and_then(|mut record| record.take_current()?.spec);
        let Some(Spec::AccessPolicy { allowed }) = spec else { return Ok(None) };
        let (allowed, mut kept) = (Arc::new(allowed), self.0.lock());
        if allowed.len() >= KEPT_FROM {
            if kept.len() == MOST_KEPT {
                kept.clear();
            }
            kept.insert(stamp, allowed.clone());
        }
        Ok(Some(allowed))
    }
}
