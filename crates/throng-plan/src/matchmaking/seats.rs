//! The book of seats: who holds or was promised which, kept in step with the counts of instances, edges and parties.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::judge::Load;
use super::zone::ZoneState;
use super::{EdgeId, PlayerId};

/// A promise that a newer one replaces lasts this much longer, since the player may have just acted on it.
const SUPERSEDED_LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SeatKey {
    pub(super) player: PlayerId,
    pub(super) zone: usize,
    pub(super) number: u32,
}

/// A seat lasts while it is taken or promised. A player who asks again for their own seat makes it both.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) edge: EdgeId,
    party: Option<String>,
    is_taken: bool,
    pub(super) promised_until: Option<Duration>,
    /// The player may take the seat on the strength of an earlier promise, and still hold this one.
    is_promised_twice: bool,
    /// When the player last asked for it.
    asked_at: Duration,
    /// The player knows nothing of the promise, and so cannot act on it.
    is_unheard: bool,
}

#[derive(Debug)]
pub(super) struct Book {
    pub(super) zones: Vec<ZoneState>,
    pub(super) edges: BTreeMap<EdgeId, Load>,
    seats: BTreeMap<SeatKey, Seat>,
    expiries: BTreeSet<(Duration, SeatKey)>,
}

impl Book {
    pub(super) fn new() -> Self {
        let edges = BTreeMap::from([(0, Load::idle(Some(0)))]);
        Self { zones: Vec::new(), edges, seats: BTreeMap::new(), expiries: BTreeSet::new() }
    }

    pub(super) fn seat_count(&self) -> usize {
        self.seats.len()
    }

    pub(super) fn seats_of(&self, player: PlayerId) -> impl Iterator<Item = (SeatKey, &Seat)> {
        let seats = self.seats.range(SeatKey { player, zone: 0, number: 0 }..);
        seats.take_while(move |(key, _)| key.player == player).map(|(key, seat)| (*key, seat))
    }

    pub(super) fn set_edges(&mut self, edges: &[EdgeId]) {
        let load = |edge| Load { seats: 0, ..self.edges.get(&edge).copied().unwrap_or(Load::idle(Some(edge))) };
        self.edges = edges.iter().map(|&edge| (edge, load(edge))).collect();
        for seat in self.seats.values() {
            self.edges.entry(seat.edge).and_modify(|load| load.seats += 1);
        }
    }

    pub(super) fn promise(&mut self, key: SeatKey, edge: EdgeId, asked_at: Duration, now: Duration, until: Duration) {
        self.ensure(key, edge);
        let linger = now.saturating_add(SUPERSEDED_LINGER);
        self.change_all(key.player, |other, seat| {
            if other == key {
                seat.is_promised_twice = seat.promised_until.is_some() && !seat.is_unheard;
                (seat.edge, seat.promised_until) = (edge, Some(until));
                (seat.asked_at, seat.is_unheard) = (asked_at, false);
            } else {
                seat.promised_until = seat.promised_until.map(|until| until.min(linger));
            }
        });
    }

    /// Keeps a promise that never reached its player only until `patience` after they last asked.
    pub(super) fn mark_unheard(&mut self, key: SeatKey, patience: Duration) {
        self.change_all(key.player, |other, seat| {
            if other == key && !seat.is_promised_twice {
                seat.is_unheard = true;
                seat.promised_until =
                    seat.promised_until.map(|until| until.min(seat.asked_at.saturating_add(patience)));
            }
        });
    }

    /// Counts a seat as one of a party's, whose other seats must be in the same instance.
    pub(super) fn join_party(&mut self, key: SeatKey, code: String, gathering_until: Duration) {
        let zone = &mut self.zones[key.zone];
        let party = &mut self.seats.get_mut(&key).expect("the seat was just promised").party;
        if party.as_ref() != Some(&code) {
            zone.add_party_seat(&code, key.number, gathering_until);
            if let Some(old) = party.replace(code) {
                zone.remove_party_seat(&old);
            }
        }
    }

    pub(super) fn take(&mut self, key: SeatKey) {
        self.ensure(key, *self.edges.keys().next().expect("there is always an edge"));
        self.change_all(key.player, |other, seat| {
            seat.is_taken = other == key;
            seat.promised_until.take_if(|_| other == key && !std::mem::take(&mut seat.is_promised_twice));
        });
    }

    pub(super) fn move_to_edge(&mut self, player: PlayerId, edge: EdgeId) {
        self.change_all(player, |_, seat| seat.edge = edge);
    }

    pub(super) fn leave(&mut self, player: PlayerId) {
        self.change_all(player, |_, seat| seat.is_taken = false);
    }

    pub(super) fn next_expiry(&self) -> Option<Duration> {
        self.expiries.first().map(|&(at, _)| at)
    }

    pub(super) fn expire(&mut self, now: Duration) {
        while let Some(&(_, key)) = self.expiries.first().filter(|(at, _)| *at <= now) {
            self.change(key, |seat| seat.promised_until = None);
        }
    }

    fn ensure(&mut self, key: SeatKey, edge: EdgeId) {
        self.seats.entry(key).or_insert_with(|| {
            let instance = self.zones[key.zone].instances.entry(key.number).or_default();
            instance.load.seats += 1;
            instance.empty_since = None;
            self.edges.entry(edge).and_modify(|load| load.seats += 1);
            Seat {
                edge,
                party: None,
                is_taken: false,
                promised_until: None,
                is_promised_twice: false,
                asked_at: Duration::ZERO,
                is_unheard: false,
            }
        });
    }

    fn change_all(&mut self, player: PlayerId, mut change: impl FnMut(SeatKey, &mut Seat)) {
        for key in self.seats_of(player).map(|(key, _)| key).collect::<Vec<_>>() {
            self.change(key, |seat| change(key, seat));
        }
    }

    /// Takes a seat out of every count, changes it, and counts it in again unless it has ended.
    fn change(&mut self, key: SeatKey, change: impl FnOnce(&mut Seat)) {
        let (seat, zone) = (self.seats.get_mut(&key).expect("the key came from the book"), &mut self.zones[key.zone]);
        let instance = zone.instances.get_mut(&key.number).expect("an instance with a seat stays open");
        instance.population -= u32::from(seat.is_taken);
        self.edges.entry(seat.edge).and_modify(|load| load.seats -= 1);
        if let Some(at) = seat.promised_until {
            self.expiries.remove(&(at, key));
        }
        change(seat);
        if seat.is_taken || seat.promised_until.is_some() {
            instance.population += u32::from(seat.is_taken);
            self.edges.entry(seat.edge).and_modify(|load| load.seats += 1);
            self.expiries.extend(seat.promised_until.map(|at| (at, key)));
            return;
        }
        instance.load.seats -= 1;
        if let Some(code) = self.seats.remove(&key).and_then(|seat| seat.party) {
            zone.remove_party_seat(&code);
        }
        zone.stir();
    }
}
