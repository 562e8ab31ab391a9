//! The vale: a persistent world, seen from above, in which settlers gather, farm, build and trade.

mod bot;
mod building;
mod gifts;
mod items;
mod map;
mod market;
mod nature;
mod npc;
mod settler;
mod state;

use std::process::ExitCode;

use throng::bot::Behaviour;
use throng::social::Leaderboard;
use throng::{Arrival, Entity, Game, Input, Launch, Page, Rng, Seen, Step, Terrain, Thought, Workload, Zone};

pub use items::{Goods, Item};
pub use map::Plot;
pub use state::{Action, Body, Command, Kind, Memory, Message, Notice, Offer};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing-a-game.md")]
struct Manual;

/// The rules.
#[derive(Clone, Copy, Debug)]
pub struct Vale;

impl Game for Vale {
    type Body = Body;
    type Memory = Memory;
    type Action = Action;
    type Event = ();
    type Message = Message;
    type Command = Command;
    type Notice = Notice;

    fn zones(&self) -> Vec<Zone> {
        vec![map::zone()]
    }

    fn populate(&self, _: &Zone, terrain: &Terrain, rng: &mut Rng) -> Vec<Entity<Self>> {
        map::populate(terrain, rng)
    }

    fn enter(&self, me: &mut Entity<Self>, cx: &mut Step<Self>, arrival: Arrival) {
        if me.id().is_avatar() {
            settler::enter(me, cx, arrival);
        }
    }

    fn step(&self, me: &mut Entity<Self>, cx: &mut Step<Self>) {
        match me.body.kind {
            Kind::Settler => settler::step(me, cx),
            Kind::Tree => nature::step(me, cx, Item::Wood),
            Kind::Rock => nature::step(me, cx, Item::Stone),
            Kind::Bush => nature::step(me, cx, Item::Berries),
            Kind::Merchant => cx.sleep(u64::MAX),
            Kind::Villager | Kind::Deer => npc::step(me, cx),
            Kind::Field | Kind::Scarecrow | Kind::Campfire | Kind::Stall | Kind::Cottage => building::step(me, cx),
        }
    }

    fn think(&self, me: &Seen<Self>, cx: &mut Thought<Self>) -> Input<Action> {
        npc::think(me, cx)
    }
}

impl Launch for Vale {
    const NAME: &str = "Vale";
    const PAGE: Page = throng::page!("$CARGO_MANIFEST_DIR/web");
    const LEADERBOARDS: &[Leaderboard] = &[Leaderboard::highest("renown")];
    const BEHAVIOURS: &[Behaviour<Self>] = &[Behaviour { name: "settle", needs_view: true, create: bot::create }];

    fn new(_: Option<Workload>) -> Self {
        Self
    }
}

/// The whole program. Being here and not in the binary, it compiles the engine for this game once, for the tests too.
pub fn main() -> ExitCode {
    throng::main::<Vale>()
}
