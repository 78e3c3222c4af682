//! Image upload. Here an image arrives only as a request's body, never by a path or a URL.

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use undercroft_client::wire::ImageUpload;
use undercroft_image::Expected;
use undercroft_model::{Image, ImageTable, check_name};

use crate::error::{ApiError, Result};
use crate::{Site, limits};

/// One import uses every core, and unpacking can take much memory.
static IMPORTING: Mutex<()> = Mutex::const_new(());

/// Importing a name again points it at the new content; servers keep the digest that they were planned with.
pub(super) async fn import(
    State(site): State<Site>,
    Path(name): Path<String>,
    Query(upload): Query<ImageUpload>,
    body: Body,
) -> Result<(StatusCode, Json<Image>)> {
    check_name("image", &name)?;
    let format = upload.format.map(|format| format.parse()).transpose();
    let format = format.map_err(|_| ApiError::bad("format must be raw or qcow2"))?;
    let expected = Expected::new(format, upload.max_gib.unwrap_or(Expected::DEFAULT_MAX_GIB));
    let file = tempfile::tempfile_in(&*site.upload_dir).map_err(no_room)?;
    let file = receive(body, file.into(), expected.max_bytes).await?;
    let _turn = IMPORTING.lock().await;
    let chunks = site.chunks.clone();
    let _hold = chunks.hold().await.map_err(no_room)?;
    let imported = tokio::task::spawn_blocking(move || chunks.import_as(file, expected))
        .await
        .map_err(ApiError::internal)?;
    let imported = imported.map_err(|error| match error.is_bad_image() {
        true => ApiError::bad(format!("image {name}: {error}")),
        false => no_room(error),
    })?;
    let image = imported.named(name);
    let mut writer = site.store.write().await?;
    let is_bootable = |image: &Image| image.table != ImageTable::None;
    if !is_bootable(&image) && writer.entry(&image.name).await?.as_ref().is_some_and(is_bootable) {
        return Err(ApiError::bad(format!(
            "the image {} can be booted, but this file has no partition table; check the file, or first delete \
             that image",
            image.name
        )));
    }
    writer.put_entry(&image).await?;
    writer.commit().await?;
    Ok((StatusCode::CREATED, Json(image)))
}

async fn receive(body: Body, mut file: tokio::fs::File, max_bytes: u64) -> Result<std::fs::File> {
    let declared = body.size_hint().lower();
    let (mut pieces, mut bytes) = (body.into_data_stream(), 0);
    while let Some(piece) = timeout(limits::PATIENCE, pieces.next()).await.map_err(|_| limits::too_slow())? {
        let piece = piece.map_err(limits::broken)?;
        bytes += piece.len() as u64;
        if bytes.max(declared) > max_bytes {
            limits::discard(pieces);
            let message = format!(
                "the image is larger than {} GiB; if that is right, raise --max-gib",
                max_bytes >> 30
            );
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        file.write_all(&piece).await.map_err(no_room)?;
    }
    file.flush().await.map_err(no_room)?;
    Ok(file.into_std().await)
}

fn no_room(error: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::INSUFFICIENT_STORAGE, format!("the server cannot store the image: {error}"))
}
