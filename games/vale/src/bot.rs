//! A settler at the controls: it gathers, builds, farms, and buys from other settlers.

use std::time::Duration;

use throng::client::{Client, Drawn, Happening};
use throng::{Input, Point, Rng, Vec3};

use crate::items::{DEED, PLANS};
use crate::map::GREEN;
use crate::settler::{ARM, EARSHOT};
use crate::{Action, Command, Goods, Item, Kind, Notice, Plot, Vale, building, nature};

const PONDERING: Duration = Duration::from_secs(1);
/// It builds within this many metres of its home.
const YARD: f32 = 6.0;

struct Settler {
    rng: Rng,
    home: Point,
    goal: Point,
    /// When it next looks around.
    ponders_at: Duration,
    /// When it last sowed, and so when it goes home to reap.
    sowed_at: Duration,
    /// How many of [`ORDER`] it has asked to build.
    built: usize,
}

/// After these it only farms and shops.
const ORDER: [Kind; 7] =
    [Kind::Field, Kind::Field, Kind::Campfire, Kind::Scarecrow, Kind::Stall, Kind::Field, Kind::Cottage];
const WARES: Goods = Goods(Item::Wood, 3);

pub fn create(mut rng: Rng) -> Box<dyn throng::bot::Bot<Vale>> {
    let way = throng::Steer { yaw: rng.angle(), ..Default::default() }.aim();
    let home = GREEN + way * rng.between(16.0..30.0);
    Box::new(Settler { rng, home, goal: home, ponders_at: Duration::ZERO, sowed_at: Duration::ZERO, built: 0 })
}

impl throng::bot::Bot<Vale> for Settler {
    fn act(&mut self, client: &mut Client<Vale>, now: Duration) -> Input<Action> {
        if now >= self.ponders_at {
            self.ponders_at = now + PONDERING;
            self.ponder(client, now).and_then(|command| client.command(&command).ok());
        }
        let Some(play) = client.play() else { return Input::default() };
        let place = play.predicted.pose.position;
        if place.distance(self.goal) < ARM / 2.0 {
            return Input::new(Default::default(), Action { work: true });
        }
        Input::new(play.terrain.steer(place, self.goal), Action::default())
    }

    fn hear(&mut self, client: &mut Client<Vale>, happening: Happening<(), Notice>) {
        if let Happening::Notice(Notice::Offered(offer, _)) = happening {
            let worth = |goods: Goods| goods.0.worth().unwrap_or(1) * goods.count();
            let is_good = worth(offer.give) >= worth(offer.want) && has(client, offer.want);
            client.command(&if is_good { Command::Accept(offer) } else { Command::Decline }).ok();
        }
    }
}

fn has(client: &Client<Vale>, goods: Goods) -> bool {
    client.inventory().get(goods.kind()).is_some_and(|&count| count >= goods.count())
}

impl Settler {
    /// Chooses where to go, and what to ask for on the way.
    fn ponder(&mut self, client: &Client<Vale>, now: Duration) -> Option<Command> {
        let play = client.play()?;
        let (me, place) = (play.welcome.avatar, play.predicted.pose.position);
        let bodies: Vec<_> = play.view.bodies(play.tick as f64).collect();
        let nearest = |suits: &dyn Fn(&Drawn<Vale>) -> bool| {
            bodies.iter().filter(|it| suits(it)).min_by_key(|it| (it.position.distance(place).to_bits(), it.id))
        };

        let field = nearest(&|it| it.body.kind == Kind::Field && it.body.builder == me);
        if let Some(field) = field.filter(|_| now > self.sowed_at + building::RIPENING) {
            self.goal = field.position;
            return None;
        }
        let kind = ORDER.get(self.built).copied().unwrap_or(Kind::Field);
        let cost = PLANS.iter().find(|plan| plan.kind == kind)?.cost.iter().copied();
        let with_wares = |Goods(item, count)| Goods(item, count + if kind == Kind::Stall { WARES.1 } else { 0 });
        let lacking = cost.map(with_wares).find(|&goods| !has(client, goods)).map(|goods| goods.0);
        if lacking.is_none() && client.inventory().contains_key(DEED) {
            self.goal = self.home + Vec3::new(self.rng.between(-YARD..YARD), self.rng.between(-YARD..YARD), 0.0);
            let plot = Plot::at(self.goal);
            let is_taken = bodies.iter().any(|it| it.id != me && Plot::at(it.position) == plot);
            if is_taken || !plot.is_open(&play.terrain) || place.distance(plot.centre()) > EARSHOT - 2.0 {
                return None;
            }
            self.built += 1;
            if kind == Kind::Field {
                self.sowed_at = now;
            }
            let stall = Command::OpenStall { plot, goods: WARES, price: 2 };
            return Some(if kind == Kind::Stall { stall } else { Command::Build { kind, plot } });
        }

        let source = match lacking {
            Some(Item::Wood) => Kind::Tree,
            Some(Item::Stone) => Kind::Rock,
            _ => Kind::Bush,
        };
        self.goal =
            nearest(&|it| it.body.kind == source && it.body.taken < nature::YIELD).map_or(self.home, |it| it.position);
        let stall = nearest(&|it| Some(it.body.ware) == lacking && it.body.stock > 0 && it.body.builder != me)?;
        let (plot, ware, price) = (Plot::at(stall.position), stall.body.ware, stall.body.price);
        let is_bargain = u64::from(price) <= 2 * ware.worth()? && has(client, Goods(Item::Coin, price));
        (is_bargain && place.distance(stall.position) < EARSHOT - 2.0).then_some(Command::Shop { plot, ware, price })
    }
}
