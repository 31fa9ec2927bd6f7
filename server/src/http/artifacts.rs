//! Attachments, logs and screenshots.

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use muster_protocol::Artifact;
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Operator, Viewer, check_name};
use super::{Shared, guard};
use crate::error::{Error, Result};
use crate::store::blobs::{self, Upload};

const BINARY: &str = "application/octet-stream";

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Naming {
    /// The file's name.
    name: Option<String>,
}

/// Upload a file, to attach to a goal
#[utoipa::path(
    post, path = "/artifacts", tag = "artifacts", params(Naming),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = 201, body = Artifact))
)]
pub async fn add_artifact(
    app: Shared,
    _: Operator,
    Query(query): Query<Naming>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Result<(StatusCode, Json<Artifact>)> {
    let name = query.name.unwrap_or_else(|| "attachment".into());
    check_name("a file's name", &name)?;
    let (mut upload, mut conn) = (Upload::new(), app.store.transcripts.conn().await?);
    upload.append(&mut conn, &bytes).await?;
    let sha256 = upload.finish(&mut conn).await?;
    // The second is what `curl --data-binary` states by itself.
    let is_specific = |stated: &&str| ![BINARY, "application/x-www-form-urlencoded", ""].contains(stated);
    let stated = guard::text(&headers, header::CONTENT_TYPE).filter(is_specific);
    let media_type = stated.unwrap_or_else(|| harmless_type(&bytes)).into();
    Ok((StatusCode::CREATED, Json(Artifact { name, media_type, sha256, bytes: bytes.len() as u64 })))
}

/// Download a file by its hash, as an image, plain text or bytes
#[utoipa::path(
    get, path = "/artifacts/{sha256}", tag = "artifacts",
    responses((status = 200, content_type = "*/*"))
)]
pub async fn get_artifact(app: Shared, _: Viewer, Path(sha256): Path<String>) -> Result<Response> {
    let blob = blobs::find(&mut app.store.transcripts.conn().await?, &sha256.to_ascii_lowercase()).await?;
    let blob = blob.ok_or_else(|| Error::NotFound(format!("no file has the hash `{sha256}`")))?;
    let length = [(header::CONTENT_LENGTH, blob.bytes)];
    let mut chunks = Box::pin(blob.chunks(app.store.transcripts.clone()));
    let first = chunks.try_next().await?.unwrap_or_default();
    let headers = [
        (header::CONTENT_TYPE, harmless_type(&first)),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
        (header::CACHE_CONTROL, "private, max-age=31536000, immutable"),
    ];
    Ok((headers, length, Body::from_stream(stream::iter([Ok(first)]).chain(chunks))).into_response())
}

/// An agent may have written the file, so it is never served as a type that a browser would run, such as HTML or SVG.
fn harmless_type(start: &[u8]) -> &'static str {
    match start {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ if start.contains(&0) => BINARY,
        _ => "text/plain; charset=utf-8",
    }
}
