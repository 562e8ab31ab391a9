//! The arena: Throng's sample game, a first-person shooter. It uses only the public API.

pub mod bots;
mod director;
mod drone;
mod items;
mod launch;
mod live_events;
mod maps;
mod pickup;
mod player;
mod route;
mod state;
mod steering;
mod talk;
mod warden;
mod weapon;

use throng::{Arrival, Game, Input, JobKind, Rng, Seen, Terrain, Thought, Zone};

pub use director::{BREAK_SECONDS, ROUND_SECONDS};
pub use items::{Gem, TRADE_RANGE, TROPHY};
pub use maps::{PIT, SPRAWL, YARD};
pub use state::{Action, Aura, Body, Event, HEALTH_MAX, Kind, Memory, SHELLS_MAX, SLUGS_MAX, What};
pub use talk::{Command, Message, Notice, Report, Round, Row, Swap};
pub use weapon::{Ballistics, EYE_HEIGHT, Weapon};

/// Keeps the guide's examples working.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/writing-a-game.md")]
struct Guide;

type Entity = throng::Entity<Arena>;
type Step<'a> = throng::Step<'a, Arena>;

/// The game, or one of the workloads that are measured with its rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arena {
    /// An endless city, and a pit and a yard that are played in rounds.
    #[default]
    Game,
    /// Only players, on an open square, at 20 Hz.
    Crowd {
        /// How many the square is sized for.
        players: u32,
    },
    /// Only players, who all see each other, on a 300 m square with cover.
    Battle,
    /// Only players and wardens, in a city with a lot and four wardens for each player.
    Siege {
        /// How many the city is sized for.
        players: u32,
    },
    /// The game with only its hostable zone.
    Yard,
}

impl Arena {
    /// Whether zones have a director, drones and pickups.
    fn is_furnished(&self) -> bool {
        matches!(self, Self::Game | Self::Yard)
    }

    /// The whole number of ticks nearest to a time.
    fn ticks(&self, seconds: f32) -> u64 {
        (seconds * self.tick_rate() as f32 + 0.5) as u64
    }

    /// How far away shots and deaths are shown, in metres.
    fn event_range(&self) -> f32 {
        if self.is_furnished() { weapon::RANGE_MAX } else { 50.0 }
    }

    fn report(&self, cx: &mut Step, report: Report) {
        if self.is_furnished() {
            cx.send(director::ID, Message::Report(report));
        }
    }
}

impl Game for Arena {
    type Body = Body;
    type Memory = Memory;
    type Action = Action;
    type Event = Event;
    type Message = Message;
    type Command = Command;
    type Notice = Notice;

    const JOBS: &[JobKind<Self>] = &[JobKind::of::<route::Route>()];

    fn tick_rate(&self) -> u32 {
        if matches!(self, Self::Crowd { .. }) { 20 } else { 30 }
    }

    fn zones(&self) -> Vec<Zone> {
        match *self {
            Self::Game => vec![maps::sprawl(), maps::pit(), maps::yard()],
            Self::Crowd { players } => vec![maps::crowd(players)],
            Self::Battle => vec![maps::battle()],
            Self::Siege { players } => vec![maps::siege(players)],
            Self::Yard => vec![maps::yard()],
        }
    }

    fn populate(&self, zone: &Zone, terrain: &Terrain, rng: &mut Rng) -> Vec<Entity> {
        match self {
            Self::Game | Self::Yard => maps::furnish(zone, terrain, rng),
            Self::Siege { .. } => maps::garrison(zone, terrain, rng),
            Self::Crowd { .. } | Self::Battle => Vec::new(),
        }
    }

    fn enter(&self, me: &mut Entity, cx: &mut Step, arrival: Arrival) {
        if arrival != Arrival::Durable {
            player::enter(self, me, cx);
        }
    }

    fn step(&self, me: &mut Entity, cx: &mut Step) {
        match me.body.kind {
            Kind::Player => player::step(self, me, cx),
            Kind::Drone => drone::step(self, me, cx),
            Kind::Warden => warden::step(self, me, cx),
            Kind::Medkit | Kind::Ammo | Kind::Supply => pickup::step(self, me, cx),
            Kind::Ruby => pickup::step_gem(self, me, cx, Gem::Ruby),
            Kind::Emerald => pickup::step_gem(self, me, cx, Gem::Emerald),
            Kind::Sapphire => pickup::step_gem(self, me, cx, Gem::Sapphire),
            Kind::Director => me.memory.director.iter_mut().for_each(|director| director.step(self, cx)),
        }
    }

    fn leave(&self, _: &mut Entity, cx: &mut Step) {
        self.report(cx, Report::Left);
    }

    fn think(&self, me: &Seen<Self>, cx: &mut Thought<Self>) -> Input<Action> {
        if me.body.kind == Kind::Warden { warden::think(me, cx) } else { drone::think(me, cx) }
    }
}
