//! Recordings of a live world: `serve --record` writes one, and `replay` runs it again.

mod format;
mod recorder;
pub mod replay;

pub use recorder::{Flags, Recorder};
