//! The hidden entity that keeps the scoreboard, runs rounds, and shares out spawn points and supplies.
//!
//! It sees no further than any other entity, so all that it knows comes from players' reports.

mod sharing;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use throng::{Audience, EntityId, Point};

use crate::items::TROPHY;
use crate::state::{Body, Kind};
use crate::talk::{Message, Notice, Report, Round, Row};
use crate::{Arena, Entity, Step};

/// The director's id, the same in every zone.
pub(crate) const ID: EntityId = EntityId::named("director");
/// How long a round lasts.
pub const ROUND_SECONDS: f32 = 180.0;
/// How long the break after it lasts.
pub const BREAK_SECONDS: f32 = 10.0;
const SUPPLY_SECONDS: f32 = 15.0;
const BOARD_ROWS: usize = 10;
const TROPHIES: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Director {
    roster: BTreeMap<EntityId, Entry>,
    /// Who needs a spawn point, longest waiting first.
    fallen: Vec<EntityId>,
    /// `None` in an endless zone.
    clock: Option<Clock>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    name: String,
    place: Point,
    is_alive: bool,
    is_watching: bool,
    score: u32,
    /// The tick of their last supply drop; `None` before the first.
    supplied_at: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Clock {
    round: u32,
    is_break: bool,
    ends_at: u64,
}

pub(crate) fn new(has_rounds: bool) -> Entity {
    let mut me = Entity::new(Point::default(), Body::of(Kind::Director)).with_id(ID);
    me.audience = Audience::Nobody;
    me.memory.director = Some(Box::new(Director { clock: has_rounds.then(Clock::default), ..Director::default() }));
    me
}

impl Director {
    pub fn step(&mut self, arena: &Arena, cx: &mut Step) {
        for (player, message) in cx.messages() {
            if let Message::Report(report) = message {
                self.hear(arena, cx, *player, report);
            }
        }
        let tick = cx.tick();
        let every = |seconds| tick.is_multiple_of(arena.ticks(seconds));
        self.run_clock(arena, cx);
        if every(1.0) {
            self.share_spawn_points(cx);
            self.post_board(arena, cx);
        }
        if every(SUPPLY_SECONDS) {
            self.share_supplies(arena, cx);
        }
    }

    fn hear(&mut self, arena: &Arena, cx: &mut Step, player: EntityId, report: &Report) {
        if let Report::Joined(name, place) = report {
            match &mut self.clock {
                // Whoever finds the zone empty gets a whole round.
                Some(clock) if self.roster.is_empty() => {
                    *clock = Clock { round: 1, is_break: false, ends_at: cx.tick() + arena.ticks(ROUND_SECONDS) };
                }
                Some(clock) if clock.is_break => cx.send(player, Message::Truce { until: clock.ends_at }),
                _ => {}
            }
            self.roster.insert(player, Entry { name: name.clone(), place: *place, is_alive: true, ..Entry::default() });
        }
        let Some(entry) = self.roster.get_mut(&player) else { return };
        match report {
            Report::Joined(..) => {}
            Report::Left => drop(self.roster.remove(&player)),
            Report::At(place) => (entry.place, entry.is_alive) = (*place, true),
            Report::Fell(place) => {
                (entry.place, entry.is_alive) = (*place, false);
                self.fallen.push(player);
            }
            Report::Scored(_) if self.clock.is_some_and(|clock| clock.is_break) => {}
            Report::Scored(points) => entry.score = entry.score.saturating_add(*points),
            Report::Watching => entry.is_watching = true,
        }
    }

    /// Best first; among equals, the older account.
    fn ranking(&self) -> Vec<(&EntityId, &Entry)> {
        let mut ranking: Vec<_> = self.roster.iter().collect();
        ranking.sort_by_key(|(_, entry)| Reverse(entry.score));
        ranking
    }

    fn run_clock(&mut self, arena: &Arena, cx: &mut Step) {
        let Some(clock) = self.clock.filter(|clock| cx.tick() >= clock.ends_at) else { return };
        let ends_at = cx.tick() + arena.ticks(if clock.is_break { ROUND_SECONDS } else { BREAK_SECONDS });
        self.clock = Some(Clock { round: clock.round + u32::from(clock.is_break), is_break: !clock.is_break, ends_at });
        if clock.is_break {
            self.roster.values_mut().for_each(|entry| entry.score = 0);
            return cx.tell_all(&Notice::info(format!("Round {}: fight", clock.round + 1)));
        }
        let mut winners = self.ranking();
        winners.retain(|(_, entry)| entry.score > 0);
        for (player, _) in winners.iter().take(TROPHIES) {
            let trade = cx.trade().grant(**player, TROPHY, 1);
            cx.commit(trade);
        }
        let verdict = winners.first().map_or("Nobody".to_owned(), |(_, entry)| entry.name.clone());
        cx.tell_all(&Notice::info(format!("{verdict} wins the round")));
        for (player, entry) in &mut self.roster {
            entry.is_alive = false;
            cx.send(*player, Message::Truce { until: ends_at });
        }
        self.fallen = self.roster.keys().copied().collect();
    }

    fn post_board(&self, arena: &Arena, cx: &mut Step) {
        let ranking = self.ranking();
        let row = |(_, entry): &(_, &Entry)| Row { name: entry.name.clone(), score: entry.score };
        let rows: Vec<_> = ranking.iter().take(BOARD_ROWS).map(row).collect();
        let round = self.clock.map(|clock| Round {
            number: clock.round,
            seconds: (clock.ends_at - cx.tick()).div_ceil(arena.ticks(1.0)),
            over: clock.is_break,
        });
        for (place, (player, entry)) in (1..).zip(&ranking).filter(|(_, (_, entry))| entry.is_watching) {
            let players = ranking.len();
            cx.tell(**player, &Notice::Board { rows: rows.clone(), place, score: entry.score, players, round });
        }
    }
}
