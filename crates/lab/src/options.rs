//! What the user chooses about a lab.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Options {
    /// How many machines, named node0, node1 and so on
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=20_000))]
    pub nodes: u16,
    /// What the machines are
    #[arg(long, value_enum, default_value_t)]
    pub(crate) machines: Machines,
    /// Keep consoles, disks and the server's files here afterwards [default: a temporary directory]
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,
    /// The protocol of the machines' BMCs
    #[arg(long, value_enum, default_value_t)]
    pub(crate) bmc: Bmcs,
    /// The machines' firmware
    #[arg(long, value_enum, default_value_t)]
    pub(crate) firmware: Firmware,
    /// How QEMU runs its guests
    #[arg(long, value_enum, default_value_t)]
    pub(crate) accel: Accel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Machines {
    /// Virtual machines with real firmware and kernels
    #[default]
    Qemu,
    /// Tasks that speak the same protocols, for speed and for large racks
    Sim,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Bmcs {
    #[default]
    Mixed,
    Ipmi,
    Redfish,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Firmware {
    #[default]
    Mixed,
    Bios,
    Uefi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Accel {
    /// KVM where the processor offers it and /dev/kvm opens, else emulation
    #[default]
    Auto,
    Kvm,
    /// Emulation
    Tcg,
}
