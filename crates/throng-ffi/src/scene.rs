//! What a frame shows, and the memory that its pointers lead to.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use throng_core::client::{Client, Drawn, Happening, Play};
use throng_core::wire::Field;
use throng_core::wire::message::{Record, Welcome};
use throng_core::wire::zone::ZoneInfo;
use throng_core::{EntityId, Point};

use crate::any_game::{AnyGame, Bare};
use crate::boundary::{c_array, c_text};
use crate::glide::Glide;
use crate::{ThrongBody, ThrongNews, ThrongNewsKind as Kind, ThrongSolid, ThrongZone};

/// More events than this in one update are dropped.
const EVENTS_MAX: usize = 1 << 14;

fn metres(point: Point) -> [f64; 3] {
    <[i32; 3]>::from(point).map(|along| f64::from(along) / 1000.0)
}

#[derive(Default)]
struct Member {
    record: Option<Record>,
    name: CString,
    details: CString,
    fields: Vec<f64>,
    is_drawn: bool,
}

/// A zone, with what its view points to.
struct Place {
    view: ThrongZone,
    info: Arc<ZoneInfo>,
    _texts: [CString; 3],
    _solids: Vec<ThrongSolid>,
}

impl Place {
    fn new(Welcome { zone, instance, tick_rate, .. }: &Welcome) -> Self {
        let texts = [&zone.name, &zone.title, &zone.details.to_string()].map(|text| c_text(text));
        let solids =
            Vec::from_iter(zone.solids.iter().map(|it| ThrongSolid { min: metres(it.min), max: metres(it.max) }));
        let view = ThrongZone {
            name: texts[0].as_ptr(),
            title: texts[1].as_ptr(),
            details: texts[2].as_ptr(),
            instance: *instance,
            tick_rate: *tick_rate,
            size: zone.size.map(|side| f64::from(side) / 1000.0),
            solids: c_array(&solids),
            solid_count: solids.len(),
        };
        Self { view, info: zone.clone(), _texts: texts, _solids: solids }
    }
}

#[derive(Default)]
pub struct Scene {
    pub bodies: Vec<ThrongBody>,
    pub news: Vec<ThrongNews>,
    pub tick: f64,
    /// What `news` points to.
    contents: Vec<(Vec<f64>, CString)>,
    members: BTreeMap<EntityId, Member>,
    place: Option<Place>,
    /// Each waits until its tick is drawn.
    events: Vec<(EntityId, u64, Bare)>,
    /// How many of them came before this frame.
    older_events: usize,
    inventory: BTreeMap<String, u64>,
    glide: Glide,
}

impl Scene {
    pub fn zone(&self) -> *const ThrongZone {
        self.place.as_ref().map_or(std::ptr::null(), |place| &place.view)
    }

    pub fn begin_frame(&mut self) {
        self.news.clear();
        self.contents.clear();
        self.older_events = self.events.len();
        self.bodies.iter_mut().for_each(|body| body.changed = 0);
    }

    fn tell(&mut self, kind: Kind, id: EntityId, fields: Vec<f64>, text: &str) {
        let (fields, text) = self.contents.push_mut((fields, c_text(text)));
        let (field_count, fields, text) = (fields.len(), c_array(fields), text.as_ptr());
        self.news.push(ThrongNews { kind, id: id.0, fields, field_count, text });
    }

    fn say(&mut self, kind: Kind, text: &str) {
        self.tell(kind, EntityId::NONE, Vec::new(), text);
    }

    pub fn hear(&mut self, happening: Happening<Bare, serde_json::Value>) {
        match happening {
            Happening::Event { source, tick, event } if self.events.len() < EVENTS_MAX => {
                self.events.push((source, tick, event));
            }
            Happening::Notice(notice) => self.say(Kind::Notice, &notice.to_string()),
            Happening::Announcement(text) => self.say(Kind::Announcement, &text),
            Happening::Social(news) => self.say(Kind::Social, &json!(news).to_string()),
            Happening::Rejected(reason) | Happening::UnreadableNotice(reason) => self.say(Kind::Rejected, &reason),
            Happening::Event { .. } | Happening::Travel(_) | Happening::Move => {}
        }
    }

    /// Shows what a client has. While it is between connections, the last bodies stay.
    pub fn draw(&mut self, client: &Client<AnyGame>, now: Duration) {
        if *client.inventory() != self.inventory {
            self.inventory = client.inventory().clone();
            self.say(Kind::Inventory, &json!(self.inventory).to_string());
        }
        let Some(play @ Play { welcome, predicted, view, .. }) = client.play() else { return };
        let is_same = |place: &Place| {
            place.view.instance == welcome.instance
                && (Arc::ptr_eq(&place.info, &welcome.zone) || place.info == welcome.zone)
        };
        if let Some(place) = self.place.as_mut().filter(|place| is_same(place)) {
            place.info = welcome.zone.clone();
        } else {
            self.clear();
            self.place = Some(Place::new(welcome));
            self.say(Kind::Zone, "");
        }

        let (schemas, tick, avatar) = (client.schemas(), play.draw_time(now), welcome.avatar);
        let position = self.glide.follow(predicted.pose.position, now, welcome);
        let me = Drawn { id: avatar, position, body: predicted.body, record: view.record(avatar) };
        self.tick = tick;
        self.bodies.clear();
        for drawn in [me].into_iter().chain(view.bodies(tick).filter(|body| body.id != avatar)) {
            self.add(drawn, schemas.body.fields);
        }
        // The player's own events do not wait, since their own avatar is not drawn in the past.
        let is_due = |(source, at, _): &mut (EntityId, u64, Bare)| *source == avatar || *at as f64 <= tick + 1.0;
        for (source, _, event) in Vec::from_iter(self.events.extract_if(.., is_due)) {
            self.tell(Kind::Event, source, event.values(schemas.event.fields).collect(), "");
        }
        self.dismiss_undrawn();
    }

    /// Has every body leave, with the events that were waiting. Those that have just come may be the next zone's.
    pub fn clear(&mut self) {
        self.events.drain(..std::mem::take(&mut self.older_events));
        self.place = None;
        self.bodies.clear();
        self.dismiss_undrawn();
    }

    fn add(&mut self, drawn: Drawn<AnyGame>, fields: &[Field]) {
        if !self.members.contains_key(&drawn.id) {
            self.tell(Kind::Enter, drawn.id, Vec::new(), "");
        }
        let new = || Member { details: c"null".into(), fields: vec![f64::NAN; fields.len()], ..Member::default() };
        let member = self.members.entry(drawn.id).or_insert_with(new);
        if let Some(record) = drawn.record.filter(|&record| Some(record) != member.record.as_ref()) {
            (member.name, member.details) = (c_text(&record.name), c_text(&record.details.to_string()));
            member.record = Some(record.clone());
        }
        let mut changed = 0;
        for (index, (kept, value)) in member.fields.iter_mut().zip(drawn.body.values(fields)).enumerate() {
            changed |= u64::from(std::mem::replace(kept, value) != value) << index;
        }
        member.is_drawn = true;
        self.bodies.push(ThrongBody {
            id: drawn.id.0,
            position: metres(drawn.position),
            name: member.name.as_ptr(),
            details: member.details.as_ptr(),
            fields: c_array(&member.fields),
            field_count: member.fields.len(),
            changed,
        });
    }

    fn dismiss_undrawn(&mut self) {
        let gone = Vec::from_iter(self.members.extract_if(.., |_, member| !std::mem::take(&mut member.is_drawn)));
        gone.into_iter().for_each(|(id, _)| self.tell(Kind::Leave, id, Vec::new(), ""));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zones_waiting_events_do_not_reach_the_next() {
        let mut scene = Scene::default();
        for tick in [9000, 7] {
            scene.begin_frame();
            scene.hear(Happening::Event { source: EntityId(1), tick, event: Bare::default() });
        }
        scene.clear();
        assert_eq!(scene.events, [(EntityId(1), 7, Bare::default())]);
    }
}
