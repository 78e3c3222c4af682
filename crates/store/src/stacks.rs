//! Stacks, with their resources, signals and events. The records inside are the stack crate's, kept sealed.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use undercroft_model::{Stack, StackEvent};
use uuid::Uuid;

use crate::query::Query;
use crate::row::{Columns, Row, damaged, maybe_text, text};
use crate::{Error, Reader, SiteKey, Writer};

macro_rules! stacks_where {
    ($condition:literal) => {
        Query::new(concat!(
            "SELECT id, name, project, description, status, reason, timeout_mins, tags, created_at, updated_at
             FROM stack WHERE ",
            $condition,
            " ORDER BY created_at, id"
        ))
    };
}

fn stack_from(row: &Row) -> Result<Stack, Error> {
    let timeout_mins = row.maybe_number("timeout_mins")?.map(u32::try_from).transpose();
    Ok(Stack {
        id: row.parsed("id")?,
        name: row.text("name")?,
        project: row.text("project")?,
        description: row.text("description")?,
        status: row.parsed("status")?,
        reason: row.text("reason")?,
        timeout_mins: timeout_mins.map_err(|_| damaged("timeout_mins"))?,
        tags: serde_json::from_str(row.str("tags")?)?,
        created_at: row.time("created_at")?,
        updated_at: row.maybe_time("updated_at")?,
    })
}

fn resource_place(stack: Uuid, physical_id: &str) -> String {
    format!("resource {stack} {physical_id}")
}

/// With its stack.
fn resource_from<T: DeserializeOwned>(key: &SiteKey, row: &Row) -> Result<(Uuid, T), Error> {
    let stack = row.parsed("stack_id")?;
    Ok((stack, key.open(&resource_place(stack, row.str("physical_id")?), row.str("sealed_record")?)?))
}

impl Reader {
    /// The stacks that are not deleted, oldest first.
    pub async fn stacks(&mut self) -> Result<Vec<Stack>, Error> {
        self.all(stacks_where!("sealed_definition IS NOT NULL")).await?.iter().map(stack_from).collect()
    }

    /// A deleted stack too.
    pub async fn stack(&mut self, id: Uuid) -> Result<Option<Stack>, Error> {
        self.first(stacks_where!("id = $1").bind(text(id))).await?.as_ref().map(stack_from).transpose()
    }

    /// The stack with this UUID, or the one that has this name now.
    pub async fn find_stack(&mut self, name: &str) -> Result<Option<Stack>, Error> {
        if let Ok(id) = Uuid::try_parse(name) {
            return self.stack(id).await;
        }
        let query = stacks_where!("name = $1 AND sealed_definition IS NOT NULL");
        self.first(query.bind(text(name))).await?.as_ref().map(stack_from).transpose()
    }

    /// Refuses a name that a stack has.
    pub async fn check_stack_name(&mut self, name: &str) -> Result<(), Error> {
        let taken = format!("a stack named {name} exists already; update it, or choose another name");
        self.find_stack(name).await?.map_or(Ok(()), |_| Err(Error::Conflict(taken)))
    }

    pub async fn definition<T: DeserializeOwned>(&mut self, stack: Uuid) -> Result<Option<T>, Error> {
        let query = Query::new("SELECT sealed_definition FROM stack WHERE id = $1").bind(text(stack));
        let Some(row) = self.first(query).await? else { return Ok(None) };
        let sealed = row.maybe_str("sealed_definition")?;
        sealed.map(|sealed| self.store.key.open(&format!("stack {stack}"), sealed)).transpose()
    }

    pub async fn resources<T: DeserializeOwned + Send>(&mut self, stack: Uuid) -> Result<Vec<T>, Error> {
        let query = Query::new("SELECT * FROM resource WHERE stack_id = $1").bind(text(stack));
        let key = self.store.key.clone();
        self.map(query.long(), |row| Ok(resource_from(&key, &row)?.1)).await
    }

    /// What `brief` makes of each resource that has a node. Only one is held whole at a time.
    pub async fn servers<T: DeserializeOwned, B: Send>(
        &mut self,
        stack: Uuid,
        brief: fn(T) -> B,
    ) -> Result<Vec<B>, Error> {
        let query = Query::new("SELECT * FROM resource WHERE stack_id = $1 AND node_id IS NOT NULL");
        let key = self.store.key.clone();
        self.map(query.bind(text(stack)).long(), |row| Ok(brief(resource_from(&key, &row)?.1))).await
    }

    pub async fn resource<T: DeserializeOwned>(
        &mut self,
        stack: Uuid,
        name: &str,
    ) -> Result<Option<T>, Error> {
        let query = Query::new("SELECT * FROM resource WHERE stack_id = $1 AND name = $2");
        let row = self.first(query.bind(text(stack)).bind(text(name))).await?;
        row.map(|row| Ok(resource_from(&self.store.key, &row)?.1)).transpose()
    }

    /// A text that no other record has, nor this one once it is stored again.
    pub async fn resource_stamp(&mut self, stack: Uuid, name: &str) -> Result<Option<String>, Error> {
        let query = Query::new("SELECT stamp FROM resource WHERE stack_id = $1 AND name = $2");
        self.first(query.bind(text(stack)).bind(text(name))).await?.map(|row| row.text("stamp")).transpose()
    }

    /// The resource with this physical id, and its stack.
    pub async fn physical_resource<T: DeserializeOwned>(
        &mut self,
        id: &str,
    ) -> Result<Option<(Uuid, T)>, Error> {
        let query = Query::new("SELECT * FROM resource WHERE physical_id = $1").bind(text(id));
        self.first(query).await?.map(|row| resource_from(&self.store.key, &row)).transpose()
    }

    /// Each signal with its handle.
    pub async fn signals<T: DeserializeOwned + Send>(
        &mut self,
        stack: Uuid,
    ) -> Result<Vec<(String, T)>, Error> {
        let query =
            Query::new("SELECT handle, sealed_body FROM signal WHERE stack_id = $1").bind(text(stack));
        let (key, place) = (self.store.key.clone(), format!("signal {stack}"));
        self.map(query.long(), |row| Ok((row.text("handle")?, key.open(&place, row.str("sealed_body")?)?)))
            .await
    }

    pub async fn count_signals(&mut self, stack: Uuid, handle: &str) -> Result<i64, Error> {
        let query = Query::new("SELECT COUNT(*) AS n FROM signal WHERE stack_id = $1 AND handle = $2");
        self.number(query.bind(text(stack)).bind(text(handle))).await
    }

    /// Oldest first. A marker that names no event is passed over.
    pub async fn stack_events(&mut self, stack: Uuid, after: Option<Uuid>) -> Result<Vec<StackEvent>, Error> {
        let query = Query::new(
            "SELECT * FROM stack_event
             WHERE stack_id = $1 AND position > COALESCE((SELECT position FROM stack_event WHERE id = $2), 0)
             ORDER BY position",
        );
        let event = |row: Row| {
            Ok(StackEvent {
                id: row.parsed("id")?,
                at: row.time("at")?,
                resource: row.text("resource")?,
                physical_id: row.text("physical_id")?,
                status: row.parsed("status")?,
                reason: row.text("reason")?,
            })
        };
        let query = query.bind(text(stack)).bind(text(after.unwrap_or_default())).long();
        self.map(query, event).await
    }

    pub async fn has_stack_event(&mut self, stack: Uuid, event: Uuid) -> Result<bool, Error> {
        let query = Query::new("SELECT id FROM stack_event WHERE stack_id = $1 AND id = $2");
        Ok(self.first(query.bind(text(stack)).bind(text(event))).await?.is_some())
    }
}

impl Writer {
    pub async fn add_stack(&mut self, stack: &Stack, definition: &impl Serialize) -> Result<(), Error> {
        let Stack { id, name, .. } = stack;
        self.check_stack_name(name).await?;
        let query = Query::new(
            "INSERT INTO stack (id, name, project, description, status, reason, timeout_mins, created_at,
                 sealed_definition, tags)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        )
        .bind(text(id))
        .bind(text(name))
        .bind(text(&stack.project))
        .bind(text(&stack.description))
        .bind(text(stack.status))
        .bind(text(&stack.reason))
        .bind(stack.timeout_mins.map(i64::from))
        .bind(stack.created_at.as_millisecond())
        .bind(self.store.key.seal(&format!("stack {id}"), definition)?)
        .bind(serde_json::to_string(&stack.tags)?);
        self.run(query).await.map(drop)
    }

    /// Saves what an update may change besides the status.
    pub async fn redefine_stack(&mut self, stack: &Stack, definition: &impl Serialize) -> Result<(), Error> {
        let query = Query::new(
            "UPDATE stack SET description = $2, timeout_mins = $3, tags = $4, sealed_definition = $5 WHERE id = $1",
        )
        .bind(text(stack.id))
        .bind(text(&stack.description))
        .bind(stack.timeout_mins.map(i64::from))
        .bind(serde_json::to_string(&stack.tags)?)
        .bind(self.store.key.seal(&format!("stack {}", stack.id), definition)?);
        self.run(query).await.map(drop)
    }

    /// Saves the status, its reason and its time.
    pub async fn save_stack(&mut self, stack: &Stack) -> Result<(), Error> {
        let query = Query::new("UPDATE stack SET status = $2, reason = $3, updated_at = $4 WHERE id = $1")
            .bind(text(stack.id))
            .bind(text(stack.status))
            .bind(text(&stack.reason))
            .bind(stack.updated_at.map(Timestamp::as_millisecond));
        self.run(query).await.map(drop)
    }

    /// Frees the stack's name and drops its secrets. Its status and events stay.
    pub async fn empty_stack(&mut self, stack: Uuid) -> Result<(), Error> {
        for statement in [
            "DELETE FROM signal WHERE stack_id = $1",
            "DELETE FROM resource WHERE stack_id = $1",
            "UPDATE stack SET sealed_definition = NULL WHERE id = $1",
        ] {
            self.run(Query::new(statement).bind(text(stack))).await?;
        }
        Ok(())
    }

    pub async fn put_resource(
        &mut self,
        stack: Uuid,
        name: &str,
        physical_id: &str,
        node: Option<Uuid>,
        record: &impl Serialize,
    ) -> Result<(), Error> {
        let query = Query::new(
            "INSERT INTO resource (stack_id, name, physical_id, sealed_record, node_id, stamp)
             VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (stack_id, name) DO UPDATE SET physical_id = $3, sealed_record = $4, node_id = $5, stamp = $6",
        );
        let physical_id = text(physical_id);
        let sealed = self.store.key.seal(&resource_place(stack, &physical_id), record)?;
        let query = query.bind(text(stack)).bind(text(name)).bind(physical_id).bind(sealed);
        self.run(query.bind(maybe_text(node)).bind(text(Uuid::new_v4()))).await.map(drop)
    }

    /// With the signals that it has received.
    pub async fn delete_resource(&mut self, stack: Uuid, physical_id: &str) -> Result<(), Error> {
        self.delete_signals(stack, physical_id).await?;
        let query = Query::new("DELETE FROM resource WHERE stack_id = $1 AND physical_id = $2");
        self.run(query.bind(text(stack)).bind(text(physical_id))).await.map(drop)
    }

    /// Makes way for a new plan's records. Signals stay.
    pub async fn clear_resources(&mut self, stack: Uuid) -> Result<(), Error> {
        self.run(Query::new("DELETE FROM resource WHERE stack_id = $1").bind(text(stack))).await.map(drop)
    }

    pub async fn delete_signals(&mut self, stack: Uuid, handle: &str) -> Result<(), Error> {
        let query = Query::new("DELETE FROM signal WHERE stack_id = $1 AND handle = $2");
        self.run(query.bind(text(stack)).bind(text(handle))).await.map(drop)
    }

    /// Stores a signal in place of any with the same id, and returns how many the handle has.
    pub async fn put_signal(
        &mut self,
        stack: Uuid,
        handle: &str,
        unique_id: &str,
        body: &impl Serialize,
    ) -> Result<i64, Error> {
        let query = Query::new(
            "INSERT INTO signal (stack_id, handle, unique_id, sealed_body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (stack_id, handle, unique_id) DO UPDATE SET sealed_body = $4",
        );
        let sealed = self.store.key.seal(&format!("signal {stack}"), body)?;
        self.run(query.bind(text(stack)).bind(text(handle)).bind(text(unique_id)).bind(sealed)).await?;
        self.topics.insert(stack);
        self.count_signals(stack, handle).await
    }

    pub async fn add_stack_events(&mut self, stack: Uuid, events: &[StackEvent]) -> Result<(), Error> {
        if events.is_empty() {
            return Ok(());
        }
        let first = self.positions("stack_event", events.len()).await?;
        for (position, event) in (first..).zip(events) {
            let query = Query::new(
                "INSERT INTO stack_event (position, id, stack_id, at, resource, physical_id, status, reason)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            )
            .bind(position)
            .bind(text(event.id))
            .bind(text(stack))
            .bind(event.at.as_millisecond())
            .bind(text(&event.resource))
            .bind(text(&event.physical_id))
            .bind(text(event.status))
            .bind(text(&event.reason));
            self.run(query).await?;
        }
        Ok(())
    }
}
