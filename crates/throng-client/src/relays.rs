//! Players' connections to the relays that the server has put them on.

use std::time::Duration;

use throng_core::Game;
use throng_core::client::Path;
use throng_core::wire::hosted::RideId;
use throng_net::{ConnectionId, Event, Target};

use crate::remote::decode_hashes;
use crate::{Player, Players, Transport};

impl<G: Game> Player<G> {
    pub(crate) fn ride_on(&self, connection: ConnectionId) -> Option<RideId> {
        self.rides.iter().find(|(_, id)| *id == connection).map(|&(ride, _)| ride)
    }

    /// Takes an event of a connection to a relay, and says whether it told of the avatar on a new tick.
    pub(crate) fn hear_relay(&mut self, ride: RideId, event: Event, now: Duration) -> bool {
        match event {
            Event::Packet { bytes, .. } => return self.client.handle_relayed(now, ride, bytes) == Ok(true),
            Event::Closed { .. } => self.client.relay_closed(ride),
            Event::Opened { .. } => {}
        }
        false
    }
}

impl<G: Game> Players<G> {
    /// Sends the packet that a player's client has just made, by the paths that it chooses.
    pub(crate) fn route(&mut self, number: usize, now: Duration) {
        let Player { client, connection: Some(node), rides, .. } = &mut self.players[number] else { return };
        client.route(now, &self.packet, |path, packet| match path {
            Path::Node => self.pool.send(*node, packet),
            Path::Relay(ride) => rides.iter().filter(|it| it.0 == ride).for_each(|&(_, id)| self.pool.send(id, packet)),
        });
        self.follow_invitations(number);
    }

    /// Opens and closes connections to relays until they are those that the client wants.
    pub(crate) fn follow_invitations(&mut self, number: usize) {
        let Player { client, rides, transport, .. } = &mut self.players[number];
        for (_, id) in rides.extract_if(.., |(ride, _)| client.invitations().all(|it| it.ride != *ride)) {
            self.by_connection.remove(&id);
            self.pool.close(id);
        }
        let Some(new) = client.invitations().find(|it| rides.iter().all(|(ride, _)| *ride != it.ride)) else { return };
        let certificate_hashes = decode_hashes(&new.certificate_hashes);
        let (ride, target) = (new.ride, Target::WebTransport { address: new.address, certificate_hashes });
        // Where UDP does not reach the node, it will reach no relay.
        match (*transport == Transport::WebTransport).then(|| self.pool.connect(&target)) {
            Some(Ok(id)) => {
                rides.push((ride, id));
                self.by_connection.insert(id, number);
            }
            _ => client.relay_closed(ride),
        }
    }
}
