//! Runs a Throng game, its players and its store on virtual time and a seeded, lossy network.
//!
//! The nodes and the clients are the state machines that the real server and bots run. A [`Simulation`] checks on
//! every tick that each body has one owner, and on request that views have converged and items are conserved. The same
//! seed always gives the same run.

mod chat;
mod checks;
mod driver;
mod hosts;
mod job_threads;
mod machines;
mod meters;
mod network;
mod player;
mod simulation;
mod store;

pub use checks::Violation;
pub use hosts::{Meddler, Volunteer, Way};
pub use machines::{Etcd, Machine, Power};
pub use meters::Meter;
pub use network::Conditions;
pub use player::{Player, Traffic};
pub use simulation::{Settings, Simulation};
pub use store::MemoryStore;
