//! Between an edge's seats and their avatars' pilots.

use std::time::Duration;

use throng_wire::EntityId;
use throng_wire::packet::Farewell;

use super::link::{Link, Phase};
use super::seat::Seat;
use super::{Edge, Outlet};
use crate::Game;
use crate::admission::Admission;
use crate::cluster::{Feed, NodeId, PlotId, Rank, Word};

/// A seat with nothing new still feeds its pilot this often, which keeps the avatar in the world.
const KEEPALIVE_TICKS: u64 = 3;

/// A seat that feeds its pilot.
pub(crate) struct Feeding<'a, G: Game> {
    pub admission: &'a Admission,
    /// The node that last told of the avatar, and on which tick.
    pub steered_by: Option<(NodeId, u64)>,
    /// Its `plot` is `None` until the avatar has been seen in the seat's instance.
    pub feed: Feed<G>,
}

impl<G: Game> Seat<G> {
    pub(super) fn feed(&self, plot: Option<PlotId>) -> Feed<G> {
        let (session, (inputs, commands)) = (&self.session, self.session.undone());
        let (account, notices_taken) = (self.admission.account, session.notices_taken);
        Feed { account, rank: self.rank, session: session.id, plot, inputs, commands, notices_taken }
    }
}

impl<G: Game> Edge<G> {
    /// What an account's seat has for an avatar that is about to enter `plot`.
    pub fn first_feed(&self, account: EntityId, plot: PlotId) -> Option<Feed<G>> {
        self.by_account.get(&account).map(|&seat| self.seats[seat].feed(Some(plot)))
    }

    fn feeding(&mut self, index: usize) -> Feeding<'_, G> {
        let seat = &mut self.seats[index];
        seat.fed_on = Some(self.tick);
        let feed = seat.feed(seat.board.map(|board| self.boards[board].plot));
        Feeding { admission: &seat.admission, steered_by: seat.steered_by, feed }
    }

    /// As a tick begins: takes commands, and hands `each` the seats that have anything for their pilots. A seat
    /// has nothing until its client answers, so a hello that the client gave up on takes the avatar from nobody.
    pub fn feed_all(&mut self, mut each: impl FnMut(Feeding<G>)) {
        self.unfed.clear();
        for index in 0..self.seats.capacity() {
            let Some(seat) = self.seats.get_mut(index).filter(|seat| seat.session.is_confirmed) else { continue };
            self.counters.rejected_commands += seat.session.read_commands::<G::Command>(self.tick_rate);
            let is_due = seat.fed_on.is_none_or(|fed_on| self.tick >= fed_on + KEEPALIVE_TICKS);
            // A seat that feeds between ticks is never due, but its node must see that its avatar is missing.
            let is_unheard = seat.steered_by.is_none_or(|(_, on)| self.tick > on + u64::from(self.tick_rate));
            if is_due || is_unheard || seat.board.is_none() || seat.session.has_commands_waiting() {
                each(self.feeding(index));
            }
        }
    }

    /// Whether [`Edge::feed_remote`] may have anything to hand over.
    pub fn has_unfed(&self) -> bool {
        !self.unfed.is_empty()
    }

    /// Between ticks: hands `each` the seats with new inputs for pilots on other nodes, whose ticks will not wait.
    pub fn feed_remote(&mut self, mut each: impl FnMut(Feeding<G>)) {
        while let Some(index) = self.unfed.pop() {
            if self.seats.get(index).is_some_and(|seat| seat.fed_on.is_none() && seat.session.is_confirmed) {
                each(self.feeding(index));
            }
        }
    }

    /// Takes what a pilot on `node` says of the tick that is being published, or of an earlier one that came late.
    pub fn hear(&mut self, node: NodeId, mut word: Word<G>, kept: u64) {
        let Some(seat) = self.by_account.get(&word.avatar.id).map(|&seat| &mut self.seats[seat]) else { return };
        if word.session != seat.session.id {
            return;
        }
        seat.session.hear(&mut word, kept);
        let is_wanted = |board: &super::Board<G>| board.plot == word.plot && board.instance == seat.admission.instance;
        let board = seat.board.or_else(|| self.boards.iter().find(|(_, board)| is_wanted(board)).map(|(key, _)| key));
        let Some(key) = board.filter(|&key| word.rank == seat.rank && self.boards[key].plot == word.plot) else {
            return;
        };
        (seat.board, seat.steered_by) = (Some(key), Some((node, self.tick)));
        seat.welcome(&mut self.boards[key]);
        if let Some(Link { phase: Phase::Viewing(viewer), homing, .. }) = &mut seat.link {
            let (board, to) = (&mut self.boards[key], word.avatar.position);
            let moved = board.viewers[*viewer].me.as_ref().map(|me| me.position.to(to).length_squared());
            if moved > Some(board.stage.zone.view_radius.powi(2)) {
                homing.leapt_on = Some(self.tick);
            }
            board.look(*viewer as u32, &word.avatar);
        }
    }

    /// Has a seat ask the store for its avatar without waiting to miss it.
    pub fn expect_reload(&mut self, account: EntityId) {
        self.by_account.get(&account).inspect(|&&seat| self.seats[seat].steered_by = None);
    }

    /// Sends away a connection that has lost its avatar to a later one.
    pub fn outranked(&mut self, now: Duration, account: EntityId, [loser, winner]: [Rank; 2], out: &mut impl Outlet) {
        if let Some(&seat) = self.by_account.get(&account).filter(|&&seat| self.seats[seat].rank == loser) {
            // Within one login, the winner may be a hello that the same client gave up on: it should come back.
            // Two logins on one tick look alike, but for both being on their first connection.
            let are_both_first = loser.accepted == loser.login && winner.accepted == winner.login;
            let farewell =
                if loser.login == winner.login && !are_both_first { Farewell::Silent } else { Farewell::Replaced };
            self.remove_seat(seat, now, Some(farewell), out);
        }
    }
}
