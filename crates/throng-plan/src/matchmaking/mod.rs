//! Who plays in which instance of a zone, and through which edge: a state machine with no I/O and no clock.
//!
//! Tell the [`Matchmaker`] what happens, then [`poll`](Matchmaker::poll) it at its
//! [`next_deadline`](Matchmaker::next_deadline), which any call may bring forward. Times are durations since any fixed
//! moment.
//!
//! ```
//! use std::time::Duration;
//! use throng_plan::matchmaking::{Decision, Instance, Joiner, Matchmaker, Settings, Zone};
//!
//! let mut matchmaker = Matchmaker::new(Settings::default());
//! matchmaker.set_zone("duel", Zone::new(1, 1))?;
//! matchmaker.submit(Duration::ZERO, Joiner::new(7, "duel"));
//! matchmaker.submit(Duration::ZERO, Joiner::new(8, "duel"));
//!
//! let now = matchmaker.next_deadline().unwrap();
//! let instance = Instance { zone: "duel".into(), number: 0 };
//! let placed = |player| Decision::Placed { player, instance: instance.clone(), edge: 0 };
//! assert_eq!(matchmaker.poll(now), [placed(7), Decision::Queued { player: 8, place: 1 }]);
//!
//! matchmaker.seated(7, &instance);
//! matchmaker.left(7);
//! assert_eq!(matchmaker.poll(now), [placed(8)]);
//! # Ok::<(), throng_plan::matchmaking::Error>(())
//! ```
//!
//! The rules may use any of three inputs, for an instance among its zone's or an edge among all edges:
//!
//! | Input | Meaning |
//! |---|---|
//! | `distance` | the joiner's measured distance in ms, or 0 if they measured nothing |
//! | `utilization` | its share of the seats that are taken or reserved, minus 1/N |
//! | `time_ratio` | its trip time now over its trip time with no load |

mod batch;
mod judge;
mod seats;
mod types;
mod zone;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::fuzzy::Rules;
use judge::{Distances, Judge, Load};
use seats::{Book, SeatKey};
pub use types::{
    Decision, EdgeId, Error, Instance, Joiner, Occupancy, PARTY_CODE_BYTES_MAX, PlayerId, Refusal, Settings, Zone,
};
use zone::{Request, Turn, ZoneState};

/// How often those in line are told of a new place.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// Assigns joiners to instances and edges, and keeps the books of seats and lines.
#[derive(Debug)]
pub struct Matchmaker {
    settings: Settings,
    judge: Judge,
    book: Book,
    zones_by_name: BTreeMap<String, usize>,
    /// Each waiting player's zone and turn.
    waiting: BTreeMap<PlayerId, (usize, Turn)>,
    next_turn: Turn,
    review_at: Duration,
    /// The most seats of each edge that has said.
    rooms: BTreeMap<EdgeId, u32>,
    decisions: Vec<Decision>,
}

impl Matchmaker {
    /// A matchmaker with Wong's rules, edge 0 and no zones.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            judge: Judge::new(Rules::wong()).expect("Wong's rules have Wong's inputs"),
            book: Book::new(),
            zones_by_name: BTreeMap::new(),
            waiting: BTreeMap::new(),
            next_turn: 0,
            review_at: Duration::ZERO,
            rooms: BTreeMap::new(),
            decisions: Vec::new(),
        }
    }

    /// Replaces the rules, from the next batch on. Rules with an input that is not measured are refused.
    pub fn set_rules(&mut self, rules: Rules) -> Result<(), Error> {
        self.judge = Judge::new(rules)?;
        Ok(())
    }

    /// Adds a zone, whose instance 0 is taken to be running, or changes its limits. Lower limits move nobody out.
    pub fn set_zone(&mut self, name: &str, limits: Zone) -> Result<(), Error> {
        let limits = Zone { instances_min: limits.instances_min.max(1), ..limits };
        if limits.capacity == 0 || limits.instances_min > limits.instances_max {
            return Err(Error::Limits(name.to_owned()));
        }
        let index = *self.zones_by_name.entry(name.to_owned()).or_insert_with(|| {
            self.book.zones.push(ZoneState::new(name, limits));
            self.book.zones.len() - 1
        });
        self.book.zones[index].set_limits(limits, &mut self.decisions);
        Ok(())
    }

    /// Replaces the edges that players are sent to.
    pub fn set_edges(&mut self, edges: &[EdgeId]) -> Result<(), Error> {
        if edges.is_empty() {
            return Err(Error::NoEdge);
        }
        self.book.set_edges(edges);
        self.rooms.retain(|edge, _| edges.contains(edge));
        Ok(())
    }

    /// Says that an open instance runs beside an edge, so that a joiner's distance to the edge stands for both.
    pub fn locate(&mut self, instance: &Instance, edge: EdgeId) {
        if let Some(load) = self.load_of(instance) {
            load.edge = Some(edge);
        }
    }

    /// Records an open instance's trip time, now and with no load.
    pub fn set_trip_time(&mut self, instance: &Instance, loaded: Duration, unloaded: Duration) {
        if let Some(load) = self.load_of(instance) {
            load.set_trip_time(loaded, unloaded);
        }
    }

    /// Records an edge's trip time, now and with no load.
    pub fn set_edge_trip_time(&mut self, edge: EdgeId, loaded: Duration, unloaded: Duration) {
        self.book.edges.entry(edge).and_modify(|load| load.set_trip_time(loaded, unloaded));
    }

    /// Records how many players an edge could serve. Once every edge has said, and the seats come to the sum, those who
    /// have none in any zone wait in line.
    pub fn set_edge_room(&mut self, edge: EdgeId, players: u32) {
        if self.book.edges.contains_key(&edge) {
            self.rooms.insert(edge, players);
            self.book.zones.iter_mut().for_each(ZoneState::stir);
        }
    }

    /// Asks for a seat. The answer comes from [`poll`](Self::poll), within [`Settings::batch`].
    ///
    /// It replaces the player's earlier request, whose place in line it keeps if the zone is the same. A player who has
    /// a seat in the zone is placed in it again, unless they give the code of a party that is in another instance.
    pub fn submit(&mut self, now: Duration, joiner: Joiner) {
        let player = joiner.player;
        if let Err(cause) = self.accept(now, joiner) {
            self.cancel(player);
            self.decisions.push(Decision::Refused { player, cause });
        }
    }

    /// Takes a player out of line, and says whether they were in it. A reserved seat stays until it expires.
    pub fn cancel(&mut self, player: PlayerId) -> bool {
        let Some((zone, turn)) = self.waiting.remove(&player) else { return false };
        self.book.zones[zone].dequeue(&[turn]);
        self.book.zones[zone].stir();
        true
    }

    /// The player could not be told that they were placed, and will learn of it only by asking again.
    ///
    /// They may have given up, so the seat waits no longer than their place in line would have: [`Settings::patience`].
    pub fn unheard(&mut self, player: PlayerId, instance: &Instance) {
        if let Some(&zone) = self.zones_by_name.get(&instance.zone) {
            let patience = self.settings.patience.unwrap_or(Duration::MAX);
            self.book.mark_unheard(SeatKey { player, zone, number: instance.number }, patience);
        }
    }

    /// The player has taken a seat in this instance, and so has left any other.
    ///
    /// This is believed even without a reservation, so a new matchmaker can be told who is already playing.
    pub fn seated(&mut self, player: PlayerId, instance: &Instance) {
        match self.zones_by_name.get(&instance.zone) {
            Some(&zone) => self.book.take(SeatKey { player, zone, number: instance.number }),
            None => self.book.leave(player),
        }
    }

    /// The player connects to this edge, whichever they were placed on.
    pub fn move_to_edge(&mut self, player: PlayerId, edge: EdgeId) {
        self.book.move_to_edge(player, edge);
    }

    /// Another matchmaker has placed the player. The seat and the party count here too, so that this one can take over.
    pub fn placed(&mut self, now: Duration, player: PlayerId, instance: &Instance, party: Option<&str>, edge: EdgeId) {
        let Some(&zone) = self.zones_by_name.get(&instance.zone) else { return };
        self.cancel(player);
        let is_at_home = |code: &String| self.book.zones[zone].home_of(code).is_none_or(|home| home == instance.number);
        let party = party_code(party).ok().flatten().filter(is_at_home);
        self.reserve(now, SeatKey { player, zone, number: instance.number }, edge, now, party);
    }

    /// Counts the seats that these players have in a zone as a party's, though they were placed without its code. If
    /// the party has no instance there yet, it gets that of the first of them who has one.
    pub fn gather(&mut self, now: Duration, zone: &str, party: &str, members: &[PlayerId]) {
        let (Some(&zone), Ok(Some(code))) = (self.zones_by_name.get(zone), party_code(Some(party))) else { return };
        for &member in members {
            let home = self.book.zones[zone].home_of(&code);
            let suits = |key: &SeatKey| key.zone == zone && home.is_none_or(|home| home == key.number);
            let seat = self.book.seats_of(member).map(|(key, _)| key).find(suits);
            if let Some(key) = seat {
                self.book.join_party(key, code.clone(), now.saturating_add(self.settings.party_gathering));
            }
        }
    }

    /// The player has given up their seat. A reservation or a request that they have made since still stands.
    pub fn left(&mut self, player: PlayerId) {
        self.book.leave(player);
    }

    /// Does all that is due, and returns what was decided since the last poll.
    pub fn poll(&mut self, now: Duration) -> Vec<Decision> {
        self.book.expire(now);
        let is_review_due = self.review_at <= now;
        if is_review_due {
            self.review_at = now.saturating_add(REVIEW_INTERVAL);
        }
        for zone in 0..self.book.zones.len() {
            if is_review_due {
                self.drop_abandoned(now, zone);
            }
            if self.book.zones[zone].batch_at.take_if(|at| *at <= now).is_some() {
                self.run_batch(now, zone);
            }
            let zone = &mut self.book.zones[zone];
            zone.close_idle(now, &self.settings, &mut self.decisions);
            if is_review_due {
                zone.tell_new_places(&mut self.decisions);
            }
        }
        std::mem::take(&mut self.decisions)
    }

    /// When to poll next, which may be in the past. `None` if nothing will happen until the matchmaker is told more.
    pub fn next_deadline(&self) -> Option<Duration> {
        let is_anyone_queued = self.book.zones.iter().any(|zone| zone.line.len() > zone.unanswered.len());
        let own = [
            (!self.decisions.is_empty()).then_some(Duration::ZERO),
            is_anyone_queued.then_some(self.review_at),
            self.book.next_expiry(),
        ];
        self.book.zones.iter().map(|zone| zone.deadline(&self.settings)).chain(own).flatten().min()
    }

    /// A waiting player's place in line, from 1.
    pub fn place_in_line(&self, player: PlayerId) -> Option<usize> {
        self.waiting.get(&player).map(|&(zone, turn)| self.book.zones[zone].place_of(turn) + 1)
    }

    /// How many wait for a zone.
    pub fn waiting(&self, zone: &str) -> usize {
        self.zones_by_name.get(zone).map_or(0, |&zone| self.book.zones[zone].line.len())
    }

    /// Every open instance, zone by zone.
    pub fn instances(&self) -> impl Iterator<Item = Occupancy> {
        self.book.zones.iter().flat_map(|zone| {
            zone.instances.iter().map(|(&number, state)| Occupancy {
                instance: zone.instance(number),
                population: state.population,
                reserved: state.load.seats - state.population,
            })
        })
    }

    fn load_of(&mut self, instance: &Instance) -> Option<&mut Load> {
        let zone = &mut self.book.zones[*self.zones_by_name.get(&instance.zone)?];
        Some(&mut zone.instances.get_mut(&instance.number)?.load)
    }

    fn accept(&mut self, now: Duration, joiner: Joiner) -> Result<(), Refusal> {
        let (player, zone) = (joiner.player, *self.zones_by_name.get(&joiner.zone).ok_or(Refusal::UnknownZone)?);
        let party = party_code(joiner.party.as_deref())?;
        let distances = Distances::new(joiner.distances_ms, |edge| self.book.edges.contains_key(&edge));
        let earlier_turn = self.waiting.get(&player).filter(|earlier| earlier.0 == zone).map(|earlier| earlier.1);
        self.next_turn += 1;
        let request =
            Request { turn: earlier_turn.unwrap_or(self.next_turn), player, party, distances, asked_at: now, told: 0 };

        if let Some((number, edge)) = self.own_seat(zone, &request) {
            self.cancel(player);
            let edge = Some(edge).filter(|edge| self.book.edges.contains_key(edge));
            let edge = edge.unwrap_or_else(|| self.choose_edges(&[&request.distances])[0]);
            self.place(now, SeatKey { player, zone, number }, edge, request);
            // Friends in line may have just gained an instance to go to.
            self.book.zones[zone].stir();
            return Ok(());
        }
        if earlier_turn.is_none() {
            self.cancel(player);
            let zone = &self.book.zones[zone];
            let beyond_queue = zone.line.len().checked_sub(self.settings.queue_max);
            if beyond_queue.is_some_and(|beyond| beyond >= zone.seats_left().min(self.room_left())) {
                return Err(Refusal::QueueFull);
            }
        }
        self.waiting.insert(player, (zone, request.turn));
        let zone = &mut self.book.zones[zone];
        zone.enqueue(request);
        zone.batch_at.get_or_insert(now.saturating_add(self.settings.batch));
        Ok(())
    }

    /// The instance and edge of the player's newest seat in the zone, unless their party is elsewhere.
    fn own_seat(&self, zone: usize, request: &Request) -> Option<(u32, EdgeId)> {
        let home = request.party.as_ref().and_then(|code| self.book.zones[zone].home_of(code));
        let seats = self.book.seats_of(request.player);
        let suitable = seats.filter(|(key, _)| key.zone == zone && home.is_none_or(|home| home == key.number));
        suitable.max_by_key(|(_, seat)| seat.promised_until).map(|(key, seat)| (key.number, seat.edge))
    }

    fn run_batch(&mut self, now: Duration, zone: usize) {
        let state = &mut self.book.zones[zone];
        state.gathering.retain(|_, until| *until > now);
        let cause = Refusal::PartyTooLarge { capacity: state.limits.capacity };
        let oversized = state.newcomers_to_oversized_parties();
        self.refuse(zone, &oversized, cause);

        let may_enter = self.who_may_enter(zone);
        let state = &mut self.book.zones[zone];
        let admitted = batch::plan(state, &may_enter, &self.judge, &self.settings, &mut self.decisions);
        let requests = state.dequeue(&admitted.keys().copied().collect::<Vec<_>>());
        let edges = self.choose_edges(&requests.iter().map(|request| &request.distances).collect::<Vec<_>>());
        for ((request, number), edge) in requests.into_iter().zip(admitted.into_values()).zip(edges) {
            self.waiting.remove(&request.player);
            self.place(now, SeatKey { player: request.player, zone, number }, edge, request);
        }
        self.book.zones[zone].answer_the_rest(&mut self.decisions);
    }

    /// How many more seats the edges have room for.
    fn room_left(&self) -> usize {
        let room = |edge| self.rooms.get(edge).map_or(usize::MAX, |&players| players as usize);
        self.book.edges.keys().map(room).fold(0, usize::saturating_add).saturating_sub(self.book.seat_count())
    }

    /// For each place in a zone's line, whether the edges have room for it. That goes by turn, whatever the zone.
    fn who_may_enter(&self, zone: usize) -> Vec<bool> {
        let (left, mut first_left_out) = (self.room_left(), Turn::MAX);
        let is_newcomer = |request: &&Request| self.book.seats_of(request.player).next().is_none();
        if self.waiting.len() > left {
            let lines =
                self.book.zones.iter().map(|it| it.line.iter().filter(is_newcomer).take(it.seats_left().min(left + 1)));
            let mut turns = Vec::from_iter(lines.flatten().map(|request| request.turn));
            turns.sort_unstable();
            first_left_out = turns.get(left).copied().unwrap_or(Turn::MAX);
        }
        self.book.zones[zone].line.iter().map(|it| it.turn < first_left_out || !is_newcomer(&it)).collect()
    }

    fn choose_edges(&self, joiners: &[&Distances]) -> Vec<EdgeId> {
        let (edges, mut loads): (Vec<EdgeId>, Vec<Load>) = self.book.edges.iter().unzip();
        let mut chosen = Vec::new();
        for joiner in joiners {
            let place = self.judge.cheapest(&[joiner], &loads, |_| true).expect("there is always an edge");
            loads[place].seats += 1;
            chosen.push(place);
        }
        self.judge.swap(joiners, &loads, &mut chosen);
        chosen.into_iter().map(|place| edges[place]).collect()
    }

    fn reserve(&mut self, now: Duration, key: SeatKey, edge: EdgeId, asked_at: Duration, party: Option<String>) {
        self.book.promise(key, edge, asked_at, now, now.saturating_add(self.settings.reservation));
        if let Some(code) = party {
            self.book.join_party(key, code, now.saturating_add(self.settings.party_gathering));
        }
    }

    fn place(&mut self, now: Duration, key: SeatKey, edge: EdgeId, request: Request) {
        self.reserve(now, key, edge, request.asked_at, request.party);
        let instance = self.book.zones[key.zone].instance(key.number);
        self.decisions.push(Decision::Placed { player: key.player, instance, edge });
    }

    fn drop_abandoned(&mut self, now: Duration, zone: usize) {
        let Some(patience) = self.settings.patience else { return };
        let silent =
            self.book.zones[zone].line.iter().filter(|request| now.saturating_sub(request.asked_at) > patience);
        let turns: Vec<Turn> = silent.map(|request| request.turn).collect();
        self.refuse(zone, &turns, Refusal::Abandoned);
        if !turns.is_empty() {
            self.book.zones[zone].stir();
        }
    }

    fn refuse(&mut self, zone: usize, turns: &[Turn], cause: Refusal) {
        for Request { player, .. } in self.book.zones[zone].dequeue(turns) {
            self.waiting.remove(&player);
            self.decisions.push(Decision::Refused { player, cause });
        }
    }
}

/// The form in which codes are compared.
fn party_code(code: Option<&str>) -> Result<Option<String>, Refusal> {
    match code.map(str::trim).filter(|code| !code.is_empty()) {
        Some(code) if code.len() > PARTY_CODE_BYTES_MAX => Err(Refusal::PartyCodeTooLong),
        code => Ok(code.map(str::to_lowercase)),
    }
}
