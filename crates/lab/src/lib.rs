//! Virtual and simulated machines, virtual BMCs and demo images.
