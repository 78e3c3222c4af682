//! `undercroft node power`.

use anyhow::Result;
use clap::ValueEnum;
use undercroft_client::wire::{Node, PowerTarget};

use super::bulk::{Batch, Board};
use super::diagnostics::misuse;
use super::lifecycle::Action;
use super::node;
use super::output::{Output, remark};
use super::selection::Name;

pub(super) const USAGE: &str =
    "undercroft node power [OPTIONS] [NODE]... <on|off|soft-off|reboot|soft-reboot|status>";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(super) enum Power {
    On,
    Off,
    SoftOff,
    Reboot,
    SoftReboot,
    Status,
}

impl Power {
    /// Takes the last word, or else the first, which is where Ironic's client has it. As an argument of its
    /// own after a list, clap would mistake for it any name that an option follows.
    pub(super) fn take_from(words: &mut Vec<Name>) -> Result<Self> {
        let read = |at: usize| Some((at, Self::from_str(words.get(at)?.exact()?, true).ok()?));
        let (at, power) = read(words.len().saturating_sub(1))
            .or_else(|| read(0))
            .ok_or_else(|| misuse("end with one of on, off, soft-off, reboot, soft-reboot and status"))?;
        words.remove(at);
        Ok(power)
    }

    fn target(self) -> Option<PowerTarget> {
        match self {
            Self::On => Some(PowerTarget::On),
            Self::Off => Some(PowerTarget::Off),
            Self::SoftOff => Some(PowerTarget::SoftOff),
            Self::Reboot => Some(PowerTarget::Reboot),
            Self::SoftReboot => Some(PowerTarget::SoftReboot),
            Self::Status => None,
        }
    }

    fn consequence(self) -> Option<&'static str> {
        match self {
            Self::On | Self::Status => None,
            Self::Off => Some("This cuts the power of"),
            Self::Reboot => Some("This cuts the power of, and restarts"),
            Self::SoftOff => Some("This shuts down"),
            Self::SoftReboot => Some("This shuts down and restarts"),
        }
    }
}

pub(super) async fn run(mut action: Action, out: Output) -> Result<()> {
    let power = Power::take_from(&mut action.selection.nodes)?;
    let (client, nodes) = action.selection.targets().await?;
    let batch = Batch::new(nodes, |_| Ok(()));
    if let Some(consequence) = power.consequence() {
        action.confirm_choice(consequence, &batch)?;
    }
    if power == Power::Status {
        remark("as last recorded; `undercroft bmc power` asks the BMC itself");
    }
    let single = action.selection.is_single();
    let switch = async |node: &Node, board: &Board| {
        let Some(target) = power.target() else { return Ok(node.clone()) };
        client.power(&node.uuid.to_string(), target).await?;
        let node = board.settle(node).await?;
        if !single {
            board.log(&format!("{}: {}", node.label(), node::power(&node)));
        }
        Ok(node)
    };
    let outcome = batch.run(&client, "switching", switch).await;
    match outcome.nodes.first().filter(|_| single) {
        Some(node) => outcome.check().and_then(|()| out.show(node, || node::power(node).to_owned())),
        None => outcome.show(out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_action_is_the_last_word_or_else_the_first() {
        let read = |line: &str| {
            let mut words = Vec::from_iter(line.split_whitespace().map(|word| word.parse().unwrap()));
            let power = Power::take_from(&mut words).ok()?;
            Some((power, Vec::from_iter(words.iter().filter_map(Name::exact)).join(" ")))
        };
        assert_eq!(read("a b soft-off"), Some((Power::SoftOff, "a b".into())));
        assert_eq!(read("reboot a"), Some((Power::Reboot, "a".into())));
        assert_eq!(read("off on"), Some((Power::On, "off".into())));
        assert_eq!(["", "a", "a off b", "o*"].map(read), [None, None, None, None]);
    }
}
