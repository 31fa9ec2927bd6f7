use crate::model::ModelError;

/// Why a run, or loading something for one, stopped. A tool's failure is not here: the model reads it as data.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The model could not be reached, or refused the request.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The model was still calling tools at the turn limit.
    #[error("the agent had not finished after {0} turns; raise the turn limit or split the task")]
    TurnLimit(usize),
    /// The run's cancellation token fired.
    #[error("the run was cancelled")]
    Cancelled,
    /// The final reply did not fit the schema, even after the model was asked again.
    #[error("the model's reply does not fit the schema: {problem}")]
    InvalidReply {
        /// What is wrong with it.
        problem: String,
        /// The reply as the model wrote it.
        text: String,
    },
    /// Something that the caller supplied cannot be used: a setting, a file, a skill or a plan.
    #[error("{0}")]
    Input(String),
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An [`Error::Input`] that says where the fault is.
    pub(crate) fn at(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Input(format!("{place}: {cause}"))
    }
}

impl From<muster_formats::read::ReadError> for Error {
    fn from(error: muster_formats::read::ReadError) -> Self {
        Self::Input(error.to_string())
    }
}

/// An error with its causes, which HTTP and MCP clients leave out of their own message.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
