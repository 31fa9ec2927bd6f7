//! Tokens, and the codes and sessions that stand for them. Only digests are stored.

use muster_protocol::Millis;
use muster_protocol::api::{Access, Token};

use super::sql::{Sql, sql};
use super::{Batch, Conn};
use crate::error::{Error, Result};
use crate::values::{now, secret, sha256};

/// Who is asking.
#[derive(Debug, Clone, PartialEq)]
pub struct Caller {
    pub name: String,
    pub access: Access,
    /// The one daemon that the token is for.
    pub daemon: Option<String>,
    pub token_hash: String,
}

/// A secret that stands for a token for a while.
#[derive(Debug, Clone, Copy)]
pub enum Pass {
    Join,
    Login,
    Session,
}

impl Pass {
    fn kind(self) -> &'static str {
        match self {
            Self::Join => "join",
            Self::Login => "login",
            Self::Session => "session",
        }
    }

    pub fn lifetime(self) -> Millis {
        const HOUR: Millis = 3_600_000;
        match self {
            Self::Join => HOUR,
            // The address that `muster up` printed in the morning still works in the evening.
            Self::Login => 24 * HOUR,
            Self::Session => 30 * 24 * HOUR,
        }
    }

    pub async fn issue(self, conn: &mut Conn, caller: &Caller) -> Result<String> {
        let (code, now) = (secret(self.kind()), now());
        let mut batch = Batch::default();
        batch.push(sql!("DELETE FROM pass WHERE expires_at <= ?", now));
        let insert = "INSERT INTO pass (hash, kind, token_hash, expires_at) VALUES (?, ?, ?, ?)";
        batch.push(sql!(insert, sha256(&code), self.kind(), &caller.token_hash, now + self.lifetime()));
        conn.commit(batch).await.map(|()| code)
    }

    /// The caller that a pass stands for.
    pub async fn holder(self, conn: &mut Conn, code: &str) -> Result<Option<Caller>> {
        self.find(conn, "SELECT token_hash FROM pass WHERE hash = ? AND kind = ? AND expires_at > ?", code).await
    }

    /// The same, and the pass is used up.
    pub async fn redeem(self, conn: &mut Conn, code: &str) -> Result<Option<Caller>> {
        let take = "DELETE FROM pass WHERE hash = ? AND kind = ? AND expires_at > ? RETURNING token_hash";
        self.find(conn, take, code).await
    }

    async fn find(self, conn: &mut Conn, query: &'static str, code: &str) -> Result<Option<Caller>> {
        match conn.row::<(String,)>(sql!(query, sha256(code.trim()), self.kind(), now())).await? {
            Some((token_hash,)) => caller(conn, &token_hash).await,
            None => Ok(None),
        }
    }
}

pub async fn caller(conn: &mut Conn, token_hash: &str) -> Result<Option<Caller>> {
    let query = sql!("SELECT name, access, daemon FROM token WHERE hash = ? AND revoked_at IS NULL", token_hash);
    let Some((name, access, daemon)) = conn.row::<(String, String, Option<String>)>(query).await? else {
        return Ok(None);
    };
    Ok(Some(Caller { name, access: access.parse().map_err(Error::Internal)?, daemon, token_hash: token_hash.into() }))
}

/// Stores a token. False if one of that name is in use.
pub async fn add(conn: &mut Conn, token: &Caller) -> Result<bool> {
    let mut insert = upsert(token);
    insert.push(sql!(" WHERE token.revoked_at IS NOT NULL"));
    Ok(conn.run(insert).await? == 1)
}

/// Stores a home's own token in place of its last one.
pub async fn replace(conn: &mut Conn, token: &Caller) -> Result<()> {
    conn.run(upsert(token)).await.map(drop)
}

fn upsert(token: &Caller) -> Sql {
    sql!(
        "INSERT INTO token (name, hash, access, daemon, created_at) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT (name) DO UPDATE SET hash = excluded.hash, access = excluded.access, daemon = excluded.daemon,
            created_at = excluded.created_at, revoked_at = NULL",
        &token.name,
        &token.token_hash,
        token.access.as_str(),
        token.daemon.as_deref(),
        now(),
    )
}

pub async fn is_revoked(conn: &mut Conn, token_hash: &str) -> Result<bool> {
    let query = sql!("SELECT name FROM token WHERE hash = ? AND revoked_at IS NOT NULL", token_hash);
    Ok(conn.row::<(String,)>(query).await?.is_some())
}

pub fn revoke(name: &str) -> Sql {
    sql!("UPDATE token SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", now(), name)
}

pub async fn list(conn: &mut Conn) -> Result<Vec<Token>> {
    let rows = conn.rows(sql!("SELECT name, access, created_at, revoked_at FROM token ORDER BY created_at, name"));
    let parse = |(name, access, created_at, revoked_at): (String, String, Millis, Option<Millis>)| {
        Ok(Token { name, access: access.parse().map_err(Error::Internal)?, created_at, revoked_at })
    };
    rows.await?.into_iter().map(parse).collect()
}
