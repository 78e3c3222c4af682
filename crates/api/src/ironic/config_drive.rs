//! A config drive as clients send it: an object, or an ISO image that is gzipped and in base64.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;
use undercroft_conductor::Instance;

use super::body::Fields;
use super::iso::{self, MOST_BYTES};
use crate::error::{ApiError, Result};

const MOST_IMAGE_BYTES: u64 = 16 << 20;

/// An instance with the drive's contents, and neither id nor name.
pub(super) async fn read(drive: Value) -> Result<Instance> {
    match drive {
        Value::Object(_) if drive.to_string().len() as u64 > MOST_BYTES => {
            Err(ApiError::bad(format!("the config drive holds more than {} MiB", MOST_BYTES >> 20)))
        }
        Value::Object(object) => from_object(Fields::new(object)),
        Value::String(text) if text.contains("://") => Err(ApiError::bad(
            "a config drive's URL is not supported; send the image itself, gzipped and in base64, or an object",
        )),
        Value::String(text) => {
            let unpack = move || unpack(&text).map_err(|cause| cause.to_string());
            let files =
                tokio::task::spawn_blocking(unpack).await.unwrap_or_else(|_| Err("it is damaged".into()));
            let files =
                files.map_err(|why| ApiError::bad(format!("the config drive cannot be used: {why}")))?;
            Ok(Instance { files, ..Instance::default() })
        }
        _ => Err(ApiError::bad("configdrive must be an object, or a gzipped ISO image in base64")),
    }
}

fn from_object(mut fields: Fields) -> Result<Instance> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let vendor_data = fields.take("vendor_data")?.map(text);
    let instance = Instance {
        meta_data: fields.take("meta_data")?.unwrap_or_default(),
        // An empty one would leave the system without its address.
        network_data: fields.take("network_data")?.filter(|data: &Value| *data != serde_json::json!({})),
        user_data: fields.take("user_data")?.map(text),
        files: vendor_data
            .map(|data| ("openstack/latest/vendor_data2.json".into(), data))
            .into_iter()
            .collect(),
        ..Instance::default()
    };
    fields.finish().map(|()| instance)
}

/// The image's files, by path. They go onto a drive of our own making.
fn unpack(text: &str) -> Result<BTreeMap<String, String>, Box<dyn Error>> {
    let packed = BASE64_STANDARD.decode(String::from_iter(text.split_whitespace()));
    let (packed, mut image) = (packed.map_err(|_| "it is not base64")?, Vec::new());
    let unpacked = GzDecoder::new(&packed[..]).take(MOST_IMAGE_BYTES + 1).read_to_end(&mut image);
    if unpacked.map_err(|_| "it is not gzipped")? as u64 > MOST_IMAGE_BYTES {
        return Err(format!("it is larger than {} MiB", MOST_IMAGE_BYTES >> 20).into());
    }
    iso::files(image)
}
