//! Gather coins, and bank them at the well before somebody shoves you.

use throng::{Choice, Entity, Game, Point, Rng, Seen, State, Step, Terrain, Vec3, Zone};

const LOAD_MAX: u8 = 15;
pub const SHOVE_RANGE: f32 = 3.0;

#[derive(Choice, Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Player,
    Coin,
    Well,
}

/// What players are sent of each entity, besides its position.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Body {
    pub kind: Kind,
    #[state(range = 0..=LOAD_MAX)]
    pub load: u8,
    #[state(saved)]
    pub score: u32,
}

/// The controls, besides walking.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Action {
    pub shove: bool,
}

/// Something for those nearby to see.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Event {
    pub shoved: bool,
    pub banked: u32,
}

/// An entity changes only itself, and affects others by these.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Message {
    Coin,
    Shove,
}

pub struct Hoard;

impl Game for Hoard {
    type Body = Body;
    /// The tick on which a player may shove again, or on which a spilled coin fades.
    type Memory = u64;
    type Action = Action;
    type Event = Event;
    type Message = Message;
    type Command = ();
    type Notice = ();

    fn zones(&self) -> Vec<Zone> {
        vec![Zone { cell: 20.0, reach: 10.0, view_radius: 120.0, ..Zone::new("meadow", [80.0, 80.0]) }]
    }

    fn populate(&self, _: &Zone, terrain: &Terrain, rng: &mut Rng) -> Vec<Entity<Self>> {
        let coins = (0..120).map(|_| thing(Kind::Coin, terrain.random_place(rng)));
        coins.chain([thing(Kind::Well, Point::metres(40.0, 40.0, 0.0))]).collect()
    }

    fn step(&self, me: &mut Entity<Self>, cx: &mut Step<Self>) {
        match me.body.kind {
            Kind::Player => player(me, cx),
            Kind::Coin => coin(me, cx),
            Kind::Well => {}
        }
    }
}

fn thing(kind: Kind, position: Point) -> Entity<Hoard> {
    Entity::new(position, Body { kind, ..Body::default() })
}

fn player(me: &mut Entity<Hoard>, cx: &mut Step<Hoard>) {
    for input in cx.inputs() {
        cx.walk(me, &input.steer);
        if input.action.shove && cx.tick() >= me.memory {
            me.memory = cx.tick() + 40;
            cx.emit(Event { shoved: true, banked: 0 }, 50.0);
            for other in cx.near(me.position, SHOVE_RANGE).filter(|other| other.body.kind == Kind::Player) {
                cx.send(other.id, Message::Shove);
            }
        }
    }
    for (_, message) in cx.messages() {
        match message {
            Message::Coin => me.body.load = LOAD_MAX.min(me.body.load + 1),
            Message::Shove => {
                for _ in 0..std::mem::take(&mut me.body.load) {
                    let away = Vec3::new(cx.rng.between(-6.0..6.0), cx.rng.between(-6.0..6.0), 0.0);
                    let mut coin = thing(Kind::Coin, me.position + away);
                    coin.memory = cx.tick() + 400;
                    cx.spawn(coin);
                }
            }
        }
    }
    if me.body.load > 0 && cx.near(me.position, 3.0).any(|other| other.body.kind == Kind::Well) {
        let load = std::mem::take(&mut me.body.load);
        let points = u32::from(load).pow(2);
        me.body.score += points;
        cx.emit(Event { shoved: false, banked: points }, 50.0);
    }
    me.pace = 100 - 3 * me.body.load;
}

/// A coin picks its taker, so two players never both get it.
fn coin(me: &mut Entity<Hoard>, cx: &mut Step<Hoard>) {
    let has_room = |other: &&Seen<Hoard>| other.body.kind == Kind::Player && other.body.load < LOAD_MAX;
    let taker = cx.near(me.position, 1.2).find(has_room);
    if let Some(taker) = taker {
        cx.send(taker.id, Message::Coin);
        me.teleport(cx.terrain().random_place(&mut cx.rng));
    }
    let was_spilled = me.memory > 0;
    if was_spilled && (taker.is_some() || cx.tick() >= me.memory) {
        cx.despawn();
    }
}
