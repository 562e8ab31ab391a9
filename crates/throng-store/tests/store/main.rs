//! The store, on real files and on throwaway PostgreSQL servers.

mod accounts;
mod backups;
mod checkpoints;
#[cfg(unix)]
mod faults;
mod fences;
mod fields;
mod folder;
mod ledger;
mod players;
#[cfg(unix)]
mod postgres;
mod rig;
mod social;
