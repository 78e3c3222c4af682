//! RMCP+ messages and sessions, for both ends, without sockets.
