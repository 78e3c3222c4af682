//! Image import and the chunk store.
