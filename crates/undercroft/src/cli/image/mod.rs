//! `undercroft image`.

mod fetch;
mod import;
mod write;

use anyhow::Result;
use indicatif::HumanBytes;
use undercroft_model::ImageTable;

use super::connect::connect;
use super::output::{Output, cell, warn};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Import a raw or qcow2 image, plain or compressed; a name that exists is pointed at the new content
    Import(Box<import::Import>),
    /// List the images
    List,
    /// Write an image as it is to a disk of this machine, checking every chunk
    Write(write::Write),
    /// Forget an image's name; deployed nodes are not affected
    Delete {
        /// Its name
        name: String,
    },
}

pub(super) async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Import(import) => {
            let image = import.run().await?;
            if image.table == ImageTable::None {
                warn([format!(
                    "{} has no partition table, so it can fill a server's volume but cannot be booted; \
                     to boot a partition image, import it with --kernel and --initrd",
                    import.source
                )]);
            }
            let (bytes, stored) = (HumanBytes(image.bytes), HumanBytes(image.stored_bytes));
            out.show(&image, || format!("imported {}: a disk of {bytes}, stored in {stored}", image.name))
        }
        Command::List => out.list(
            &connect()?.images().await?,
            ["NAME", "FORMAT", "TABLE", "SIZE", "STORED", "DIGEST"],
            |image| {
                let [bytes, stored] =
                    [image.bytes, image.stored_bytes].map(|bytes| HumanBytes(bytes).to_string());
                [
                    image.name.clone(),
                    image.format.clone(),
                    cell(&serde_json::json!(image.table)["kind"]),
                    bytes,
                    stored,
                    format!("{:.12}", image.digest.to_string()),
                ]
            },
        ),
        Command::Write(write) => write.run(out).await,
        Command::Delete { name } => {
            connect()?.delete_image(&name).await?;
            out.deleted("image", &name)
        }
    }
}
