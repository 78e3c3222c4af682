//! Chooses the root disk, writes it and makes it boot.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use undercroft_disk::{Esp, Manifest, Reuse, read_mark, room};
use undercroft_model::agent::{Deploy, Part, Status};
use undercroft_model::{Disk, Hint, Hints, Layout, NoRootDisk, RootDemand, choose_root_disk, is_spared};
use uuid::Uuid;

use super::{Failure, HeadStart, Job, names, open};
use crate::efi;

struct Target {
    disk: Disk,
    /// What the server is to remember of it.
    record: Disk,
    reason: String,
    mark: Option<Uuid>,
    /// The disk that the last deploy wrote, under its name in this boot.
    previous: Option<Disk>,
}

pub(super) struct Written {
    pub message: String,
    pub disk: Disk,
    pub image_bytes: u64,
}

impl Job<'_> {
    pub(super) async fn deploy(
        &mut self,
        deploy: &Deploy,
        found: Option<HeadStart>,
    ) -> Result<Written, Failure> {
        let manifest = Manifest::fetch(self.server, deploy.image).await?;
        let Target { disk, record, reason, mark, previous } = self.choose(deploy, &manifest).await?;
        self.step(format!("chose {disk}: {reason}")).await?;
        let device = open(&disk)?;
        let named =
            Hint::parse_all(&deploy.root_device).is_ok_and(|hints| hints.iter().any(Hint::names_a_disk));
        if !named && let Some(kind) = device.shared_filesystem().await? {
            return Err(Failure::SharedRoot(disk.name, kind));
        }
        let reuse = if found.is_some_and(|found| found.disk == disk && found.image == deploy.image) {
            Reuse::Root
        } else if previous.as_ref() == Some(&disk) || deploy.part == Part::Rest {
            Reuse::Matching
        } else {
            Reuse::Nothing
        };
        let image_bytes = manifest.bytes();
        let prepared = device.prepare(manifest, deploy, self.server).await?.marked(mark);
        let (total, ephemeral) = (prepared.bytes(), prepared.ephemeral().to_vec());
        let uefi = match &self.machine.efi_variables {
            Some(variables) => Some((variables, prepared.esp().cloned().ok_or(Failure::NoEsp)?)),
            None => None,
        };
        if let Some((old, layout)) = previous.filter(|old| *old != disk).zip(deploy.previous.as_ref()) {
            self.retire(&old, layout, &deploy.spare).await?;
        }

        let layout = |cleared| Status::Layout {
            layout: Layout { disk: record.clone(), ephemeral: ephemeral.clone(), cleared, mark },
        };
        self.report(layout(!deploy.preserved.is_empty())).await?;
        let cleared = prepared.clear().await?;
        self.report(layout(true)).await?;

        let (done, mib) = (AtomicU64::new(0), total.div_ceil(1 << 20));
        let (count, progress) =
            (|| done.load(Ordering::Relaxed), |bytes| done.store(bytes, Ordering::Relaxed));
        if deploy.part == Part::Early {
            self.with_progress(count, total, cleared.write_early(self.server, reuse, progress)).await??;
            let message = format!("put {mib} MiB on {} ahead of its deploy", disk.name);
            return Ok(Written { message, disk, image_bytes });
        }
        let kept = self.with_progress(count, total, cleared.write(self.server, reuse, progress)).await??;
        if let Some((variables, esp)) = uefi {
            self.step(add_boot_entry(variables, &esp, &disk).await?).await?;
        }
        let spared = if deploy.preserved.is_empty() { "" } else { ", sparing the ephemeral data" };
        let kept = if kept == 0 {
            String::new()
        } else {
            format!("; {} MiB were there already", kept.div_ceil(1 << 20))
        };
        let message = format!("wrote {mib} MiB and the config drive to {}{spared}{kept}", disk.name);
        Ok(Written { message, disk, image_bytes })
    }

    /// Keeps the last deploy from booting, unless its disk may since have been given other data.
    async fn retire(&self, old: &Disk, layout: &Layout, spare: &[Hints]) -> Result<(), Failure> {
        let leave = |why: &str| format!("not wiping {old}, so the last deploy may still boot: {why}");
        if is_spared(old, &self.disks, spare) {
            return Ok(self.step(leave("skip_block_devices names it")).await?);
        }
        let device = open(old)?;
        if let Some(kind) = device.shared_filesystem().await? {
            return Ok(self.step(leave(&format!("it holds {kind}"))).await?);
        }
        self.step(format!("wiping the metadata of {old}, so that the last deploy no longer boots")).await?;
        Ok(device.wipe_metadata(&layout.ephemeral).await?)
    }

    async fn choose(&mut self, deploy: &Deploy, manifest: &Manifest) -> Result<Target, Failure> {
        let demand = RootDemand {
            hints: &deploy.root_device,
            spare: &deploy.spare,
            previous: None,
            bytes: room(manifest.bytes(), &deploy.volumes).max(deploy.least_bytes),
            sector_size: manifest.table(self.server).await?.sector_size(),
        };
        // The previous disk is waited for even if it is not wanted, since it must not stay bootable.
        let with_previous = self.decide(|disks| match (target(disks, deploy, demand)?, &deploy.previous) {
            (Target { previous: None, .. }, Some(layout)) => {
                Err(NoRootDisk::gone(&layout.disk, disks).into())
            }
            (target, _) => Ok(target),
        });
        match with_previous.await {
            Err(Failure::Choice(NoRootDisk::Gone { previous, .. })) => {
                let target = target(&self.disks, deploy, demand)?;
                self.step(format!(
                    "the last deploy's disk is not there, and may boot if it returns: {previous}"
                ))
                .await?;
                Ok(target)
            }
            result => result,
        }
    }
}

fn target(disks: &[Disk], deploy: &Deploy, demand: RootDemand) -> Result<Target, Failure> {
    let (layout, preserves) = (deploy.previous.as_ref(), !deploy.preserved.is_empty());
    let previous = layout.map(|layout| find_previous(disks, layout)).transpose()?.flatten();
    let recorded = layout.map(|layout| &layout.disk).filter(|_| deploy.keep_disk || preserves);
    let stays = RootDemand { previous: recorded, ..demand }.stays();
    if let (Some(layout), None) = (layout, previous)
        && (preserves || stays)
    {
        return Err(NoRootDisk::gone(&layout.disk, disks).into());
    }
    let no_hints = Hints::new();
    let wanted = if stays { RootDemand { hints: &no_hints, previous, ..demand } } else { demand };
    let (disk, reason) = choose_root_disk(disks, &wanted)?;
    // The record keeps the name that the hints matched, so that they mean this disk the next time too.
    let record = recorded.filter(|_| stays && !demand.hints.is_empty()).unwrap_or(disk).clone();
    let again = previous == Some(disk);
    if preserves && !again {
        return Err(Failure::AnotherDisk(disk.to_string()));
    }
    let doubtful = !disk.is_labelled() || disks.iter().filter(|other| other.resembles(disk)).count() > 1;
    let mark =
        layout.and_then(|layout| layout.mark).filter(|_| again).or_else(|| doubtful.then(Uuid::new_v4));
    Ok(Target { disk: disk.clone(), record, reason, mark, previous: previous.cloned() })
}

/// Never by its name, which another disk may have taken.
fn find_previous<'a>(disks: &'a [Disk], layout: &Layout) -> Result<Option<&'a Disk>, Failure> {
    let confirms =
        |disk: &&Disk| layout.mark.is_none() || read_mark(Path::new(&disk.name), disk.bytes) == layout.mark;
    let found: Vec<_> = disks.iter().filter(|disk| disk.resembles(&layout.disk)).filter(confirms).collect();
    if found.len() > 1 { Err(Failure::Twins(names(found))) } else { Ok(found.first().copied()) }
}

/// Says what was done. Firmware can do without an entry if there is a fallback loader, and may read a file
/// system that we cannot.
async fn add_boot_entry(variables: &Path, esp: &Esp, disk: &Disk) -> Result<String, Failure> {
    let without =
        |cause: String| Ok(format!("made no UEFI boot entry, so the firmware must find the loader: {cause}"));
    let loader = match esp.loader(Path::new(&disk.name)).await {
        Ok(loader) => loader.ok_or(Failure::NoLoader)?,
        Err(error) => return without(error.to_string()),
    };
    match efi::set_boot_entry(variables, &esp.device_path(), &loader.path) {
        Ok(name) => Ok(format!("made the UEFI boot entry {name} for {}", loader.path)),
        Err(error) if loader.has_fallback => without(error.to_string()),
        Err(error) => Err(error.into()),
    }
}
