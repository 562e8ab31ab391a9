//! A server for massively multiplayer games.
//!
//! A game implements [`Game`] for its rules and [`Launch`] for its name, page and bots. Then [`main`] is its whole
//! program, with the commands `serve`, `bots` and `host`. A native client plays through [`connect`], and volunteers
//! its machine through [`host`].
//!
//! ```no_run
//! use throng::{Entity, Game, Launch, Step, Workload, Zone};
//!
//! struct Stroll;
//!
//! impl Game for Stroll {
//!     type Body = ();
//!     type Memory = ();
//!     type Action = ();
//!     type Event = ();
//!     type Message = ();
//!     type Command = ();
//!     type Notice = ();
//!
//!     fn zones(&self) -> Vec<Zone> {
//!         vec![Zone::new("park", [500.0, 500.0])]
//!     }
//!
//!     fn step(&self, me: &mut Entity<Self>, cx: &mut Step<Self>) {}
//! }
//!
//! impl Launch for Stroll {
//!     const NAME: &str = "Stroll";
//!
//!     fn new(_: Option<Workload>) -> Self {
//!         Self
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     throng::main::<Stroll>()
//! }
//! ```

mod backup;
mod bots;
mod command_line;
mod console;
mod demo;
mod doctor;
pub mod host;
mod launch;
mod migrate;
mod new;
mod process;
mod recording;
mod schema;
mod serve;

pub use command_line::{main, main_with};
#[doc(hidden)]
pub use include_dir;
pub use launch::{Launch, Page, Workload};
pub use throng_client as connect;
pub use throng_core::*;
pub use throng_lobby as lobby;
pub use throng_store::SavedChange;
