//! Villagers and deer. They think now and then, and walk and work by the same inputs as players.

use throng::{Entity, Input, Seen, Steer, Step, Thought, Vec3};

use crate::map::{GREEN, GREEN_RADIUS};
use crate::settler::{ARM, labour};
use crate::{Action, Kind, Message, Vale};

/// How near a deer lets a settler or a scarecrow be, in metres.
const SHYNESS: f32 = 6.0;

pub fn step(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    for input in cx.inputs() {
        if let Some(field) = labour(me, cx, input, |seen| seen.body.kind == Kind::Field) {
            cx.send(field, Message::Nibbled);
        }
    }
}

pub fn think(me: &Seen<Vale>, cx: &mut Thought<Vale>) -> Input<Action> {
    let walk = |way| Input::new(Steer::along(way), Action::default());
    if me.body.kind == Kind::Deer {
        let threat = cx.nearest(SHYNESS, |seen| matches!(seen.body.kind, Kind::Settler | Kind::Scarecrow));
        if let Some(threat) = threat {
            return walk(threat.position.to(me.position).normalize_or(Vec3::X));
        }
        if let Some(field) = cx.nearest(cx.zone().reach, |seen| seen.body.kind == Kind::Field) {
            let way = me.position.to(field.position);
            let is_there = way.length() < ARM;
            return if is_there {
                Input::new(Steer::default(), Action { work: true })
            } else {
                walk(way.normalize() / 2.0)
            };
        }
    } else if me.position.distance(GREEN) > GREEN_RADIUS - 2.0 {
        return walk(me.position.to(GREEN));
    }
    let is_moving = me.moved() != Vec3::ZERO;
    if !cx.rng.chance(if is_moving { 0.75 } else { 0.25 }) {
        return Input::default();
    }
    let yaw = if is_moving { me.body.yaw } else { cx.rng.angle() };
    let forward = if me.body.kind == Kind::Deer { 0.3 } else { 1.0 };
    Input::new(Steer { forward, yaw, ..Steer::default() }, Action::default())
}
