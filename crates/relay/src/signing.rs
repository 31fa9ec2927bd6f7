//! OpenSSH signatures over a message's canonical form.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use ssh_key::getrandom::SysRng;
use ssh_key::rand_core::UnwrapErr;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use crate::error::require;
use crate::{Error, Mail, Result, files, names};

const NAMESPACE: &str = "agent-relay";
const MAX_DEPTH: usize = 64;

pub struct SigningKey(PrivateKey);

impl SigningKey {
    pub(crate) fn load(path: &Path) -> Result<Option<Self>> {
        let Some(text) = files::read_optional(path)? else { return Ok(None) };
        let key = PrivateKey::from_openssh(text).map_err(unusable(path))?;
        require!(!key.is_encrypted(), "{} has a passphrase, but the relay signs unattended", path.display());
        Ok(Some(Self(key)))
    }

    /// Writes a new ed25519 key to `path`, and its public half to `path.pub`.
    pub(crate) fn create(path: &Path, agent: &str) -> Result<Self> {
        let mut key = PrivateKey::random(&mut UnwrapErr(SysRng), Algorithm::Ed25519).map_err(unusable(path))?;
        key.set_comment(format!("{NAMESPACE}:{agent}@{}", names::host()));
        let key = Self(key);
        files::write(&path.with_added_extension("pub"), &format!("{}\n", key.public()))?;
        files::write(path, &key.0.to_openssh(LineEnding::LF).map_err(unusable(path))?)?;
        Ok(key)
    }

    /// The line to give to `trust` on another machine.
    pub fn public(&self) -> String {
        self.0.public_key().to_string()
    }

    pub(crate) fn sign(&self, json: &str) -> Result<String> {
        let signature = self.0.sign(NAMESPACE, HashAlg::Sha512, canonical(json)?.as_bytes());
        signature
            .and_then(|signature| signature.to_pem(LineEnding::LF))
            .map_err(|error| Error::Invalid(format!("the key cannot sign ({error}); it must be ed25519")))
    }
}

fn unusable(path: &Path) -> impl Fn(ssh_key::Error) -> Error {
    move |error| Error::Invalid(format!("{} is not a usable OpenSSH key: {error}", path.display()))
}

/// This machine's `allowed_signers` file: which key speaks for which mailbox.
pub struct Signers(pub(crate) PathBuf);

impl Signers {
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Lets `public_key` sign as `name`. Returns false if it already could.
    pub fn trust(&self, name: &str, public_key: &str) -> Result<bool> {
        names::check_name(name)?;
        let key = PublicKey::from_openssh(public_key.trim_start_matches('\u{feff}').trim()).map_err(|error| {
            Error::Invalid(format!("that is not an OpenSSH public key ({error}); `muster relay keygen` prints one"))
        })?;
        require!(key.algorithm() == Algorithm::Ed25519, "the key is {}, but the relay uses ed25519", key.algorithm());
        if self.keys_of(name)?.iter().any(|known| known.key_data() == key.key_data()) {
            return Ok(false);
        }
        let mut text = files::read_optional(&self.0)?.unwrap_or_default();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let bare = PublicKey::from(key.key_data().clone()).to_string();
        files::write(&self.0, &format!("{text}{name} namespaces=\"{NAMESPACE}\" {bare}\n"))?;
        Ok(true)
    }

    /// Succeeds only if a key trusted for the sender signed exactly this message.
    pub fn verify(&self, mail: &Mail) -> Result<()> {
        let from = &mail.from;
        let armoured = mail.sig.as_deref().ok_or_else(|| Error::Invalid("it has no signature".into()))?;
        let signature = SshSig::from_pem(armoured.trim())
            .map_err(|error| Error::Invalid(format!("its signature is malformed: {error}")))?;
        let keys = self.keys_of(from)?;
        let key = keys.iter().find(|key| key.key_data() == signature.public_key()).ok_or_else(|| {
            Error::Invalid(format!(
                "its signature is by a key that is not trusted for {from} (see `muster relay trust`)"
            ))
        })?;
        key.verify(NAMESPACE, canonical(mail.text())?.as_bytes(), &signature)
            .map_err(|_| Error::Invalid("its signature does not match: it was altered after signing".into()))
    }

    /// A line counts only if it names the mailbox exactly and has no restriction other than our namespace.
    fn keys_of(&self, name: &str) -> Result<Vec<PublicKey>> {
        let restriction = format!("namespaces=\"{NAMESPACE}\"");
        let key_in = |line: &str| {
            let mut words = line.split_whitespace().filter(|word| *word != restriction);
            words.next().filter(|principals| principals.split(',').any(|principal| principal == name))?;
            PublicKey::from_openssh(&format!("{} {}", words.next()?, words.next()?)).ok()
        };
        Ok(files::read_optional(&self.0)?.unwrap_or_default().lines().filter_map(key_in).collect())
    }
}

/// The signed text: the message less `sig`, keys sorted at every level, no spaces, non-ASCII left as it is.
fn canonical(json: &str) -> Result<String> {
    let mut text = String::with_capacity(json.len());
    write_canonical(json.trim(), 0, &mut text).map_err(|error| Error::Invalid(format!("it is malformed: {error}")))?;
    Ok(text)
}

/// Numbers keep their spelling: languages print `1e-07` or a 30-digit integer differently, and the signer's counts.
fn write_canonical(json: &str, depth: usize, out: &mut String) -> serde_json::Result<()> {
    if depth > MAX_DEPTH {
        return Err(serde::de::Error::custom(format!("it nests deeper than {MAX_DEPTH} levels")));
    }
    match json.bytes().next() {
        Some(b'{') => {
            let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
            if depth == 0 {
                fields.remove("sig");
            }
            out.push('{');
            for (index, (key, value)) in fields.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                out.push_str(&serde_json::to_string(key)?);
                out.push(':');
                write_canonical(value.get(), depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            out.push('[');
            for (index, item) in serde_json::from_str::<Vec<&RawValue>>(json)?.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                write_canonical(item.get(), depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') => out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(json)?)?),
        _ => out.push_str(json),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_canonical_form_sorts_and_keeps_numbers() {
        let json =
            r#" {"z": {"sig": 1, "b": [1e-07, 123456789012345678901234567890]}, "sig": "x", "é": "\u4fe1\/\u001f"} "#;
        let expected = r#"{"z":{"b":[1e-07,123456789012345678901234567890],"sig":1},"é":"信/\u001f"}"#;
        assert_eq!(canonical(json).unwrap(), expected);
        assert!(canonical(&format!("{}{}", "[".repeat(100), "]".repeat(100))).is_err());
    }
}
