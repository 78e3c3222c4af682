//! What `instance_info` and a config drive ask to be deployed.

use serde_json::{Value, json};
use undercroft_conductor::{Conductor, Deployment, ImageSource, Instance, RemoteImage};
use undercroft_model::{Image, Node, Volume};
use undercroft_store::Reader;
use uuid::Uuid;

use super::body::Fields;
use super::config_drive;
use crate::error::{ApiError, Result};

/// Where in `instance_info` a deploy leaves its config drive for a rebuild, as in Ironic. It never reads back.
const CONFIG_DRIVE: &str = "configdrive";

/// Keys of `instance_info` that Ironic acts on. Ignoring one would write another system, or another disk.
const LACKING: [(&str, &str); 6] = [
    ("kernel", "import a partition image with `undercroft image import --kernel`, and name that"),
    ("ramdisk", "import a partition image with `undercroft image import --initrd`, and name that"),
    ("boot_iso", "a node is deployed to its disk"),
    ("deploy_interface", "a node is deployed to its disk, by the agent"),
    ("root_device", "put the hints in the node's properties.root_device"),
    ("swap_mb", "no swap partition is made"),
];

/// The image, and what to call it.
pub(super) async fn image_for(
    conductor: &Conductor,
    reader: &mut Reader,
    node: &Node,
) -> Result<(ImageSource, String)> {
    let info = &node.settings.instance_info;
    if node.settings.is_fake() {
        return Ok((ImageSource::Unneeded, String::new()));
    }
    let asked = info.other.iter().filter(|(_, value)| **value != 0 && **value != "direct");
    let asked = asked.map(|(key, value)| (key.clone(), value.clone())).collect();
    Fields::new(asked)
        .refuse(&LACKING)
        .map_err(|error| ApiError::bad(format!("instance_info.{}", error.message)))?;
    if let Some(remote) = RemoteImage::named_in(info).map_err(ApiError::bad)? {
        conductor.check_image_urls(&remote).map_err(ApiError::bad)?;
        let name = remote.shown();
        return Ok((ImageSource::Remote(remote), name));
    }
    let unset =
        || ApiError::bad("set instance_info.image_source to the name of an imported image, or to a URL");
    let name = info.image_source.as_deref().ok_or_else(unset)?;
    let unknown = || ApiError::bad(format!("there is no image named {name:?}; import it first"));
    let image = reader.entry::<Image>(name).await?.ok_or_else(unknown)?;
    Ok((ImageSource::Imported(image.digest), image.name))
}

pub(super) fn last_config_drive(node: &Node) -> Result<Value> {
    let last = node.settings.instance_info.other.get(CONFIG_DRIVE).cloned();
    last.or(node.settings.is_fake().then(|| json!({}))).ok_or_else(|| {
        ApiError::bad(format!(
            "node {} was adopted or deployed by a stack, so no config drive is remembered; give a key or user data",
            node.label()
        ))
    })
}

/// Without a record of where the partition is, nothing could be spared.
pub(super) fn check_preservable(node: &Node) -> Result<()> {
    let is_known = node.layout.as_ref().is_some_and(|layout| !layout.ephemeral.is_empty());
    if node.settings.instance_info.preserve_ephemeral == Some(true) && !is_known && !node.settings.is_fake() {
        return Err(ApiError::bad(format!(
            "node {} has no ephemeral partition on record, so a rebuild would preserve nothing; remove \
             instance_info.preserve_ephemeral to erase the whole disk",
            node.label()
        )));
    }
    Ok(())
}

/// Also notes the config drive in the node.
pub(super) async fn prepare(
    conductor: &Conductor,
    reader: &mut Reader,
    node: &mut Node,
    drive: Value,
) -> Result<Box<Deployment>> {
    let (image, image_name) = image_for(conductor, reader, node).await?;
    let id = node.instance.unwrap_or_else(Uuid::new_v4);
    let instance = Instance { id, name: node.label(), ..config_drive::read(drive.clone()).await? };
    let info = &mut node.settings.instance_info;
    info.other.insert(CONFIG_DRIVE.into(), drive);
    let preserve_ephemeral = info.preserve_ephemeral == Some(true);
    let sizes = match (info.ephemeral_gb, &node.layout) {
        // A stack leaves the sizes only in the layout.
        (None, Some(layout)) if preserve_ephemeral => {
            layout.ephemeral.iter().map(|at| at.end.saturating_sub(at.start)).collect()
        }
        (gib, _) => Vec::from_iter(gib.filter(|gib| *gib > 0).map(|gib| u64::from(gib) << 30)),
    };
    let volumes = sizes.into_iter().map(|bytes| Volume::Ephemeral { bytes }).collect();
    Ok(Box::new(Deployment { volumes, preserve_ephemeral, instance, ..Deployment::of(image, image_name) }))
}
