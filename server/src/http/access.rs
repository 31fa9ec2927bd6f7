//! Tokens, join codes and log-in codes.

use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use muster_protocol::api::{Access, Join, LoginLink, NewToken, Secret, Token};

use super::Shared;
use super::extract::{Admin, Body, Viewer, check_name};
use super::guard::text;
use crate::app::App;
use crate::dispatch::Lock;
use crate::error::{Error, Result};
use crate::signals::TOKENS;
use crate::store::access::{self, Caller, Pass};
use crate::values::{secret, sha256};

/// List the tokens, without their secrets
#[utoipa::path(get, path = "/tokens", tag = "access", responses((status = 200, body = Vec<Token>)))]
pub async fn list_tokens(app: Shared, _: Admin) -> Result<Json<Vec<Token>>> {
    access::list(&mut app.conn().await?).await.map(Json)
}

/// Make a named token
#[utoipa::path(post, path = "/tokens", tag = "access", request_body = NewToken, responses((status = 201, body = Secret)))]
pub async fn add_token(app: Shared, Admin(by): Admin, Body(new): Body<NewToken>) -> Result<(StatusCode, Json<Secret>)> {
    check_name("a token's name", &new.name)?;
    if new.access == Access::Daemon {
        return Err(Error::Invalid(
            "a daemon gets its token with a join code; choose viewer, operator or admin".into(),
        ));
    }
    let secret = secret("muster");
    let token = Caller { name: new.name.trim().into(), access: new.access, daemon: None, token_hash: sha256(&secret) };
    if !access::add(&mut app.conn().await?, &token).await? {
        return Err(Error::Conflict(format!(
            "a token is already named `{}`; revoke it, or pick another name",
            new.name
        )));
    }
    record(&app, by, format!("made the {} token `{}`", token.access, token.name)).await?;
    Ok((StatusCode::CREATED, Json(Secret { secret })))
}

/// Revoke a token, and close its sessions and sockets
#[utoipa::path(delete, path = "/tokens/{name}", tag = "access", responses((status = 204)))]
pub async fn revoke_token(app: Shared, Admin(by): Admin, Path(name): Path<String>) -> Result<StatusCode> {
    if name == app.owner.name {
        let mend = "to replace it, stop the server and delete server.json from its home";
        return Err(Error::Conflict(format!("`{name}` is this server's own token; {mend}")));
    }
    if access::list(&mut app.conn().await?).await?.iter().all(|token| token.name != name) {
        return Err(Error::NotFound(format!("no token is named `{name}`; `muster token list` shows them")));
    }
    let revoked = app.dispatcher.change(vec![Lock::Records], move |state| {
        state.write(access::revoke(&name));
        state.record(by.name, format!("revoked the token `{name}`"));
        state.changed(TOKENS);
        Ok(StatusCode::NO_CONTENT)
    });
    revoked.await
}

/// Make a code with which one daemon can enrol, within an hour
#[utoipa::path(post, path = "/join-codes", tag = "access", responses((status = 201, body = Secret)))]
pub async fn add_join_code(app: Shared, Admin(by): Admin) -> Result<(StatusCode, Json<Secret>)> {
    let secret = Pass::Join.issue(&mut app.conn().await?, &by).await?;
    record(&app, by, "made a join code".into()).await?;
    Ok((StatusCode::CREATED, Json(Secret { secret })))
}

/// Trade a join code for a daemon's own token
#[utoipa::path(post, path = "/join", tag = "access", security(()), request_body = Join, responses((status = 201, body = Secret)))]
pub async fn join(app: Shared, Body(join): Body<Join>) -> Result<(StatusCode, Json<Secret>)> {
    check_name("a daemon's id", &join.daemon)?;
    let (secret, name) = (secret("muster"), format!("daemon-{}", join.daemon));
    let token = Caller { name, access: Access::Daemon, daemon: Some(join.daemon), token_hash: sha256(&secret) };
    // Leaving early rolls back, so a refusal does not use the code up.
    let mut conn = app.conn().await?;
    conn.begin().await?;
    let Some(by) = Pass::Join.redeem(&mut conn, &join.code).await? else {
        return Err(Error::Unauthorized("this join code is wrong, used or expired; ask an admin for a new one".into()));
    };
    if !access::add(&mut conn, &token).await? {
        return Err(Error::Conflict(format!("this daemon is enrolled; to enrol it again, revoke `{}`", token.name)));
    }
    conn.commit(Default::default()).await?;
    drop(conn);
    record(&app, by, format!("enrolled `{}` with a join code", token.name)).await?;
    Ok((StatusCode::CREATED, Json(Secret { secret })))
}

/// Make a dashboard link that logs in once, with the caller's access
#[utoipa::path(post, path = "/login-codes", tag = "access", responses((status = 201, body = LoginLink)))]
pub async fn add_login_code(
    app: Shared,
    Viewer(by): Viewer,
    headers: HeaderMap,
) -> Result<(StatusCode, Json<LoginLink>)> {
    let scheme = if is_secure(&app, &headers) { "https" } else { "http" };
    let base = format!("{scheme}://{}", text(&headers, header::HOST).unwrap_or_default());
    Ok((StatusCode::CREATED, Json(LoginLink { url: login_link(&app, &base, &by).await? })))
}

pub async fn login_link(app: &App, base: &str, caller: &Caller) -> Result<String> {
    Ok(format!("{base}/?code={}", Pass::Login.issue(&mut app.conn().await?, caller).await?))
}

/// Whether the client reached this server, or its proxy, over TLS.
pub fn is_secure(app: &App, headers: &HeaderMap) -> bool {
    app.config.server.tls_cert.is_some() || text(headers, "x-forwarded-proto") == Some("https")
}

/// Records who did something that belongs to no goal.
pub async fn record(app: &App, by: Caller, text: String) -> Result<()> {
    let recorded = app.dispatcher.change(vec![], |state| {
        state.record(by.name, text);
        Ok(())
    });
    recorded.await
}
