//! What an earlier user leaves on a disk: the signatures by which tools find it again.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use undercroft_image::boot::{DataPartition, LINUX_DATA, lay_out};

const MIB: u64 = 1 << 20;
const LEAST_BYTES: u64 = 32 * MIB;
/// Where BlueStore keeps its label and the copies of it.
const CEPH_LABELS: [u64; 5] = [0, 1 << 30, 10 << 30, 100 << 30, 1000 << 30];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum OldData {
    /// A GPT with one partition over half of the disk, which is an md mirror's member and holds LVM.
    Lvm,
    Ceph,
    Vmfs,
}

impl OldData {
    pub(crate) fn write(self, disk: &Path) -> Result<()> {
        let mut file = File::options().read(true).write(true).open(disk)?;
        let bytes = file.metadata()?.len();
        ensure!(bytes >= LEAST_BYTES, "old-data needs disks of at least 32M");
        match self {
            Self::Lvm => {
                let partition =
                    DataPartition { label: "old", kind: LINUX_DATA, bytes: bytes / 2 / MIB * MIB };
                let start = lay_out(&mut file, None, &partition, bytes)?;
                file.write_all_at(&lvm_label(), start + 512)?;
                // The magic number and the version, 0.90, of a superblock that lies at its device's end.
                let md = [0xa92b_4efc_u32, 0, 90].map(u32::to_le_bytes).concat();
                file.write_all_at(&md, start + partition.bytes - (64 << 10))?;
            }
            Self::Ceph => {
                for offset in CEPH_LABELS.into_iter().filter(|offset| *offset < bytes) {
                    file.write_all_at(b"bluestore block device\n", offset)?;
                }
            }
            Self::Vmfs => file.write_all_at(&0xc001_d00d_u32.to_le_bytes(), MIB)?,
        }
        Ok(())
    }
}

/// A physical volume's second sector.
fn lvm_label() -> Vec<u8> {
    let mut rest = [&32_u32.to_le_bytes()[..], b"LVM2 001", &[b'0'; 32]].concat();
    rest.resize(512 - 20, 0);
    // CRC-32, from LVM's own first value and not inverted.
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    let crc = rest.iter().fold(0xf597_a6cf, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift));
    [&b"LABELONE"[..], &1_u64.to_le_bytes(), &crc.to_le_bytes(), &rest].concat()
}
