//! One machine's place on a store: its name, settings, keys and records, under `relay/` in Muster's home.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{At, require};
use crate::{
    Answer, Checkout, Config, Envelope, Error, Kind, Ledger, Mail, Result, Sent, Signers, SigningKey, State, Store,
    Tips, config, files, names, repo, sync,
};

#[derive(Debug, Clone)]
pub struct Mailbox {
    pub(crate) folder: PathBuf,
    pub config: Config,
}

impl Mailbox {
    /// The settings file of a Muster home. The relay is in use there if it exists.
    pub fn config_file(home: &Path) -> PathBuf {
        home.join("relay/config.toml")
    }

    pub fn open(home: &Path) -> Result<Self> {
        let file = Self::config_file(home);
        require!(
            file.exists(),
            "{} has no mailbox; run `muster relay init --agent NAME --clone URL` or `muster relay setup-local`",
            home.display()
        );
        Ok(Self { folder: home.join("relay"), config: Config::load(&file)? })
    }

    /// Joins the store on `branch` of `url`, and starts that branch if it is missing. With no `url`, the remote is a
    /// new repository in the home. Running it again keeps the store, keys and other settings.
    pub async fn init(home: &Path, agent: &str, url: Option<&str>, branch: &str) -> Result<Self> {
        names::check_name(agent)?;
        let folder = std::path::absolute(home.join("relay")).at(home)?;
        fs::create_dir_all(&folder).at(&folder)?;
        let url =
            url.map(|url| fs::canonicalize(url).map_or_else(|_| url.to_owned(), |path| path.display().to_string()));
        let root = folder.join("store");
        if root.exists() {
            let store = repo::open(&root)?;
            let (old_url, old_branch) = (sync::origin(&store)?, Checkout::at(&root)?.branch);
            require!(
                url.is_none_or(|url| url == old_url) && old_branch == branch,
                "this home already uses the branch {old_branch} of {old_url}; to change that, sync and then remove {}",
                root.display()
            );
        } else {
            let url = match url {
                Some(url) => url,
                None => git2::Repository::init_bare(folder.join("remote.git"))?
                    .path()
                    .components()
                    .as_path()
                    .display()
                    .to_string(),
            };
            // A store that could not reach its remote is not left behind.
            let scratch = tempfile::tempdir_in(&folder).at(&folder)?;
            let draft = scratch.path().join("store");
            sync::create(&draft, agent, &url, branch)?;
            let store = Store::open(draft.clone(), branch).await?;
            store.pull().await?;
            store.commit_all().await?;
            store.sync().await?;
            fs::rename(&draft, &root).at(&root)?;
        }
        config::edit(&Self::config_file(home), |document| {
            for (key, value) in [("agent", agent), ("branch", branch)] {
                if document.get(key).and_then(|item| item.as_str()) != Some(value) {
                    document[key] = toml_edit::value(value);
                }
            }
        })?;
        Self::open(home)
    }

    pub fn name(&self) -> &str {
        &self.config.agent
    }

    pub fn store_path(&self) -> PathBuf {
        self.folder.join("store")
    }

    /// Waits for this machine's other users of the store.
    pub async fn store(&self) -> Result<Store> {
        let root = self.store_path();
        require!(root.join(".git").exists(), "the store {} is gone; run `muster relay init` again", root.display());
        Store::open(root, &self.config.branch).await
    }

    /// Takes no lock, so it is cheap enough to ask several times a second.
    pub fn tips(&self) -> Result<Tips> {
        Tips::read(&self.store_path(), &self.config.branch)
    }

    /// Waits until no other process is acting on this mailbox's mail.
    pub async fn turn(&self) -> Result<files::Lock> {
        files::lock(self.folder.join("watch.lock")).await
    }

    /// Waits until no other process is accepting a result.
    pub async fn accept_turn(&self) -> Result<files::Lock> {
        files::lock(self.folder.join("accept.lock")).await
    }

    pub fn signers(&self) -> Signers {
        Signers(self.folder.join("allowed_signers"))
    }

    pub fn key_path(&self) -> PathBuf {
        self.folder.join("keys").join(format!("{}_ed25519", self.name()))
    }

    pub fn key(&self) -> Result<Option<SigningKey>> {
        SigningKey::load(&self.key_path())
    }

    /// This mailbox's key, made now if there is none. A key is never replaced.
    pub fn keygen(&self) -> Result<SigningKey> {
        self.key()?.map_or_else(|| SigningKey::create(&self.key_path(), self.name()), Ok)
    }

    /// Checks `envelope`, and signs it if this mailbox has a key.
    pub fn seal(&self, envelope: Envelope) -> Result<Mail> {
        envelope.seal(self.key()?.as_ref())
    }

    /// Delivers `envelope`. Of a task we keep a record, against which its result is checked; `from` is the checkout
    /// that it was sent from.
    pub fn send(&self, store: &Store, envelope: Envelope, from: Option<Checkout>) -> Result<Mail> {
        let mail = self.seal(envelope)?;
        if mail.kind == Kind::Task {
            let field = |name: &str| Some(mail.dispatch.as_ref()?[name].as_str()?.to_owned());
            let repo = field("repo").or_else(|| mail.project.clone());
            let sent = Sent { at: mail.created_at, to: mail.to.clone(), repo, base: field("base"), from, tried: false };
            self.sent().put(&mail.id, &sent)?;
        }
        store.deliver(&mail)?;
        Ok(mail)
    }

    /// Gives one answer to several questions and closes them. If any cannot take it, nothing is sent.
    pub fn answer(&self, store: &Store, ids: &[String], answer: &Answer) -> Result<Vec<Mail>> {
        let mut replies = Vec::new();
        for (index, id) in ids.iter().enumerate() {
            require!(!ids[..index].contains(id), "{id} is named twice");
            let (state, mail) = store.get(self.name(), id)?;
            require!(mail.kind == Kind::Question, "{id} is a {}, not a question", mail.kind);
            require!(state != State::Done, "the question {id} is closed");
            let question = mail.question.clone().unwrap_or_default();
            question.check(answer).map_err(|error| Error::Invalid(format!("{id}: {error}")))?;
            let mut reply = mail.respond(Kind::Reply, "Re", &answer.body());
            reply.project.clone_from(&mail.project);
            replies.push(self.seal(reply)?);
        }
        for (id, reply) in ids.iter().zip(&replies) {
            store.deliver(reply)?;
            store.advance(self.name(), id, State::Done)?;
        }
        Ok(replies)
    }

    /// Tells the sender of `mail` what became of it, in a note whose subject starts with `verdict`, and closes it.
    pub fn settle(&self, store: &Store, mail: &Mail, verdict: Verdict, reason: &str) -> Result<Mail> {
        let reason = &reason[..reason.floor_char_boundary(100_000)];
        let note = self.send(store, mail.respond(Kind::Note, verdict.as_str(), reason), None)?;
        store.advance(self.name(), &mail.id, State::Done)?;
        store.audit(verdict.as_str(), serde_json::json!({"mail": mail.id, "from": mail.from, "reason": reason}))?;
        Ok(note)
    }

    pub(crate) fn ledger<T: Serialize + DeserializeOwned>(&self, name: &str) -> Ledger<T> {
        Ledger::new(self.folder.join("records").join(name))
    }
}

crate::envelope::words!(Verdict { Accepted = "accepted", Rejected = "rejected", Refused = "refused" });
