//! The engine, driven through its public inputs.

#![allow(clippy::unwrap_used)]

mod delivery;
mod driver;
mod planning;
mod rework;
mod simulation;
mod steering;
