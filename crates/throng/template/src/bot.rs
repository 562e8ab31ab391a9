//! A computer player. It is a real client, and sees only what a person would.

use std::time::Duration;

use throng::bot::Bot;
use throng::client::Client;
use throng::{Angle, Input, Rng, Steer};

use crate::rules::{Action, Hoard, Kind, SHOVE_RANGE};

struct Gatherer {
    /// How many coins it dares to carry.
    greed: u8,
    /// It goes for a third of the coins, so that bots do not walk in a clump.
    taste: u64,
}

pub fn create(mut rng: Rng) -> Box<dyn Bot<Hoard>> {
    Box::new(Gatherer { greed: 3 + rng.below(8) as u8, taste: rng.bits() })
}

impl Bot<Hoard> for Gatherer {
    fn act(&mut self, client: &mut Client<Hoard>, now: Duration) -> Input<Action> {
        let Some(play) = client.play() else { return Input::default() };
        let here = play.predicted.pose.position;
        let others = || play.view.bodies(play.draw_time(now)).filter(|other| other.id != play.welcome.avatar);

        let is_full = play.predicted.body.load >= self.greed;
        let wanted = others().filter(|other| match other.body.kind {
            Kind::Coin => !is_full && (other.id.0 ^ self.taste).is_multiple_of(3),
            Kind::Well => is_full,
            _ => false,
        });
        let ways = wanted.map(|other| here.to(other.position));
        let way = ways.min_by(|a, b| a.length().total_cmp(&b.length())).unwrap_or_default();
        let shove = others().any(|other| other.body.load > 2 && here.distance(other.position) < SHOVE_RANGE);
        Input::new(Steer { forward: 1.0, yaw: Angle::of(way.x, way.y), ..Steer::default() }, Action { shove })
    }
}
