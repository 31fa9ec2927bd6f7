//! Requests that wait for an answer with the same number.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

pub struct Calls<T>(Mutex<HashMap<u64, oneshot::Sender<T>>>);

impl<T> Default for Calls<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Calls<T> {
    /// Numbers are random, so that an answer from before a restart matches nothing.
    pub fn open(&self) -> Call<'_, T> {
        let (id, (sender, answer)) = (uuid::Uuid::new_v4().as_u64_pair().1 & ((1 << 53) - 1), oneshot::channel());
        self.waiting().insert(id, sender);
        Call { calls: self, id, answer }
    }

    pub fn answer(&self, id: u64, value: T) {
        if let Some(sender) = self.waiting().remove(&id) {
            sender.send(value).ok();
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Call<'a, T> {
    calls: &'a Calls<T>,
    pub id: u64,
    pub answer: oneshot::Receiver<T>,
}

impl<T> Drop for Call<'_, T> {
    fn drop(&mut self) {
        self.calls.waiting().remove(&self.id);
    }
}
