//! A signed mailbox kept in git.
