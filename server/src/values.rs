//! The time, random ids, digests and JSON text.

use muster_protocol::Millis;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// Twelve random hex digits.
pub fn short_id() -> String {
    hex::encode(&uuid::Uuid::new_v4().as_bytes()[..6])
}

/// 244 random bits. The prefix says what they are for, and lets redaction find them.
pub fn secret(prefix: &str) -> String {
    format!("{prefix}_{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("Muster's own types have string keys, so they always serialise")
}
