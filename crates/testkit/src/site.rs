//! A web site on loopback.

use std::sync::{Arc, Mutex, PoisonError};

use axum::response::Html;

/// Answers every request with one page. It stops when dropped.
pub struct Site {
    url: String,
    received: Arc<Mutex<String>>,
    task: tokio::task::JoinHandle<()>,
}

impl Site {
    pub fn serve(page: &'static str) -> Self {
        let (listener, address) = crate::listen();
        let received = Arc::new(Mutex::new(String::new()));
        let bodies = received.clone();
        let app = axum::Router::new().fallback(move |body: String| async move {
            bodies.lock().unwrap_or_else(PoisonError::into_inner).push_str(&body);
            Html(page)
        });
        let task = crate::RUNTIME.spawn(async { axum::serve(listener, app).await.expect("serve the site") });
        Self { url: format!("http://{address}"), received, task }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The bodies of the requests so far, one after another.
    pub fn received(&self) -> String {
        self.received.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.task.abort();
    }
}
