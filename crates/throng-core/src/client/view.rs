//! What a client knows of the bodies around it, built from blocks.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use throng_wire::bits::Reader;
use throng_wire::block::{Codec, Entry, Header};
use throng_wire::message::{Introduction, Record, Schemas};
use throng_wire::zone::ZoneInfo;
use throng_wire::{EntityId, Malformed, Point, Readers, State, set_bits};

use super::replica::Replica;
use crate::Game;

/// A body that left is kept while it may still be drawn, or be about to turn up on another page.
const AFTERLIFE_TICKS: u64 = 8;

/// A record outlives its body by this long, since on a thin link a body that only changed cell can be away for a while.
const RECORD_TICKS: u64 = 4096;

#[derive(Default)]
struct Page {
    cell: [u32; 2],
    grouped: bool,
    roster: u8,
    slots: Vec<EntityId>,
}

/// A body as it is drawn.
pub struct Drawn<'a, G: Game> {
    /// Its id.
    pub id: EntityId,
    /// Where it is.
    pub position: Point,
    /// Its state. Fields that this player is not sent have their defaults.
    pub body: G::Body,
    /// Its record, if it has one and that has come.
    pub record: Option<&'a Record>,
}

/// The bodies that a client has been told of, its own avatar among them.
pub struct View<G: Game> {
    zone: Arc<ZoneInfo>,
    schemas: Schemas,
    public_fields: u64,
    group_fields: u64,
    pages: FxHashMap<u32, Page>,
    replicas: FxHashMap<EntityId, Replica<G::Body>>,
    /// Bodies that left, oldest first.
    departed: Vec<(u64, EntityId)>,
    /// Each with a recent tick on which it came or its body was in view.
    records: FxHashMap<EntityId, (Arc<Record>, u64)>,
    swept_on: u64,
}

impl<G: Game> View<G> {
    pub(super) fn new(zone: Arc<ZoneInfo>, schemas: Schemas) -> Self {
        Self {
            public_fields: schemas.body.readable_by(Readers::Everyone),
            group_fields: schemas.body.readable_by(Readers::Group),
            zone,
            schemas,
            pages: FxHashMap::default(),
            replicas: FxHashMap::default(),
            departed: Vec::new(),
            records: FxHashMap::default(),
            swept_on: 0,
        }
    }

    pub(super) fn record_count(&self) -> usize {
        self.records.len()
    }

    pub(super) fn add_records(&mut self, records: Vec<Introduction>, tick: u64) {
        self.records.extend(records.into_iter().map(|Introduction(id, record)| (id, (record, tick))));
    }

    fn sweep_records(&mut self, tick: u64) {
        self.swept_on = tick;
        self.records.retain(|id, (_, used_on)| {
            *used_on = if self.replicas.contains_key(id) { tick } else { *used_on };
            tick < *used_on + RECORD_TICKS
        });
    }

    /// Every body at `time`, in ticks, in no particular order.
    pub fn bodies(&self, time: f64) -> impl Iterator<Item = Drawn<'_, G>> {
        self.replicas.iter().filter_map(move |(&id, replica)| self.draw(id, replica, time))
    }

    /// One body at `time`, in ticks.
    pub fn body(&self, id: EntityId, time: f64) -> Option<Drawn<'_, G>> {
        self.draw(id, self.replicas.get(&id)?, time)
    }

    /// A body's record, if it has one and that has come.
    pub fn record(&self, id: EntityId) -> Option<&Record> {
        self.records.get(&id).map(|(record, _)| &**record)
    }

    fn draw(&self, id: EntityId, replica: &Replica<G::Body>, time: f64) -> Option<Drawn<'_, G>> {
        let (tick, fraction) = (time as u64, time.fract());
        (replica.pages > 0 || tick < replica.left_at).then(|| Drawn {
            id,
            position: replica.position(tick, fraction, self.zone.gravity()),
            body: replica.body(tick, fraction, self.schemas.body.fields),
            record: self.record(id),
        })
    }

    /// Applies the blocks that fill the rest of a packet, and hands `emit` each new event with its source and tick.
    pub(super) fn apply(
        &mut self,
        reader: &mut Reader,
        tick: u64,
        mut emit: impl FnMut(EntityId, u64, G::Event),
    ) -> Result<(), Malformed> {
        let expired = self.departed.partition_point(|&(left_at, _)| left_at + AFTERLIFE_TICKS < tick);
        for (left_at, id) in self.departed.drain(..expired) {
            if self.replicas.get(&id).is_some_and(|replica| replica.pages == 0 && replica.left_at == left_at) {
                self.replicas.remove(&id);
            }
        }
        if tick >= self.swept_on + RECORD_TICKS / 4 {
            self.sweep_records(tick);
        }
        while reader.has_more() {
            let (number, header) = Header::read(reader);
            reader.check()?;
            let former = self.pages.remove(&number);
            let (mut page, replaced, ring, applies) = match header {
                Header::Drop => {
                    former.inspect(|page| page.slots.iter().for_each(|&id| self.release(id, page.grouped, tick)));
                    continue;
                }
                Header::Keyframe { ring, roster, cell, grouped } => {
                    (Some(Page { cell, grouped, roster, slots: Vec::new() }), former, ring, true)
                }
                Header::Changes { ring, roster, span } => {
                    // Otherwise a block that changed the roster was lost, and the server will make up for both.
                    let applies = former.as_ref().is_some_and(|page| roster.wrapping_sub(page.roster) <= span);
                    (
                        former.map(|page| Page { roster: if applies { roster } else { page.roster }, ..page }),
                        None,
                        ring,
                        applies,
                    )
                }
            };
            let read = self.read_entries(reader, page.as_mut().filter(|_| applies), ring, tick, &mut emit);
            self.pages.extend(page.map(|page| (number, page)));
            replaced.inspect(|page| page.slots.iter().for_each(|&id| self.release(id, page.grouped, tick)));
            read?;
        }
        Ok(())
    }

    /// Reads a block's entries into `page`, or past them if there is none.
    fn read_entries(
        &mut self,
        reader: &mut Reader,
        mut page: Option<&mut Page>,
        ring: u8,
        tick: u64,
        emit: &mut impl FnMut(EntityId, u64, G::Event),
    ) -> Result<(), Malformed> {
        let (cell, grouped) = page.as_ref().map_or(([0; 2], false), |page| (page.cell, page.grouped));
        let carried = if grouped { self.group_fields } else { self.public_fields };
        let (defaults, mut released) = (&self.schemas.body.defaults, Vec::new());
        let codec = Codec::new(&self.schemas, &self.zone, ring, cell, tick).ok_or(Malformed)?;
        let read = codec.read_entries(reader, |slot, entry, words| {
            let Some(Page { slots, .. }) = &mut page else { return };
            slots.resize(slots.len().max(slot + 1), EntityId::NONE);
            match (entry, self.replicas.get_mut(&slots[slot])) {
                (Entry::Enter { id, motion, fields }, _) => {
                    released.push(std::mem::replace(&mut slots[slot], id));
                    let replica = self.replicas.entry(id).or_insert_with(|| Replica::new(motion, tick, defaults));
                    replica.pages += 1;
                    replica.grouped_pages += u32::from(grouped);
                    replica.steer(motion, tick);
                    let word = |index: usize| if fields >> index & 1 == 1 { words[index] } else { defaults[index] };
                    replica.change(tick, self.schemas.body.fields, |own| {
                        set_bits(carried).for_each(|index| own[index] = word(index))
                    });
                }
                (Entry::Leave, _) => released.push(std::mem::take(&mut slots[slot])),
                (Entry::Update { motion, fields }, Some(replica)) => {
                    motion.inspect(|&motion| replica.steer(motion, tick));
                    if fields != 0 {
                        replica.change(tick, self.schemas.body.fields, |own| {
                            set_bits(fields).for_each(|index| own[index] = words[index])
                        });
                    }
                }
                (Entry::Event { tick, ordinal }, Some(replica)) => {
                    if replica.admit_event(tick, ordinal) {
                        emit(slots[slot], tick, G::Event::from_words(words));
                    }
                }
                (_, None) => {}
            }
        });
        released.into_iter().for_each(|id| self.release(id, grouped, tick));
        read
    }

    /// Notes that a page no longer has a body.
    fn release(&mut self, id: EntityId, grouped: bool, tick: u64) {
        let Some(replica) = self.replicas.get_mut(&id).filter(|_| id != EntityId::NONE) else { return };
        replica.pages -= 1;
        replica.grouped_pages -= u32::from(grouped);
        if grouped && replica.grouped_pages == 0 {
            let (private, defaults) = (self.group_fields & !self.public_fields, &self.schemas.body.defaults);
            replica.change(tick, self.schemas.body.fields, |own| {
                set_bits(private).for_each(|index| own[index] = defaults[index])
            });
        }
        if replica.pages == 0 {
            replica.left_at = tick;
            self.departed.push((tick, id));
        }
    }
}
