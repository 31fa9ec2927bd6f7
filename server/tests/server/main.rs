//! The server, with a real database and real sockets, and daemons played by the tests.

mod openapi;
