//! File claims that every machine on the store can see.

use std::path::Path;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use muster_formats::scope::Scope;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha1::{Digest, Sha1};

use crate::dispatch::normal_paths;
use crate::envelope::whole_seconds;
use crate::error::require;
use crate::{Error, Result, Store, names, repo};

const SCHEMA: &str = "agent-relay/claim@1";

/// What names a repository on every machine: its origin's address.
#[derive(Debug, Clone, PartialEq)]
pub struct RepoKey {
    identity: String,
    folder: String,
}

impl RepoKey {
    pub fn of(path: &Path) -> Result<Self> {
        let repository = repo::open(path)?;
        Ok(match repository.config()?.get_string("remote.origin.url") {
            Ok(url) => Self::of_url(&url),
            Err(_) => Self::new(&format!("local:{}", repository.commondir().components().as_path().display())),
        })
    }

    fn of_url(url: &str) -> Self {
        static START: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("^(?:([a-z+]+://)[^/@]*@|git@([^:]+):)").expect("the pattern is valid"));
        let url = START.replace(url.trim(), |found: &regex::Captures| match found.get(1) {
            Some(scheme) => scheme.as_str().to_owned(),
            None => format!("https://{}/", &found[2]),
        });
        let url = url.trim_end_matches('/');
        Self::new(url.strip_suffix(".git").unwrap_or(url))
    }

    fn new(identity: &str) -> Self {
        let identity = identity.to_lowercase();
        let name = identity.rsplit('/').next().unwrap_or_default();
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let slug = if words.is_empty() { "repo".to_owned() } else { words.join("-") };
        let folder = format!("{slug:.40}-{:.12}", hex::encode(Sha1::digest(&identity)));
        Self { identity, folder }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    schema: String,
    pub id: String,
    #[serde(default)]
    repo: String,
    #[serde(default)]
    key: String,
    pub holder: String,
    pub paths: Vec<String>,
    #[serde(default)]
    pub host: String,
    #[serde(default)]
    created: f64,
    /// Seconds since the epoch. This is the expiry that counts; `expires_at` repeats it for people.
    expires: f64,
    #[serde(default)]
    expires_at: String,
}

impl Claim {
    pub fn expiry(&self) -> Timestamp {
        Timestamp::from_second(self.expires.ceil() as i64).unwrap_or(Timestamp::MAX)
    }

    pub fn is_on(&self, repo: &RepoKey) -> bool {
        self.key == repo.folder
    }

    /// Letter case is ignored, because another machine's file system may ignore it.
    fn may_overlap(&self, paths: &[String]) -> bool {
        let scope = |paths: &[String]| Scope::new(paths.iter().map(|path| path.to_lowercase()));
        matches!((scope(&self.paths), scope(paths)), (Ok(ours), Ok(theirs)) if ours.may_overlap(&theirs))
    }
}

impl std::fmt::Display for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} holds {} until {}", self.holder, self.paths.join(", "), self.expiry())
    }
}

impl Store {
    /// The unexpired claims on a repository.
    pub fn claims(&self, repo: &RepoKey) -> Vec<Claim> {
        let now = Timestamp::now();
        self.claims_in(&repo.folder).filter(|claim| claim.expiry() > now).collect()
    }

    /// The claims of others that keep `holder` from `paths`.
    pub fn claims_against(&self, repo: &RepoKey, holder: &str, paths: &[String]) -> Vec<Claim> {
        self.claims(repo).into_iter().filter(|claim| claim.holder != holder && claim.may_overlap(paths)).collect()
    }

    /// Takes a claim, or returns the claims of others that are in its way.
    pub fn claim(
        &self,
        repo: &RepoKey,
        holder: &str,
        paths: &[String],
        term: SignedDuration,
    ) -> Result<Result<Claim, Vec<Claim>>> {
        let paths = normal_paths(paths)?;
        let blocking = self.claims_against(repo, holder, &paths);
        if !blocking.is_empty() {
            self.audit(
                "blocked",
                json!({"repo": repo.identity, "holder": holder, "paths": paths, "blocked_by": blocking}),
            )?;
            return Ok(Err(blocking));
        }
        let now = Timestamp::now();
        let expiry = whole_seconds(now).checked_add(term).map_err(|_| Error::Invalid("the term is too long".into()))?;
        // Asking again for the same paths renews the claim.
        let renewed = self.claims(repo).into_iter().find(|claim| claim.holder == holder && claim.paths == paths);
        let claim = Claim {
            schema: SCHEMA.into(),
            id: renewed.map_or_else(|| format!("c{}", names::new_id(now)), |claim| claim.id),
            repo: repo.identity.clone(),
            key: repo.folder.clone(),
            holder: holder.into(),
            paths,
            host: names::host(),
            created: now.as_second() as f64,
            expires: expiry.as_second() as f64,
            expires_at: expiry.to_string(),
        };
        self.put(&["claims", &claim.key], &claim.id, &claim)?;
        self.audit_claim("checkout", &claim, holder)?;
        Ok(Ok(claim))
    }

    /// Gives up a claim. Another holder's needs `force`.
    pub fn release(&self, id: &str, holder: &str, force: bool) -> Result<Claim> {
        let found = self.all_claims().into_iter().find(|claim| claim.id == id);
        let claim =
            found.ok_or_else(|| Error::Invalid(format!("there is no claim {id}; see `muster relay claims`")))?;
        require!(force || claim.holder == holder, "{id} belongs to {}; add --force to release it", claim.holder);
        self.remove(&self.claim_file(&claim))?;
        self.audit_claim("checkin", &claim, holder)?;
        Ok(claim)
    }

    /// Every claim in the store, expired or not.
    pub fn all_claims(&self) -> Vec<Claim> {
        let folders = self.entries(&["claims"]).unwrap_or_default();
        folders.iter().filter_map(|path| path.file_name()?.to_str()).flat_map(|key| self.claims_in(key)).collect()
    }

    pub(crate) fn claim_file(&self, claim: &Claim) -> std::path::PathBuf {
        self.root.join("claims").join(&claim.key).join(format!("{}.json", claim.id))
    }

    /// A claim's place in the store is trusted, and the `key` inside it is not.
    fn claims_in<'a>(&self, key: &'a str) -> impl Iterator<Item = Claim> + use<'a> {
        let all = self.read_all::<Claim>(&["claims", key]).into_iter();
        all.filter(|(name, claim)| claim.schema == SCHEMA && *name == claim.id)
            .map(|(_, claim)| Claim { key: key.to_owned(), ..claim })
    }

    fn audit_claim(&self, event: &str, claim: &Claim, by: &str) -> Result<()> {
        let Claim { id, repo, holder, paths, .. } = claim;
        self.audit(event, json!({"claim": id, "repo": repo, "holder": holder, "paths": paths, "by": by}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_repository_has_one_key_however_it_is_reached() {
        let key = RepoKey::of_url("https://example.com/Team/My_App");
        assert_eq!(key.folder, "my-app-24c257d37f40");
        assert_eq!(RepoKey::of_url("git@example.com:team/my_app.git"), key);
        assert_eq!(RepoKey::of_url("https://me:secret@example.com/team/my_app.git/"), key);
    }
}
