//! Who is asking, about which goal, and with what body.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use muster_protocol::api::Access;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;

use super::guard::text;
use crate::app::App;
use crate::error::{Error, Result};
use crate::store::access::{self, Caller, Pass};
use crate::values::sha256;

/// A browser keeps one jar for all ports of a host, so each server's cookie has a name of its own after this.
pub const COOKIE_PREFIX: &str = "muster_";

macro_rules! levels {
    ($($(#[$doc:meta])* $name:ident = $allows:expr;)+) => {$(
        $(#[$doc])*
        pub struct $name(pub Caller);

        impl FromRequestParts<Arc<App>> for $name {
            type Rejection = Error;

            async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
                let caller = authenticate(app, parts).await?;
                let allowed: &[Access] = &$allows;
                if allowed.contains(&caller.access) {
                    return Ok(Self(caller));
                }
                Err(Error::Forbidden(format!(
                    "the token `{}` has {} access, and this needs {}; an admin can make one with `muster token`",
                    caller.name, caller.access, allowed[0]
                )))
            }
        }
    )+};
}

levels! {
    /// May read.
    Viewer = [Access::Viewer, Access::Operator, Access::Admin];
    /// May also start and steer goals.
    Operator = [Access::Operator, Access::Admin];
    /// May also manage tokens, daemons and the server.
    Admin = [Access::Admin];
    /// May open a daemon's link.
    Worker = [Access::Daemon, Access::Admin];
}

async fn authenticate(app: &App, parts: &Parts) -> Result<Caller> {
    let Some(authorization) = text(&parts.headers, header::AUTHORIZATION) else { return by_cookie(app, parts).await };
    let token = authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let hash = sha256(token.map_or("", |(_, token)| token.trim()));
    // Where there is one server, nobody can revoke its own token.
    if !app.is_shared() && bool::from(hash.as_bytes().ct_eq(app.owner.token_hash.as_bytes())) {
        return Ok(app.owner.clone());
    }
    let unknown = || Error::Unauthorized("this token is unknown or revoked; ask an admin for a new one".into());
    access::caller(&mut app.conn().await?, &hash).await?.ok_or_else(unknown)
}

async fn by_cookie(app: &App, parts: &Parts) -> Result<Caller> {
    for session in sessions(&parts.headers).take(16).collect::<Vec<_>>() {
        let Some(caller) = Pass::Session.holder(&mut app.conn().await?, session).await? else { continue };
        // The guard has checked any Origin. Browsers leave it out only for a plain read.
        let must_name_origin = !parts.method.is_safe() || parts.headers.contains_key(header::UPGRADE);
        if must_name_origin && !parts.headers.contains_key(header::ORIGIN) {
            return Err(Error::Forbidden("a request with the dashboard's cookie needs an Origin header".into()));
        }
        return Ok(caller);
    }
    let mend = "send `Authorization: Bearer TOKEN`, or run `muster open` for a new dashboard link";
    Err(Error::Unauthorized(format!("this needs a token; {mend}")))
}

fn sessions(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let pairs = cookies.flat_map(|cookies| cookies.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.filter(|(name, _)| name.starts_with(COOKIE_PREFIX)).map(|(_, value)| value)
}

/// A JSON body, whatever its stated type: `curl -d` states another. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let bytes = Bytes::from_request(request, state).await.map_err(IntoResponse::into_response)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        match Json::from_bytes(if text.trim_ascii().is_empty() { b"{}" } else { text }) {
            Ok(Json(value)) => Ok(Self(value)),
            Err(rejection) => {
                let cause = std::error::Error::source(&rejection).map(ToString::to_string).unwrap_or_default();
                Err(Error::Invalid(format!("cannot read the request's JSON: {cause}")).into_response())
            }
        }
    }
}

/// A response that is JSON text already.
pub fn raw_json(text: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

/// Refuses a name that is empty, long, or not on one line.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > 255 || name.chars().any(char::is_control) {
        return Err(Error::Invalid(format!("{what} must be one line of 1 to 255 bytes")));
    }
    Ok(())
}
