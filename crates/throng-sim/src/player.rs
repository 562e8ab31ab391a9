use std::time::Duration;

use throng_core::admission::{Instance, Ticket};
use throng_core::bot::Bot;
use throng_core::client::{Client, Happening};
use throng_core::node::Connection;
use throng_core::wire::hosted::RideId;
use throng_core::{EntityId, Game, Input};

use crate::Conditions;

/// What passed between a player's client and the network, for replaying through another client.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Traffic<A> {
    /// It started on a new connection.
    Connected(Ticket),
    /// It was given a packet.
    Received(Vec<u8>),
    /// It was polled, took these inputs, and sent this packet if any.
    Polled { inputs: Vec<Input<A>>, packet: Option<Vec<u8>> },
}

/// A person at a client, which resumes by itself as the real ones do.
pub struct Player<G: Game> {
    /// The account, and so the avatar.
    pub account: EntityId,
    /// Their client.
    pub client: Client<G>,
    /// What they hold the controls at, unless a bot has them.
    pub input: Input<G::Action>,
    /// A script at the controls.
    pub bot: Option<Box<dyn Bot<G>>>,
    /// What the server has said, unless a bot heard it.
    pub heard: Vec<Happening<G::Event, G::Notice>>,
    /// Their link.
    pub conditions: Conditions,
    /// While set, the client neither runs nor is given packets, like a suspended tab.
    pub is_frozen: bool,
    /// Set it to `Some` to have their traffic noted here, with its times.
    pub traffic: Option<Vec<(Duration, Traffic<G::Action>)>>,
    /// The machine whose lobby they try first.
    pub lobby: usize,
    /// How many times they have lost their connection, or been urged to move.
    pub moves: u32,
    /// What its tickets say: an [`Order::SignOut`](throng_core::admission::Order::SignOut) with a higher serial ends them.
    pub sign_outs_seen: u64,
    pub(crate) is_urged: bool,
    pub(crate) name: String,
    pub(crate) destination: Instance,
    pub(crate) connection: Option<Connection>,
    /// Its connections to relays.
    pub(crate) rides: Vec<(RideId, Connection)>,
    pub(crate) connect_at: Option<Duration>,
}

impl<G: Game> Player<G> {
    pub(crate) fn note(&mut self, now: Duration, traffic: impl FnOnce() -> Traffic<G::Action>) {
        self.traffic.iter_mut().zip(Some(traffic)).for_each(|(log, traffic)| log.push((now, traffic())));
    }

    /// Lets the player hear and act, and says whether that filled `packet`.
    pub(crate) fn poll(&mut self, now: Duration, packet: &mut Vec<u8>) -> bool {
        while let Some(happening) = self.client.poll_happening() {
            match (happening, &mut self.bot) {
                (Happening::Travel(zone), _) => {
                    (self.destination, self.connect_at) = (Instance { zone, number: 0 }, Some(now));
                }
                (Happening::Move, _) => self.is_urged = true,
                (happening, Some(bot)) => bot.hear(&mut self.client, happening),
                (happening, None) => self.heard.push(happening),
            }
        }
        let mut inputs = Vec::new();
        let sends = self.client.poll_transmit(now, packet, |client| {
            let input = self.bot.as_mut().map_or(self.input, |bot| bot.act(client, now));
            inputs.push(input);
            input
        });
        self.note(now, || Traffic::Polled { inputs, packet: sends.then(|| packet.clone()) });
        sends
    }
}
