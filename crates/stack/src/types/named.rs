//! Finds the images, the flavor and the key that a server names.

use undercroft_model::{Flavor, Image, Key, Volume};
use undercroft_store::Entry;

use super::{Context, Server, Spec};
use crate::error::suggest;
use crate::given::{Given, Read, Unready};
use crate::kinds::Kind;
use crate::record::Version;

const GIB: u64 = 1 << 30;
pub(crate) const DISKS: &str = "block_device_mapping_v2";
const DISK_KEYS: &str = "boot_index delete_on_termination device_name device_type disk_bus ephemeral_format \
                         ephemeral_size image image_id volume_size";

pub(super) struct Disks {
    pub(super) image: Image,
    pub(super) extra_images: Vec<Image>,
    pub(super) volumes: Vec<Volume>,
}

/// Finds what a server names. A name that it has used before keeps its meaning, whatever the site has now.
pub(super) struct Catalog<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) inventory: &'a crate::plan::Inventory,
}

impl Catalog<'_> {
    fn earlier(&self) -> impl Iterator<Item = &Server> {
        self.context
            .before
            .draft()
            .into_iter()
            .chain(self.context.before.current.as_deref())
            .filter_map(Version::server)
    }

    fn image(&self, given: &Given, key: &str) -> Read<Image> {
        let name = given.required(key)?;
        let pinned = |server: &Server| {
            server.extra_images.iter().chain([&server.image]).find(|image| image.name == name).cloned()
        };
        let before = self.context.before;
        let planned = before.draft().and_then(Version::server).and_then(pinned);
        let current = before.current.as_deref().and_then(Version::server).and_then(pinned);
        let latest = find(given, key, &name, &self.inventory.images, "image import");
        match (planned, current) {
            (Some(image), _) => Ok(image),
            // A deploy that failed takes an image that has been mended under the same name.
            (None, Some(image)) if before.trial.is_none() || latest.is_err() => Ok(image),
            _ => latest,
        }
    }

    pub(super) fn flavor(&self, given: &Given, key: &str) -> Read<Flavor> {
        let name = given.required(key)?;
        match self.context.made.entry(Kind::Flavor, &name).map(|own| &own.spec) {
            Some(Some(Spec::Flavor(flavor))) => Ok(flavor.clone()),
            Some(_) => Err(given.unknown(key)),
            None => match self.earlier().find(|server| server.flavor.name == name) {
                Some(server) => Ok(server.flavor.clone()),
                None => find(given, key, &name, &self.inventory.flavors, "flavor create"),
            },
        }
    }

    /// A key is taken afresh, since that erases nothing.
    pub(super) fn key(&self, given: &Given, key: &str) -> Read<Option<Key>> {
        let Some(name) = given.text(key)? else { return Ok(None) };
        match self.context.made.entry(Kind::KeyPair, &name).map(|own| &own.spec) {
            Some(Some(Spec::KeyPair { key, .. })) => Ok(Some(key.clone())),
            Some(_) => Err(given.unknown(key)),
            None => find(given, key, &name, &self.inventory.keys, "key add").map(Some).or_else(|missing| {
                let mut used = self.earlier().filter_map(|server| server.key.clone());
                used.find(|key| key.name == name).map(Some).ok_or(missing)
            }),
        }
    }

    pub(super) fn disks(&self, given: &Given, image_key: &str, flavor: &Flavor) -> Read<Disks> {
        let mut root = given.text(image_key)?.map(|_| self.image(given, image_key)).transpose()?;
        let (mut extra_images, mut volumes) = (Vec::new(), Vec::new());
        for item in given.items(DISKS, DISK_KEYS)? {
            if item.flag("delete_on_termination")? == Some(false) {
                self.context.warn(
                    &item,
                    "delete_on_termination",
                    "cannot be false: the node's disk is wiped",
                );
            }
            if item.text("ephemeral_format")?.is_some() {
                self.context.warn(&item, "ephemeral_format", "has no effect: the partition is left blank");
            }
            let bytes =
                |key| Ok::<_, Unready>(item.number(key, 1..=1 << 20)?.map(|gib| u64::from(gib) * GIB));
            let key = if item.text("image_id")?.is_some() { "image_id" } else { "image" };
            let image = item.text(key)?.map(|_| self.image(&item, key)).transpose()?;
            match (image, bytes("ephemeral_size")?) {
                (Some(image), None) if item.parsed("boot_index", "a whole number")? == Some(0) => {
                    if root.replace(image).is_some() {
                        return item.wrong("boot_index", "is 0, but the server has a root image already");
                    }
                }
                (Some(image), None) => {
                    let bytes = bytes("volume_size")?.unwrap_or(image.bytes);
                    if bytes < image.bytes {
                        return item.wrong("volume_size", &format!("is too small for {}", image.name));
                    }
                    volumes.push(Volume::Image { digest: image.digest, bytes });
                    extra_images.push(image);
                }
                (None, Some(bytes)) => volumes.push(Volume::Ephemeral { bytes }),
                _ => return given.wrong(DISKS, "needs either an image or an ephemeral_size in each item"),
            }
        }
        // As in Nova, ephemeral disks that are spelled out take the place of the flavor's.
        if flavor.ephemeral_gb > 0 && volumes.len() == extra_images.len() {
            volumes.push(Volume::Ephemeral { bytes: u64::from(flavor.ephemeral_gb) * GIB });
        }
        let Some(image) = root else { return given.wrong(image_key, "must name the image to boot") };
        undercroft_disk::check_root(&image, &volumes)
            .or_else(|why| given.wrong(image_key, &format!("{} cannot be deployed: {why}", image.name)))?;
        Ok(Disks { image, extra_images, volumes })
    }
}

fn find<T: Entry + Clone>(given: &Given, key: &str, name: &str, entries: &[T], command: &str) -> Read<T> {
    entries.iter().find(|entry| entry.name() == name).cloned().ok_or_else(|| {
        let mut mistake = given.remark(key, "");
        mistake.message = format!("{} there is no {} named {name:?}", given.subject, T::NOUN);
        let nearest = suggest(name, entries.iter().map(T::name));
        mistake.help(format!("add it with `undercroft {command}`; {nearest}")).into()
    })
}
