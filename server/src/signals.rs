//! Wakes those who wait on a goal or a task. A signal carries nothing: the waiter reads the store again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

/// The key that is raised when a token is revoked.
pub const TOKENS: &str = "tokens";
/// The key that is raised when a daemon or its offer changes.
pub const DAEMONS: &str = "daemons";
/// The key that is raised when a notification is stored.
pub const NOTIFICATIONS: &str = "notifications";

#[derive(Clone, Default)]
pub struct Signals(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

impl Signals {
    /// Subscribe before reading, so that no change falls between the read and the wait.
    pub fn subscribe(&self, key: &str) -> Subscription {
        let receiver = self.keys().entry(key.into()).or_default().subscribe();
        Subscription { signals: self.clone(), key: key.into(), receiver }
    }

    pub fn raise(&self, key: &str) {
        if let Some(sender) = self.keys().get(key) {
            sender.send_replace(());
        }
    }

    /// Raises a goal's key and those of its tasks.
    pub fn raise_within(&self, goal: &str) {
        self.keys().iter().filter(|(key, _)| key.starts_with(goal)).for_each(|(_, sender)| sender.send_replace(()));
    }

    /// For when changes may have been missed.
    pub fn raise_all(&self) {
        self.keys().values().for_each(|sender| sender.send_replace(()));
    }

    fn keys(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Subscription {
    signals: Signals,
    key: String,
    receiver: watch::Receiver<()>,
}

impl Subscription {
    pub async fn raised(&mut self) {
        // The sender lives as long as any subscription does.
        self.receiver.changed().await.ok();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut keys = self.signals.keys();
        if keys.get(&self.key).is_some_and(|sender| sender.receiver_count() == 1) {
            keys.remove(&self.key);
        }
    }
}
