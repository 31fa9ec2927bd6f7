//! The dashboard's files, and the exchange of a one-time code for its cookie.

use axum::extract::Query;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::Shared;
use super::extract::{COOKIE_PREFIX, Viewer};
use super::guard::text;
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::access::Pass;

#[derive(rust_embed::Embed)]
#[folder = "../web/dist"]
#[allow_missing = true]
struct Files;

#[derive(Deserialize)]
struct Login {
    code: String,
}

/// Whatever no route takes.
pub async fn serve(
    app: Shared,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    viewer: Result<Viewer>,
) -> Result<Response> {
    let path = uri.path();
    let unknown = || Error::NotFound(format!("there is no route {method} {path}; /api/v1/openapi.json lists them"));
    if path == "/api" || path.starts_with("/api/") {
        return viewer.and_then(|_| Err(unknown()));
    }
    if ![Method::GET, Method::HEAD].contains(&method) {
        return Err(unknown());
    }
    if let Ok(Query(Login { code })) = Query::try_from_uri(&uri) {
        return log_in(&app, &uri, &headers, &code).await;
    }
    let accepts_gzip = text(&headers, header::ACCEPT_ENCODING).is_some_and(|accepted| accepted.contains("gzip"));
    if path.starts_with("/assets/") {
        // Their names hold a digest of their content.
        return file(&path[1..], accepts_gzip, "public, max-age=31536000, immutable").ok_or_else(unknown);
    }
    let page = file(&path[1..], accepts_gzip, "no-cache").or_else(|| file("index.html", accepts_gzip, "no-cache"));
    page.ok_or_else(|| Error::NotFound("this build has no dashboard; run `npm ci && npm run build` in web/".into()))
}

fn file(name: &str, accepts_gzip: bool, caching: &'static str) -> Option<Response> {
    let plain = Files::get(name).filter(|_| !name.contains(".."))?;
    let media_type = plain.metadata.mimetype().to_owned();
    let headers = [(header::CACHE_CONTROL, caching), (header::VARY, "accept-encoding")];
    let headers = (headers, [(header::CONTENT_TYPE, media_type)]);
    Some(match accepts_gzip.then(|| Files::get(&format!("{name}.gz"))).flatten() {
        Some(packed) => (headers, [(header::CONTENT_ENCODING, "gzip")], packed.data).into_response(),
        None => (headers, plain.data).into_response(),
    })
}

/// A bad code leads to the page all the same, which says how to log in.
async fn log_in(app: &App, uri: &Uri, headers: &HeaderMap, code: &str) -> Result<Response> {
    // A path that began with two slashes would lead to another host.
    let path = uri.path().trim_start_matches(['/', '\\']);
    // The other parameters say what the page shows.
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept: Vec<&str> = pairs.filter(|pair| !pair.starts_with("code=")).collect();
    let mark = if kept.is_empty() { "" } else { "?" };
    let mut response = Redirect::to(&format!("/{path}{mark}{}", kept.join("&"))).into_response();
    let mut conn = app.conn().await?;
    if let Some(caller) = Pass::Login.redeem(&mut conn, code).await? {
        let session = Pass::Session.issue(&mut conn, &caller).await?;
        let port = text(headers, header::HOST).and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        let secure = if super::access::is_secure(app, headers) { "; Secure" } else { "" };
        let cookie = format!(
            "{COOKIE_PREFIX}{}={session}; HttpOnly; SameSite=Strict; Path=/api/v1; Max-Age={}{secure}",
            port.unwrap_or(0),
            Pass::Session.lifetime() / 1000
        );
        response.headers_mut().extend(HeaderValue::try_from(cookie).map(|cookie| (header::SET_COOKIE, cookie)));
    }
    Ok(response)
}
