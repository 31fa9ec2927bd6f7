//! The types that Muster's server, daemon and clients exchange.
