//! What can go wrong, sorted by who can mend it.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use muster_engine::Refusal;
use muster_protocol::api::Problem;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal or a fault. Its text names the cause and the mend.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("the request is larger than the limit of 16 MB")]
    TooLarge,
    /// Trying again later may work.
    #[error("{0}")]
    Unavailable(String),
    #[error("the server's disk is full, so work is paused; nothing is lost, and it goes on once you free some space")]
    DiskFull,
    #[error("{0}")]
    Internal(String),
}

impl Error {
    fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    pub(crate) fn stopping() -> Self {
        Self::Unavailable("the server is stopping; try again when it is back".into())
    }

    /// For `map_err`: a failure to use a file.
    pub(crate) fn at(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Internal(format!("cannot use {}: {cause}", path.display()))
    }
}

pub(crate) const PROBLEM_TYPE: &str = "application/problem+json";

/// An RFC 9457 response.
pub(crate) fn problem(status: StatusCode, detail: String) -> Response {
    let title = status.canonical_reason().unwrap_or("Error").into();
    let body = Problem { kind: "about:blank".into(), title, status: status.as_u16(), detail };
    let mut response = (status, [(header::CONTENT_TYPE, PROBLEM_TYPE)], axum::Json(body)).into_response();
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer"));
    }
    response
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if let Self::Internal(cause) = &self {
            tracing::error!("a request failed: {cause}");
        }
        problem(self.status(), self.to_string())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(text) => Self::Invalid(text),
            Refusal::NotFound(text) => Self::NotFound(text),
            Refusal::Conflict(text) => Self::Conflict(text),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            _ if muster_host::disk::is_full(&error) => Self::DiskFull,
            sqlx::Error::ColumnDecode { .. } => Self::Internal(format!("the database holds a damaged row: {error}")),
            _ => Self::Unavailable(format!("cannot use the database: {error}")),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Internal(format!("the database holds a damaged row: {error}"))
    }
}

impl From<muster_host::home::HomeError> for Error {
    fn from(error: muster_host::home::HomeError) -> Self {
        Self::Conflict(error.to_string())
    }
}
