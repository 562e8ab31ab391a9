//! The public bodies that a host thinks from. Keeper and host each hold a copy, and only its changes travel.
//!
//! For each body of the last scene, in order: a bit for whether it stays, and if so its changes. Then each newcomer: a
//! 1, its cell, id and name, and its changes from all zeros. Then a 0. Changes are a bit for whether there are any, and
//! if so each word's difference from what was expected.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use throng_wire::bits::{Reader, Writer};
use throng_wire::message::Record;
use throng_wire::{EntityId, FIELDS_MAX, Malformed, Point, State, set_bits};

use crate::game::Stage;
use crate::world::{Frame, Placement, Scene};
use crate::{Audience, Game, Seen, Shape};

/// The most bodies in one mirror, which bounds a message and the host's memory.
pub(super) const BODIES_MAX: usize = 2048;
const NAME_BYTES_MAX: u64 = 1024;
/// Three words of velocity, three of position and one of shape come before the public fields.
const ENGINE_WORDS: usize = 7;
/// Stands for a difference too great for the short code. The word follows whole.
const ESCAPE: i32 = 1 << 30;
const DIFFERENCE_ORDER: u32 = 4;

/// A body's cell and id: the order in which queries return bodies.
pub(super) type Key = (u32, EntityId);

struct Row {
    words: Vec<u64>,
    record: Option<Arc<Record>>,
}

#[derive(Default)]
pub(super) struct Mirror {
    tick: u64,
    rows: BTreeMap<Key, Row>,
}

/// The bodies in `cells`, which are in order, that everyone can see.
pub(super) fn public_bodies<G: Game>(scene: &Scene<G>, cells: impl Iterator<Item = u32>) -> Vec<(Key, &Seen<G>)> {
    let bodies = cells.flat_map(|cell| scene.bodies(cell).iter().map(move |seen| ((cell, seen.id), seen)));
    bodies.filter(|(_, seen)| seen.audience == Audience::Everyone).collect()
}

impl Mirror {
    /// Becomes `bodies`, and writes what makes the other copy the same.
    pub fn write<G: Game>(&mut self, stage: &Stage, tick: u64, bodies: &[(Key, &Seen<G>)], writer: &mut Writer) {
        let (elapsed, mut words) = (self.advance(tick), Vec::new());
        self.rows.retain(|key, row| {
            let name = row.record.as_ref().map_or("", |record| &record.name);
            let found = bodies.binary_search_by_key(key, |(key, _)| *key).ok().map(|index| bodies[index].1);
            let Some(seen) = found.filter(|seen| seen.name() == name) else { return writer.flag(false) };
            writer.flag(true);
            row.write(public_words(stage, seen, &mut words), elapsed, writer);
            true
        });
        for &(key, seen) in bodies {
            self.rows.entry(key).or_insert_with(|| {
                writer.flag(true);
                writer.variable(key.0.into(), 6);
                writer.id(key.1);
                writer.variable(seen.name().len() as u64, 3);
                writer.bytes(seen.name().as_bytes());
                let mut row = Row::new(stage, seen.record.clone());
                row.write(public_words(stage, seen, &mut words), 0, writer);
                row
            });
        }
        writer.flag(false);
    }

    /// Takes what the other copy wrote.
    pub fn read(&mut self, stage: &Stage, tick: u64, reader: &mut Reader) -> Result<(), Malformed> {
        let elapsed = self.advance(tick);
        self.rows.retain(|_, row| reader.flag().then(|| row.read(elapsed, reader)).is_some());
        while reader.flag() {
            let key = (reader.below(stage.grid.len() as u64, 6) as u32, reader.id());
            let length = reader.below(NAME_BYTES_MAX, 3) as usize;
            let name = String::from_utf8_lossy(reader.bytes(length)).into_owned();
            let mut row = Row::new(stage, Some(Arc::new(Record { name, ..Record::default() })));
            row.read(0, reader);
            self.rows.insert(key, row);
            if self.rows.len() > BODIES_MAX {
                return Err(Malformed);
            }
        }
        reader.check()
    }

    fn advance(&mut self, tick: u64) -> u64 {
        tick.wrapping_sub(std::mem::replace(&mut self.tick, tick))
    }

    /// A scene of these bodies alone, in one shard.
    pub fn scene<G: Game>(&self, stage: &Stage, placement: Arc<Placement>) -> Scene<G> {
        let mut frame = Frame { bodies: vec![], cells: FxHashMap::default(), events: vec![], avatars: vec![] };
        for (index, (&(cell, id), row)) in (0..).zip(&self.rows) {
            frame.cells.entry(cell).or_insert(index..index).end = index + 1;
            frame.bodies.push(row.seen(stage, id));
        }
        Scene { tick: self.tick, placement, frames: vec![Some(Arc::new(frame))], ghosts: None }
    }
}

/// All of a body that a host is told, besides its id and name. [`Row::seen`] is the reverse.
fn public_words<'a, G: Game>(stage: &Stage, seen: &Seen<G>, words: &'a mut Vec<u64>) -> &'a [u64] {
    let mut fields = [0; FIELDS_MAX];
    seen.body.write_exact(&mut fields);
    let pack = |Shape { radius, height }| u64::from(radius.to_bits()) << 32 | u64::from(height.to_bits());
    words.clear();
    words.extend([seen.velocity, seen.position.into()].as_flattened().iter().map(|&axis| axis as u64));
    words.push(seen.shape.map_or(0, |shape| pack(shape).wrapping_add(1)));
    words.extend(set_bits(stage.public_fields).map(|index| fields[index]));
    words
}

/// A word is expected to stay as it was, except that a position follows the new velocity.
fn expected(former: u64, index: usize, words: &[u64], elapsed: u64) -> u64 {
    former.wrapping_add(if (3..6).contains(&index) { words[index - 3].wrapping_mul(elapsed) } else { 0 })
}

impl Row {
    fn new(stage: &Stage, record: Option<Arc<Record>>) -> Self {
        Self { words: vec![0; ENGINE_WORDS + stage.public_fields.count_ones() as usize], record }
    }

    fn write(&mut self, words: &[u64], elapsed: u64, writer: &mut Writer) {
        let difference = |index: usize| words[index].wrapping_sub(expected(self.words[index], index, words, elapsed));
        if writer.flag((0..words.len()).any(|index| difference(index) != 0)) {
            for (index, word) in words.iter().enumerate() {
                let short = i32::try_from(difference(index) as i64).ok().filter(|it| (-ESCAPE..ESCAPE).contains(it));
                writer.sparse(short.unwrap_or(ESCAPE), DIFFERENCE_ORDER);
                if short.is_none() {
                    [*word, word >> 32].into_iter().for_each(|half| writer.fixed(half, 32));
                }
            }
        }
        self.words.copy_from_slice(words);
    }

    fn read(&mut self, elapsed: u64, reader: &mut Reader) {
        let has_changed = reader.flag();
        for index in 0..self.words.len() {
            self.words[index] = match if has_changed { reader.sparse(DIFFERENCE_ORDER) } else { 0 } {
                ESCAPE => reader.fixed(32) | reader.fixed(32) << 32,
                difference => expected(self.words[index], index, &self.words, elapsed).wrapping_add(difference as u64),
            };
        }
    }

    fn seen<G: Game>(&self, stage: &Stage, id: EntityId) -> Seen<G> {
        let mut fields = [0; FIELDS_MAX];
        G::Body::default().write_exact(&mut fields);
        set_bits(stage.public_fields).zip(&self.words[ENGINE_WORDS..]).for_each(|(index, &word)| fields[index] = word);
        let axes = |first: usize| [0, 1, 2].map(|axis| self.words[first + axis] as i32);
        let unpack =
            |bits: u64| Shape { radius: f32::from_bits((bits >> 32) as u32), height: f32::from_bits(bits as u32) };
        Seen {
            id,
            position: Point::from(axes(3)),
            body: G::Body::from_exact(&fields),
            shape: self.words[6].checked_sub(1).map(unpack),
            audience: Audience::Everyone,
            group: 0,
            velocity: axes(0),
            rise: 0,
            pace: 0,
            record: self.record.clone(),
            has_changed: false,
            extra_inputs: 0,
            events: 0..0,
        }
    }
}
