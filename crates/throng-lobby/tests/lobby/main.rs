//! The lobby and its client, over real sockets and a real store. The tests play the node.

mod accounts;
mod http;
mod issuers;
mod joining;
mod own_account;
mod players;
mod rig;
mod tls;
