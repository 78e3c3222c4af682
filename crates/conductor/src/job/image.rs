//! A deploy that waits for its image. The node is in `wait call-back` meanwhile, so that it can be aborted.

use jiff::Timestamp;
use undercroft_model::{Image, Node, Trigger};

use super::{Failure, Goal, Job, apply};
use crate::{ImageSource, RemoteImage, Settings};

impl Job {
    /// The image that has yet to be downloaded.
    pub(crate) fn awaited_image(&self) -> Option<&RemoteImage> {
        let Goal::Deploy { deployment, .. } = &self.goal else { return None };
        if let ImageSource::Remote(remote) = &deployment.image { Some(remote) } else { None }
    }

    pub(crate) fn await_image(&self, node: &mut Node) {
        if self.awaited_image().is_some() {
            apply(node, Trigger::Wait);
        }
    }

    /// Goes on with the image if it suits the node, which has not been touched so far.
    pub(crate) fn take_image(
        &mut self,
        node: &mut Node,
        image: Result<Image, String>,
        now: Timestamp,
        settings: &Settings,
    ) {
        let Goal::Deploy { deployment, rebuild } = &mut self.goal else { return };
        let checked = image.and_then(|image| {
            deployment.image = ImageSource::Imported(image.digest);
            deployment.check(node, Some(&image), *rebuild)
        });
        apply(node, Trigger::Resume);
        match checked {
            Ok(()) => self.succeed(node, now, settings),
            Err(reason) => self.fail(node, Failure::new(None, reason)),
        }
    }
}
