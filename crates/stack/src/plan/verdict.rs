//! What a difference between a resource and its template does to the resource.

use std::collections::BTreeSet;

use undercroft_model::{Action, Node, ProvisionState};

use super::Planner;
use crate::fabric::Link;
use crate::kinds::Kind;
use crate::record::{METADATA, Record, Step, Version};
use crate::types::{DISKS, Policy, Server, Spec};

struct Verdict {
    action: Action,
    causes: Vec<String>,
    tentative: bool,
}

fn verdict(action: Action, cause: &str) -> Verdict {
    Verdict { action, causes: vec![cause.to_owned()], tentative: false }
}

/// Decides on `new`, which keeps the identity and the grants of the version that it continues.
pub(super) fn judge(planner: &Planner, before: &Record, mut new: Version) -> Step {
    let same_kind = |version: &&Version| version.kind == new.kind;
    let is_current =
        |version: &&Version| before.current.as_deref().is_some_and(|current| current.id == version.id);
    let draft = before.draft().filter(same_kind);
    let continued = draft.filter(is_current).or(before.current.as_deref());
    let Verdict { action, causes, tentative } = match (&before.current, continued) {
        (Some(current), Some(continued)) if current.kind == new.kind => {
            match (current.server(), new.server()) {
                (Some(old), Some(server)) => {
                    let node = current.node().and_then(|node| planner.inventory?.node(node));
                    let change = ServerChange {
                        before,
                        current,
                        old,
                        new: &new,
                        server,
                        links: continued.links(),
                        node,
                    };
                    change.judge(planner.replace == Some(&before.name))
                }
                _ => judge_other(before, current, &new),
            }
        }
        (Some(_), _) => verdict(Action::Replace, "type"),
        (None, _) => Verdict { action: Action::Create, causes: Vec::new(), tentative: false },
    };
    let basis = match action {
        Action::Create | Action::Replace => draft.filter(|draft| !is_current(draft)),
        _ => continued,
    };
    if let Some(basis) = basis {
        (new.id, new.label, new.grant) = (basis.id.clone(), basis.label.clone(), basis.grant.clone());
    }
    if new.kind.is_condition() && waits_again(before, &new) {
        new.grant.data = None;
    }
    let uncertain = !causes.is_empty() && causes.iter().all(|cause| new.unknown.contains(cause));
    Step { action, causes, uncertain, tentative, version: new }
}

/// Adds what changes in place and is known last: the Metadata, the addresses, and a container's members.
pub(super) fn judge_the_rest(step: &mut Step, before: &Record, busy_inside: bool) {
    let Some(current) = before.current.as_deref() else { return };
    let new = &step.version;
    if matches!(step.action, Action::Keep | Action::Change | Action::Resume) {
        let metadata = new.metadata != current.metadata || new.unknown.contains(METADATA);
        let addresses = new.grant.leases != current.grant.leases && !new.kind.is_server();
        let causes = [(metadata, METADATA), (addresses, "addresses"), (busy_inside, "members")];
        step.causes
            .extend(causes.into_iter().filter(|(differs, _)| *differs).map(|(_, cause)| cause.to_owned()));
    }
    if step.action == Action::Keep && (new != current || busy_inside || before.status.is_in_progress()) {
        step.action = Action::Change;
    }
}

fn changed_properties(current: &Version, new: &Version) -> Vec<String> {
    let keys = current.properties.keys().chain(new.properties.keys());
    let differing = keys.filter(|key| current.properties.get(*key) != new.properties.get(*key));
    BTreeSet::from_iter(differing.chain(&new.unknown)).into_iter().cloned().collect()
}

fn judge_other(before: &Record, current: &Version, new: &Version) -> Verdict {
    let causes = changed_properties(current, new);
    let action = match new.kind {
        Kind::UpdateHandle => return verdict(Action::Replace, "every update renews it"),
        Kind::RandomString | Kind::AccessKey if !causes.is_empty() => Action::Replace,
        _ if !causes.is_empty() => Action::Change,
        _ if before.status.is_failed() => Action::Resume,
        _ => Action::Keep,
    };
    Verdict { action, causes, tentative: false }
}

fn waits_again(before: &Record, new: &Version) -> bool {
    let awaited = |version: &Version| match &version.spec {
        Some(Spec::WaitCondition { handle, count, .. }) => Some((handle.clone(), *count)),
        _ => None,
    };
    before.current.as_deref().and_then(awaited) != awaited(new)
}

struct ServerChange<'a> {
    before: &'a Record,
    current: &'a Version,
    old: &'a Server,
    new: &'a Version,
    server: &'a Server,
    /// What it would have if it stayed on its node.
    links: &'a [Link],
    node: Option<&'a Node>,
}

impl ServerChange<'_> {
    fn judge(&self, evicted: bool) -> Verdict {
        let maintenance = self.node.is_none_or(|node| node.maintenance);
        if evicted {
            return verdict(Action::Replace, "stack replace");
        }
        if maintenance && !self.current.grant.ran {
            return verdict(Action::Replace, "its node is in maintenance");
        }
        let mut effects = self.effects();
        if self.before.trial.is_some() && !self.is_written() {
            effects.push((Policy::RebuildPreserving, "its last deploy failed"));
        }
        let gravest = effects.iter().map(|(policy, _)| *policy).max();
        let action = match gravest {
            // A system that never came up has nothing to keep running, and need not take a spare.
            Some(Policy::Replace) if self.before.trial.is_some() && !maintenance && self.fits() => {
                Action::Rebuild
            }
            Some(Policy::Replace) => Action::Replace,
            Some(Policy::Rebuild | Policy::RebuildPreserving) => Action::Rebuild,
            _ if self.before.status.is_failed() => Action::Resume,
            Some(Policy::InPlace) => Action::Change,
            None => Action::Keep,
        };
        // Only what erases is a cause of erasing.
        effects.retain(|(policy, _)| *policy != Policy::InPlace || gravest == Some(Policy::InPlace));
        let mut causes: Vec<String> =
            effects.iter().map(|(_, key)| self.new.kind.spelling(key).to_owned()).collect();
        causes.dedup();
        let mut gravest = effects.iter().filter(|(policy, _)| Some(*policy) == gravest);
        let tentative = gravest.all(|(_, key)| self.new.unknown.contains(self.new.kind.spelling(key)));
        Verdict { action, causes, tentative }
    }

    /// Compares what the properties mean, so that spelling out a default erases nothing.
    fn effects(&self) -> Vec<(Policy, &'static str)> {
        let Self { old, server: new, .. } = self;
        let unknown = |key| self.new.unknown.contains(self.new.kind.spelling(key));
        let places = |links| Vec::from_iter(<[Link]>::iter(links).map(Link::place));
        let key_name = |server: &Server| server.key.as_ref().map(|key| key.name.clone());
        let if_it_fits = || if self.fits() { Policy::InPlace } else { Policy::Replace };
        let ephemeral = old.flavor.ephemeral_gb != new.flavor.ephemeral_gb;
        let renamed = self.current.properties.get("name") != self.new.properties.get("name");

        let mut effects = Vec::new();
        let mut note = |differs: bool, policy: &dyn Fn() -> Policy, key| {
            effects.extend(differs.then(|| (policy(), key)))
        };
        note(
            (&old.image.name, old.image.digest) != (&new.image.name, new.image.digest),
            &|| new.on_image,
            "image",
        );
        note(old.flavor != new.flavor, &|| new.on_flavor.max(if_it_fits()), "flavor");
        note(old.volumes != new.volumes, &|| Policy::Replace, if ephemeral { "flavor" } else { DISKS });
        note(old.user_data != new.user_data || unknown("user_data"), &|| new.on_user_data, "user_data");
        note(old.format != new.format, &|| Policy::Replace, "user_data_format");
        note(key_name(old) != key_name(new), &|| Policy::Replace, "key_name");
        note(old.hints != new.hints, &if_it_fits, "scheduler_hints");
        // Addresses reach a system only through its config drive.
        let moved = places(self.current.links()) != places(self.links);
        note(
            self.current.links() != self.links,
            &|| if moved { Policy::Rebuild } else { Policy::InPlace },
            "networks",
        );
        note(old.meta != new.meta || unknown("metadata"), &|| Policy::InPlace, "metadata");
        note(renamed || unknown("name"), &|| Policy::InPlace, "name");
        effects
    }

    fn fits(&self) -> bool {
        self.node.is_some_and(|node| self.server.demand(self.links).misfit(node).is_none())
    }

    /// Whether the deploy that was last asked for has ended well, or still may.
    fn is_written(&self) -> bool {
        use ProvisionState::{DeployWait, Deploying};
        self.node
            .is_some_and(|node| node.state.holds_system() || matches!(node.state, Deploying | DeployWait))
    }
}
