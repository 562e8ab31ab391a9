//! The game, which both servers share. Lengths are in centimetres, and headings in 256ths of a turn.

use std::{f32::consts::TAU, os::fd::BorrowedFd, time::Duration};

use bevy::{
    app::ScheduleRunnerPlugin,
    log::{Level, LogPlugin},
    prelude::*,
    state::app::StatesPlugin,
};
use serde::{Deserialize, Serialize};

pub const TICK: Duration = Duration::from_millis(50);
const AREA_PER_PLAYER: f32 = 1250e4;
const STRIDE: f32 = 600.0 * TICK.as_secs_f32();
const VIEW_RADIUS: f32 = 20_000.0;
/// Each view is refreshed on one tick in this many.
const VIEW_EVERY: usize = 5;
/// The view radius in cells.
const REACH: usize = 2;
const CELL: f32 = VIEW_RADIUS / REACH as f32;

/// Twenty bits each of x and y, then heading and health. It is one component because replication visits every
/// component of every entity for every client, whether in view or not.
#[derive(Component, Default, Serialize, Deserialize)]
pub struct Body([u8; 7]);

#[derive(Message, Clone, Serialize, Deserialize)]
pub struct Input {
    pub heading: u8,
    /// Set by the bots that time their inputs.
    pub echo: Option<Echo>,
}

/// An input's number, which the server sends back with the tick that applied it.
#[derive(Message, Clone, Copy, Serialize, Deserialize)]
pub struct Echo(pub u32);

/// The server's own state of a player, on the entity of their connection.
#[derive(Component)]
pub struct Walker {
    avatar: Entity,
    place: Vec2,
    heading: u8,
    asked: Option<u8>,
    /// The avatars in view, sorted.
    seen: Vec<Entity>,
}

impl Walker {
    pub fn new(avatar: Entity, field: &Field) -> Self {
        let place = Vec2::new(fastrand::f32(), fastrand::f32()) * field.side;
        Self { avatar, place, heading: 0, asked: None, seen: Vec::new() }
    }

    /// Only a new heading steers: a repeated one would undo a bounce.
    pub fn steer(&mut self, heading: u8) {
        if self.asked.replace(heading) != Some(heading) {
            self.heading = heading;
        }
    }
}

#[derive(Resource)]
pub struct Field {
    side: f32,
    columns: usize,
    cells: Vec<Vec<(Entity, Vec2)>>,
}

impl Field {
    fn near(&self, place: Vec2) -> impl Iterator<Item = Entity> {
        let span = |axis: f32| {
            let middle = (axis / CELL) as usize;
            middle.saturating_sub(REACH)..(middle + REACH + 1).min(self.columns)
        };
        span(place.y)
            .flat_map(move |row| self.cells[row * self.columns..][span(place.x)].iter().flatten())
            .filter(move |(_, other)| other.distance_squared(place) <= VIEW_RADIUS * VIEW_RADIUS)
            .map(|(avatar, _)| *avatar)
    }
}

/// An avatar has entered or left a client's view.
pub struct Sighting {
    pub client: Entity,
    pub avatar: Entity,
    pub is_visible: bool,
}

#[derive(Resource, Default)]
pub struct Sightings(pub Vec<Sighting>);

/// A server applies inputs before this set, and drains [`Sightings`] after it.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step;

/// A headless app with one frame a tick, so that no client is polled or flushed more often than that.
pub fn headless_app() -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins.set(ScheduleRunnerPlugin::run_loop(TICK)), StatesPlugin));
    app
}

pub fn server_app(players: usize) -> App {
    let side = (players as f32 * AREA_PER_PLAYER).sqrt();
    let columns = (side / CELL) as usize + 1;
    let mut app = headless_app();
    app.add_plugins(LogPlugin { level: Level::WARN, filter: String::new(), ..default() })
        .insert_resource(Time::<Fixed>::from_duration(TICK))
        .insert_resource(Field { side, columns, cells: vec![Vec::new(); columns * columns] })
        .init_resource::<Sightings>()
        .add_observer(leave)
        .add_systems(FixedUpdate, (walk, hide_newcomers, look).chain().in_set(Step));
    app
}

/// Tells `bench/peers/run` the port, and never outlives it.
pub fn announce(port: u16) {
    enlarge_receive_buffers();
    println!("{port}");
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        std::process::exit(0)
    });
}

/// Linux's default buffer cannot hold a tick's inputs. Lightyear keeps its socket private, so it is found in `/proc`.
fn enlarge_receive_buffers() {
    for entry in std::fs::read_dir("/proc/self/fd").unwrap().flatten() {
        if entry.path().read_link().is_ok_and(|target| target.to_string_lossy().starts_with("socket:")) {
            // SAFETY: it is open, and this is the only thread that closes sockets.
            let socket = unsafe { BorrowedFd::borrow_raw(entry.file_name().to_string_lossy().parse().unwrap()) };
            socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20).unwrap();
        }
    }
}

fn leave(left: On<Remove, Walker>, walkers: Query<&Walker>, mut commands: Commands) -> Result {
    commands.entity(walkers.get(left.entity)?.avatar).despawn();
    Ok(())
}

fn walk(mut field: ResMut<Field>, mut walkers: Query<&mut Walker>, mut bodies: Query<&mut Body>) -> Result {
    let Field { side, columns, ref mut cells } = *field;
    cells.iter_mut().for_each(Vec::clear);
    for mut walker in &mut walkers {
        let ahead = walker.place + Vec2::from_angle(f32::from(walker.heading) * TAU / 256.0) * STRIDE;
        walker.place = ahead.clamp(Vec2::ZERO, Vec2::splat(side));
        let Vec2 { x, y } = walker.place;
        if x != ahead.x {
            walker.heading = 128u8.wrapping_sub(walker.heading);
        }
        if y != ahead.y {
            walker.heading = walker.heading.wrapping_neg();
        }
        cells[(y / CELL) as usize * columns + (x / CELL) as usize].push((walker.avatar, walker.place));
        let [a, b, c, d, e, ..] = (x.round() as u64 | (y.round() as u64) << 20).to_le_bytes();
        bodies.get_mut(walker.avatar)?.0 = [a, b, c, d, e, walker.heading, 100];
    }
    Ok(())
}

/// In both libraries everything is visible until it is hidden.
fn hide_newcomers(
    newcomers: Query<(Entity, &Walker), Added<Walker>>,
    walkers: Query<(Entity, &Walker)>,
    mut sightings: ResMut<Sightings>,
) {
    for (newcomer, new) in &newcomers {
        for (other, old) in walkers.iter().filter(|(other, _)| *other != newcomer) {
            let pairs = [(newcomer, old.avatar), (other, new.avatar)];
            sightings.0.extend(pairs.map(|(client, avatar)| Sighting { client, avatar, is_visible: false }));
        }
    }
}

/// Reports only who entered and who left, for a fifth of the views, so that no tick is longer than the rest.
fn look(
    field: Res<Field>,
    mut walkers: Query<(Entity, &mut Walker)>,
    mut sightings: ResMut<Sightings>,
    mut turn: Local<usize>,
    mut near: Local<Vec<Entity>>,
) {
    *turn = (*turn + 1) % VIEW_EVERY;
    for (client, mut walker) in walkers.iter_mut().skip(*turn).step_by(VIEW_EVERY) {
        near.clear();
        near.extend(field.near(walker.place));
        near.sort_unstable();
        for (these, those, is_visible) in [(&*near, &walker.seen, true), (&walker.seen, &*near, false)] {
            let changed = these.iter().filter(|avatar| those.binary_search(avatar).is_err());
            sightings.0.extend(changed.map(|&avatar| Sighting { client, avatar, is_visible }));
        }
        std::mem::swap(&mut walker.seen, &mut *near);
    }
}
