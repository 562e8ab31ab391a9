//! Compares what a sample of bots would draw with what the bots that they see were told of themselves.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::bot::Aim;
use crate::client::Play;
use crate::{Angle, EntityId, Game, Point};

/// How long a frame or a shot waits to be judged: the server repeats a lost event for a second.
pub const VERDICT_DELAY: Duration = Duration::from_millis(1500);
/// How long the truth of a tick is kept.
const MEMORY: Duration = Duration::from_secs(4);
const NEAR_M: f32 = 50.0;
/// A body that goes further in one tick has jumped, and was never between the two places.
const JUMP_M: f32 = 3.0;

/// Where a body is, and where it aims.
#[derive(Clone, Copy, Debug, Default)]
struct Stance {
    position: Point,
    aim: [Angle; 2],
}

impl Stance {
    fn towards(self, next: Self, fraction: f32) -> Self {
        let (step, turn) = (self.position.to(next.position), |axis: usize| next.aim[axis] - self.aim[axis]);
        Self {
            position: self.position + step * if step.length() > JUMP_M { 0.0 } else { fraction },
            aim: [0, 1].map(|axis| self.aim[axis] + Angle::degrees(turn(axis).to_degrees() * fraction)),
        }
    }

    /// Whether this is near enough to the truth, for a body that is `distance` metres from the viewer.
    fn is_within_bounds(self, truth: Self, distance: f32) -> bool {
        let (metres, degrees) = match distance {
            ..=NEAR_M => (0.05, 2.0),
            ..=200.0 => (0.05 + 0.45 * (distance - NEAR_M) / 150.0, 10.0),
            _ => (0.5 * distance / 200.0, 10.0),
        };
        let [yaw, pitch] = [0, 1].map(|axis| (self.aim[axis] - truth.aim[axis]).to_degrees());
        self.position.distance(truth.position) <= metres && yaw.hypot(pitch) <= degrees
    }
}

/// An avatar, and the instance that it is in.
#[derive(Clone, Copy, Debug)]
struct Truth {
    id: EntityId,
    instance: u64,
    stance: Stance,
}

/// What one bot would have drawn at one moment.
struct Frame {
    drawn_at: Duration,
    viewer: usize,
    own: Truth,
    view_radius: f32,
    time: f64,
    bodies: FxHashMap<EntityId, Stance>,
}

/// One bot's shots on one tick.
#[derive(Default)]
struct Shot {
    shooter: Option<usize>,
    witnesses: FxHashSet<usize>,
}

struct Tick {
    heard_at: Duration,
    /// By the bot's number; `None` where its snapshot was lost.
    truths: Vec<Option<Truth>>,
    /// `None` once they are judged.
    shots: Option<FxHashMap<EntityId, Shot>>,
}

/// How many of some things had a property.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub part: u64,
    pub whole: u64,
}

impl Share {
    fn count(&mut self, holds: bool) {
        (self.part, self.whole) = (self.part + u64::from(holds), self.whole + 1);
    }

    pub fn ratio(self) -> Option<f64> {
        (self.whole > 0).then(|| self.part as f64 / self.whole as f64)
    }
}

#[derive(Default)]
pub struct Audit {
    bots: usize,
    /// The bots that are checked.
    pub sample: Vec<usize>,
    ticks: BTreeMap<u64, Tick>,
    frames: VecDeque<Frame>,
    /// Bodies in view, of frames.
    pub in_view: Share,
    pub within_bounds: Share,
    pub shots_shown: Share,
}

impl Audit {
    pub fn new(bots: usize, sample: Vec<usize>) -> Self {
        Self { bots, sample, ..Self::default() }
    }

    /// Notes what a bot has just been told of itself.
    pub fn tell<G: Game>(&mut self, bot: usize, play: &Play<G>, aim: Option<Aim<G>>, now: Duration) {
        if let Some((tick, truth)) = truth(play, aim) {
            self.tick(tick, now).truths[bot] = Some(truth);
        }
    }

    fn tick(&mut self, tick: u64, now: Duration) -> &mut Tick {
        let new = || Tick { heard_at: now, truths: vec![None; self.bots], shots: Some(FxHashMap::default()) };
        self.ticks.entry(tick).or_insert_with(new)
    }

    /// Notes what a bot of the sample would draw now, and says how many bodies are in its view.
    pub fn draw<G: Game>(&mut self, viewer: usize, play: &Play<G>, aim: Option<Aim<G>>, now: Duration) -> usize {
        let Some((_, own)) = truth(play, aim) else { return 0 };
        let (time, view_radius) = (play.draw_time(now), play.welcome.zone.view_radius as f32 / 1000.0);
        let others = play.view.bodies(time).filter(|drawn| drawn.id != own.id);
        let bodies =
            FxHashMap::from_iter(others.map(|drawn| (drawn.id, stance::<G>(drawn.position, &drawn.body, aim))));
        let inside = bodies.values().filter(|body| range(own.stance, **body) <= view_radius).count();
        self.in_view = Share { part: self.in_view.part + inside as u64, whole: self.in_view.whole + 1 };
        self.frames.push_back(Frame { drawn_at: now, viewer, own, view_radius, time, bodies });
        inside
    }

    /// Notes that a bot of the sample was shown a shot. Only a shot that the shooter was shown too is known to be true.
    pub fn witness(&mut self, bot: usize, avatar: EntityId, source: EntityId, tick: u64) {
        let Some(Tick { shots: Some(shots), .. }) = self.ticks.get_mut(&tick) else { return };
        let shot = shots.entry(source).or_default();
        shot.witnesses.insert(bot);
        shot.shooter = shot.shooter.or((avatar == source).then_some(bot));
    }

    /// Judges what is old enough for the truth to have come, and forgets what is older.
    pub fn judge(&mut self, now: Duration) {
        while let Some(frame) = self.frames.pop_front_if(|frame| now >= frame.drawn_at + VERDICT_DELAY) {
            self.judge_frame(&frame);
        }
        let ripe = self.ticks.iter_mut().filter(|(_, tick)| now >= tick.heard_at + VERDICT_DELAY);
        for (tick, shots) in Vec::from_iter(ripe.filter_map(|(&number, tick)| Some((number, tick.shots.take()?)))) {
            shots.values().for_each(|shot| self.judge_shot(tick, shot));
        }
        self.ticks.retain(|_, tick| now < tick.heard_at + MEMORY);
    }

    fn judge_shot(&mut self, tick: u64, Shot { shooter, witnesses }: &Shot) {
        // A bot that lost this tick's snapshot is judged all the same, from where it last knew itself to be.
        let last_known = |bot: usize| self.ticks.range(..=tick).rev().take(4).find_map(|(_, tick)| tick.truths[bot]);
        let Some(source) = shooter.and_then(last_known) else { return };
        let is_near = |own: Truth| own.instance == source.instance && range(own.stance, source.stance) <= NEAR_M;
        for &viewer in &self.sample {
            if Some(viewer) != *shooter && last_known(viewer).is_some_and(is_near) {
                self.shots_shown.count(witnesses.contains(&viewer));
            }
        }
    }

    fn judge_frame(&mut self, frame: &Frame) {
        let (tick, fraction) = (frame.time as u64, frame.time.fract() as f32);
        let (Some(before), Some(after)) = (self.ticks.get(&tick), self.ticks.get(&(tick + 1))) else { return };
        let truth = |bot: usize| {
            let (before, after) = (before.truths[bot]?, after.truths[bot]?);
            [before, after].iter().all(|truth| truth.instance == frame.own.instance).then_some((before, after))
        };
        let viewpoint = truth(frame.viewer).map_or(frame.own.stance, |(before, _)| before.stance);
        for (before, after) in (0..self.bots).filter(|&bot| bot != frame.viewer).filter_map(truth) {
            let distance = range(viewpoint, before.stance);
            if distance <= frame.view_radius {
                let truth = before.stance.towards(after.stance, fraction);
                let drawn = frame.bodies.get(&before.id);
                self.within_bounds.count(drawn.is_some_and(|drawn| drawn.is_within_bounds(truth, distance)));
            }
        }
    }
}

/// The distance over the ground, in metres.
fn range(from: Stance, to: Stance) -> f32 {
    from.position.to(to.position).truncate().length()
}

fn stance<G: Game>(position: Point, body: &G::Body, aim: Option<Aim<G>>) -> Stance {
    Stance { position, aim: aim.map(|aim| aim(body)).unwrap_or_default() }
}

fn truth<G: Game>(play: &Play<G>, aim: Option<Aim<G>>) -> Option<(u64, Truth)> {
    let (tick, own) = play.told.as_ref()?;
    let instance = FxBuildHasher.hash_one((&play.welcome.zone.name, play.welcome.instance));
    Some((*tick, Truth { id: play.welcome.avatar, instance, stance: stance::<G>(own.pose.position, &own.body, aim) }))
}

#[cfg(test)]
mod tests;
