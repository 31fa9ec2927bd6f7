//! The server, with a real database and real sockets, and daemons played by the tests.

// Clippy lets only `#[test]` functions unwrap, and these tests share their bodies between two databases.
#![allow(clippy::unwrap_used)]

/// Runs each function as a test on SQLite, and as one on PostgreSQL.
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name($crate::rig::Rig::sqlite());
            }

            #[test]
            fn postgres() {
                super::$name($crate::rig::Rig::postgres());
            }
        }
    )+};
}

mod access;
mod cluster;
mod copies;
mod daemon;
mod goals;
mod leases;
mod openapi;
mod people;
mod rig;
mod streams;
