//! A BMC obeys whoever has its password, so a client that has lost its right to act must stop itself.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

/// Everything that goes to a BMC passes it. The default one is always open.
#[derive(Clone, Default)]
pub struct Fence(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not sent, since this server has lost its lease")]
pub struct Fenced;

impl Fence {
    pub fn new(is_open: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(is_open)))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.as_ref().is_none_or(|is_open| is_open())
    }

    /// Looks again each time that `send` has waited, so no request follows a slow connection or handshake.
    pub async fn pass<T>(&self, send: impl Future<Output = T>) -> Result<T, Fenced> {
        let mut send = pin!(send);
        poll_fn(|context| match self.is_open() {
            true => send.as_mut().poll(context).map(Ok),
            false => Poll::Ready(Err(Fenced)),
        })
        .await
    }
}
