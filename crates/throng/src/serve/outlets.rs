//! Where a node's packets and messages go.

use std::time::Instant;

use throng_cluster::Links;
use throng_net::Server;

use super::lag::Lag;
use crate::cluster::NodeId;
use crate::node::{Connection, Outlet};

/// A packet on a connection or, with `None`, its end.
pub type Passage = (Connection, Option<Vec<u8>>);

pub struct Transport<'a> {
    pub server: &'a mut Server,
    /// `None` for a server on its own.
    pub links: Option<&'a Links>,
    pub(super) lag: Option<&'a mut Lag>,
}

impl<'a> Transport<'a> {
    /// With no other nodes, and no lag.
    pub fn direct(server: &'a mut Server) -> Self {
        Self { server, links: None, lag: None }
    }

    fn pass(&mut self, (connection, packet): Passage) {
        match packet {
            Some(packet) => self.send(connection, &packet),
            None => self.close(connection),
        }
    }

    /// Sends what the lag has held back, as far as it is due.
    pub(super) fn release(&mut self, now: impl Fn() -> Instant) {
        while let Some(due) = self.lag.as_mut().and_then(|lag| lag.outbound.poll(now())) {
            Transport::direct(self.server).pass(due);
        }
    }
}

impl Outlet for Transport<'_> {
    fn send(&mut self, connection: Connection, packet: &[u8]) {
        match &mut self.lag {
            None => self.server.send(connection, packet),
            Some(lag) => lag.outbound.carry(Instant::now(), connection, packet),
        }
    }

    fn close(&mut self, connection: Connection) {
        match &mut self.lag {
            None => self.server.close(connection),
            Some(lag) => lag.outbound.close(Instant::now(), connection),
        }
    }

    fn is_backed_up(&mut self, connection: Connection) -> bool {
        self.server.is_backed_up(connection)
    }

    fn send_to_node(&mut self, to: NodeId, message: &[u8]) {
        self.links.inspect(|links| links.send(to, message));
    }
}

/// The node's few answers to hellos and goodbyes, held while the transport is reading.
pub struct Answers<'a> {
    held: Vec<Passage>,
    links: Option<&'a Links>,
}

impl<'a> Answers<'a> {
    pub fn new(links: Option<&'a Links>) -> Self {
        Self { held: Vec::new(), links }
    }

    pub fn pass_to(self, out: &mut Transport) {
        self.held.into_iter().for_each(|answer| out.pass(answer));
    }
}

impl Outlet for Answers<'_> {
    fn send(&mut self, connection: Connection, packet: &[u8]) {
        self.held.push((connection, Some(packet.into())));
    }

    fn close(&mut self, connection: Connection) {
        self.held.push((connection, None));
    }

    fn send_to_node(&mut self, to: NodeId, message: &[u8]) {
        self.links.inspect(|links| links.send(to, message));
    }
}
