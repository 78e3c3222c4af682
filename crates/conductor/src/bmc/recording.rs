//! Records the console during a deploy. Nothing here can fail the deploy.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use undercroft_model::{EventKind, Node, Severity};
use undercroft_store::Term;
use uuid::Uuid;

use super::ConsoleOutput;
use crate::{Conductor, Error};

/// The end is kept, since it shows where a boot stopped.
const MOST_BYTES: usize = 256 << 10;
const SAVE_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Tape {
    bytes: VecDeque<u8>,
    unsaved: bool,
}

impl Tape {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.bytes.drain(..self.bytes.len().saturating_sub(MOST_BYTES));
        self.unsaved = true;
    }

    fn text(&mut self) -> Option<String> {
        (!self.bytes.is_empty()).then(|| String::from_utf8_lossy(self.bytes.make_contiguous()).into_owned())
    }
}

/// The recordings under way.
#[derive(Default)]
pub(crate) struct Tapes(Mutex<HashMap<Uuid, Arc<Mutex<Tape>>>>);

/// Dropping it ends the recording, which is then saved.
pub(crate) struct Recording(mpsc::Sender<Node>);

impl Recording {
    pub(crate) fn start(conductor: &Arc<Conductor>, node: Uuid, term: Term) -> Self {
        let (sender, boots) = mpsc::channel(1);
        let (conductor, tape) = (conductor.clone(), Arc::<Mutex<Tape>>::default());
        tokio::spawn(async move {
            if let Err(error) = conductor.record(node, &tape, &term, boots).await {
                tracing::error!(%node, %error, "the console's recording was lost");
            }
            let mut tapes = conductor.tapes.0.lock();
            if tapes.get(&node).is_some_and(|listed| Arc::ptr_eq(listed, &tape)) {
                tapes.remove(&node);
            }
        });
        Self(sender)
    }

    /// Attaches, unless it is attached. Some BMCs have a console only while the power is on.
    pub(crate) fn powered_on(&self, node: &Node) {
        let _ = self.0.try_send(node.clone());
    }
}

impl Conductor {
    /// What the console showed during the node's last deploy, or has shown so far.
    pub async fn console_log(&self, node: Uuid) -> Result<Option<String>, Error> {
        let live = self.tapes.0.lock().get(&node).map(|tape| tape.lock().text());
        match live {
            Some(text) => Ok(text),
            None => Ok(self.store.read().await?.console(node).await?),
        }
    }

    async fn record(
        &self,
        id: Uuid,
        tape: &Arc<Mutex<Tape>>,
        term: &Term,
        mut boots: mpsc::Receiver<Node>,
    ) -> Result<(), Error> {
        // There is some if the server was restarted during this deploy.
        let earlier = self.store.read().await?.console(id).await?;
        tape.lock().bytes.extend(earlier.unwrap_or_default().bytes());
        self.tapes.0.lock().insert(id, tape.clone());
        let (mut output, mut saving) = (None::<ConsoleOutput>, tokio::time::interval(SAVE_EVERY));
        loop {
            tokio::select! {
                biased;
                // The next owner goes on from what was saved, and must not be overwritten.
                () = term.ended() => return Ok(()),
                _ = saving.tick() => self.save_tape(id, tape).await?,
                Some(read) = async { Some(output.as_mut()?.read().await) } => match read {
                    Some(bytes) => tape.lock().add(&bytes),
                    None => output = None,
                },
                boot = boots.recv() => match boot {
                    Some(node) if output.is_none() => output = self.listen(&node).await,
                    Some(_) => {}
                    None => return self.save_tape(id, tape).await,
                },
            }
        }
    }

    async fn listen(&self, node: &Node) -> Option<ConsoleOutput> {
        let unrecorded = |error| {
            self.note(node.id, EventKind::Console, Severity::Info, format!("it is not recorded: {error}"));
        };
        self.attach(node, false).await.map(|(output, _)| output).map_err(unrecorded).ok()
    }

    async fn save_tape(&self, node: Uuid, tape: &Mutex<Tape>) -> Result<(), Error> {
        let unsaved = std::mem::take(&mut tape.lock().unsaved);
        let Some(text) = unsaved.then(|| tape.lock().text()).flatten() else { return Ok(()) };
        let mut writer = self.store.write().await?;
        writer.put_console(node, &text).await?;
        Ok(writer.commit().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_long_recording_is_kept() {
        let mut tape = Tape::default();
        tape.add(&vec![b'.'; MOST_BYTES]);
        tape.add(b"panic");
        let text = tape.text().unwrap();
        assert!(text.len() == MOST_BYTES && text.ends_with(".panic"));
    }
}
