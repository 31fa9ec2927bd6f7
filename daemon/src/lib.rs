//! Muster's worker.
