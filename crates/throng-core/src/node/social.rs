//! Carries chat and other social news between the lobby, the edge and the other nodes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use throng_wire::EntityId;

use super::{Node, Outlet};
use crate::cluster::peer::Peer;
use crate::social::{Encoded, Hearers, Order, Report};
use crate::{Game, Seen, admission};

/// A line on its way to every edge.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Speech<G: Game> {
    speaker: EntityId,
    /// For a line to those near: where the speaker is, and who may see them.
    body: Option<Seen<G>>,
    hearers: Hearers,
    line: Encoded,
}

impl<G: Game> Node<G> {
    pub(super) fn handle_social(&mut self, order: Order) {
        match order {
            Order::Say(speaker, hearers, line) => {
                let body = self.plot_near(&hearers).and_then(|plot| {
                    let running = &self.plots[&plot];
                    self.edge.speaker(speaker, (running.board, running.world.scene()))
                });
                let speech = Speech { speaker, body, hearers, line };
                self.hear_speech(&speech);
                self.tell_other_nodes(&Peer::Speech(Box::new(speech)));
            }
            Order::Tell(accounts, news) => self.edge.tell_news(&accounts, &news),
            Order::Mute(account, muted) => self.edge.set_muted(account, muted),
            Order::Announce(accounts) => {
                self.tell_other_nodes(&Peer::Report(admission::Report::Social(Report::Changed(accounts))));
            }
        }
    }

    fn tell_other_nodes(&mut self, message: &Peer<G>) {
        self.contacts.keys().for_each(|&node| self.post.send(node, message));
    }

    fn plot_near(&self, hearers: &Hearers) -> Option<u64> {
        let Hearers::Near(instance, _) = hearers else { return None };
        self.table.plot_of(instance).filter(|plot| self.plots.contains_key(plot))
    }

    pub(super) fn hear_speech(&mut self, Speech { speaker, body, hearers, line }: &Speech<G>) {
        let running = self.plot_near(hearers).map(|plot| &self.plots[&plot]);
        let place = body.as_ref().zip(running.map(|running| (running.board, &**running.world.scene())));
        self.edge.deliver_line(&self.game, (*speaker, hearers, line), place);
    }

    /// Along with the snapshots, so that both can share a UDP packet.
    pub(super) fn send_talk(&mut self, now: Duration, out: &mut impl Outlet) {
        if !self.is_cut_off() {
            self.edge.send_talk(now, out, |report| self.reports.push_back(admission::Report::Social(report)));
        }
    }
}
