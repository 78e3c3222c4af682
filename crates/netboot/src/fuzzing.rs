//! Entry points for the targets in `fuzz/`.

pub use crate::advert::fuzz as solicitation;
pub use crate::dhcp::fuzzing::exchange as dhcp;
pub use crate::iso::fuzz as range;
pub use crate::tftp::fuzz as tftp;
