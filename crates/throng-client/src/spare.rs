//! The way to another node's edge with a ready ticket: a spare, or one that a lobby gave.

use std::sync::Arc;
use std::time::Duration;

use throng_core::Game;
use throng_core::wire::message::Spare;
use throng_lobby::client::Error;

use crate::joining::{Answer, Pass};
use crate::remote::decode_hashes;
use crate::{Errand, Players, Remote};

/// More than the nodes of any cluster. Past it they are looked up afresh.
const EDGES_MAX: usize = 1024;

impl<G: Game> Players<G> {
    /// Sets off for a player's spare edge, and says whether it had one. Any connection that it has stays meanwhile.
    pub(crate) fn take_spare(&mut self, number: usize, now: Duration) -> bool {
        let player = &mut self.players[number];
        // It stays the way out of a connection that is still open, even if this try fails.
        let spare =
            if player.connection.is_some() { player.client.spare().cloned() } else { player.client.take_spare() };
        spare.map(|spare| self.set_off(number, spare, None, now)).is_some()
    }

    /// Takes a ticket to the edge that it names. One from a lobby has a `zone`.
    pub(crate) fn set_off(&mut self, number: usize, spare: Spare, zone: Option<String>, now: Duration) {
        if let Some(Some(remote)) = self.edges.get(&spare.url) {
            return self.dial_edge(number, remote.clone(), spare, zone, now);
        }
        let player = &self.players[number];
        // A crowd that has lost its edge shares one look-up.
        if self.edges.insert(spare.url.clone(), None).is_none() {
            let (url, trust, answers) = (spare.url.clone(), player.lobbies[0].trust, self.answers.0.clone());
            self.runtime.spawn(async move {
                let found = Remote::find(&url, trust).await;
                answers.send(Answer::Found(url, found.map(Arc::new))).ok();
            });
        }
        self.assign(number, Errand::Finding(spare.into(), zone));
    }

    pub(crate) fn found(&mut self, url: String, found: Result<Arc<Remote>, Error>, now: Duration) {
        if self.edges.len() > EDGES_MAX {
            self.edges.clear();
        }
        match &found {
            Ok(remote) => self.edges.insert(url.clone(), Some(remote.clone())),
            Err(_) => self.edges.remove(&url),
        };
        for number in 0..self.players.len() {
            if matches!(&self.players[number].errand, Errand::Finding(spare, _) if spare.url == url)
                && let Errand::Finding(spare, zone) = self.assign(number, Errand::None)
            {
                match &found {
                    Ok(remote) => self.dial_edge(number, remote.clone(), *spare, zone, now),
                    Err(error) if zone.is_some() => self.ask_for_here(number, error.to_string(), now),
                    Err(error) => self.edge_failed(number, error.to_string(), now),
                }
            }
        }
    }

    fn dial_edge(&mut self, number: usize, remote: Arc<Remote>, spare: Spare, zone: Option<String>, now: Duration) {
        let transport = if zone.is_some() { self.options.first_transport() } else { self.players[number].transport };
        if zone.is_some() {
            self.hang_up(number);
        }
        let certificate_hashes = decode_hashes(&spare.certificate_hashes);
        let pass = Pass { remote, ticket: spare.ticket, certificate_hashes, zone };
        self.dial(number, transport, pass.into(), now);
    }

    /// A player who still has a connection plays on, and the server will ask again.
    pub(crate) fn edge_failed(&mut self, number: usize, cause: String, now: Duration) {
        let player = &mut self.players[number];
        if player.connection.is_some() && player.wish.zone.is_none() {
            player.setback = Some(cause);
        } else if player.connection.is_some() || !self.take_spare(number, now) {
            self.retry(number, cause, now, Duration::ZERO);
        }
    }
}
