//! Muster's control plane.
