//! A player's avatar.

use std::time::Duration;

use throng::storage::Refusal;
use throng::{Arrival, Entity, EntityId, Input, Seen, Step, Trade, Vec3};

use crate::items::RENOWN;
use crate::map::GREEN;
use crate::{Action, Command, Goods, Item, Kind, Message, Notice, Vale, building, gifts, market, nature};

/// How far a settler can gather from, in metres.
pub const ARM: f32 = 2.4;
/// How far a settler can build and trade from, in metres.
pub const EARSHOT: f32 = 7.0;
const STROKE: Duration = Duration::from_millis(800);
/// Most commands cost the store a write.
const COMMAND_GAP: Duration = Duration::from_millis(100);
const FED_PACE: u8 = 150;
const LOAF: [Goods; 2] = [Goods(Item::Wheat, 2), Goods(Item::Wood, 1)];

/// Why a command did nothing, in words for the player.
pub type Verdict = Result<(), String>;

pub fn enter(me: &mut Entity<Vale>, cx: &mut Step<Vale>, arrival: Arrival) {
    me.body.kind = Kind::Settler;
    if arrival == Arrival::New {
        me.teleport(GREEN + Vec3::new(cx.rng.between(-3.0..3.0), cx.rng.between(-3.0..0.0), 0.0));
    }
    gifts::greet(me, cx);
}

pub fn step(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    let (id, now) = (me.id(), cx.now());
    let can_gather = |seen: &Seen<Vale>| match seen.body.kind {
        Kind::Tree | Kind::Rock | Kind::Bush => seen.body.taken < nature::YIELD,
        Kind::Field => seen.body.builder == id && now >= seen.body.ripe_at,
        _ => false,
    };
    for input in cx.inputs() {
        if let Some(source) = labour(me, cx, input, can_gather) {
            cx.send(source, Message::Gathered);
        }
    }
    for (_, message) in cx.messages() {
        match message {
            Message::Offered(offer, name) => market::hear_offer(me, cx, *offer, name),
            Message::OfferLapsed => market::decline(me, cx),
            Message::Hungry => me.pace = 100,
            Message::NewDay => gifts::greet(me, cx),
            _ => {}
        }
    }
    for command in cx.commands() {
        if let Err(reason) = obey(me, cx, command) {
            cx.tell(id, &Notice::Refused(reason));
        }
    }
    me.body.renown = me.inventory().count(RENOWN) as u32;
    hear_outcomes(me, cx);
    gifts::hear_answers(me, cx);
}

/// Walks and works by one input. When that ends a stroke of work, it returns what was struck.
pub fn labour(
    me: &mut Entity<Vale>,
    cx: &Step<Vale>,
    input: &Input<Action>,
    suits: impl Fn(&Seen<Vale>) -> bool,
) -> Option<EntityId> {
    cx.walk(me, &input.steer);
    if input.steer.forward != 0.0 {
        me.body.yaw = input.steer.yaw;
    }
    let target = input.action.work.then(|| cx.nearest(me.position, ARM, suits)).flatten();
    me.body.is_working = target.is_some();
    me.memory.labour = if me.body.is_working { me.memory.labour + 1 } else { 0 };
    let target = target?;
    me.body.yaw = me.position.heading(target.position);
    me.memory.labour.is_multiple_of(cx.ticks(STROKE)).then_some(target.id)
}

fn obey(me: &mut Entity<Vale>, cx: &mut Step<Vale>, command: &Command) -> Verdict {
    if cx.tick() < me.memory.busy_until {
        return Err("One thing at a time".into());
    }
    me.memory.busy_until = cx.tick() + cx.ticks(COMMAND_GAP);
    match *command {
        Command::Build { kind, plot } => building::build(me, cx, kind, plot, None)?,
        Command::OpenStall { plot, goods, price } => building::build(me, cx, Kind::Stall, plot, Some((goods, price)))?,
        Command::Dismantle { plot } => {
            let own = building::on(plot, me, cx)?.filter(|seen| seen.body.builder == me.id());
            cx.send(own.ok_or("You have built nothing there")?.id, Message::Dismantle);
        }
        Command::Shop { plot, ware, price } => market::shop(me, cx, plot, ware, price)?,
        Command::Buy(goods) => market::buy(me, cx, goods)?,
        Command::Sell(goods) => market::sell(me, cx, goods)?,
        Command::Bake => bake(me, cx)?,
        Command::Eat(item) => eat(me, cx, item)?,
        Command::Offer { to, give, want } => market::offer(me, cx, to, give, want)?,
        Command::Accept(offer) => market::accept(me, cx, offer)?,
        Command::Decline => market::decline(me, cx),
        Command::Redeem(ref code) => gifts::redeem(me, cx, code)?,
        Command::Clock => cx.tell(me.id(), &Notice::Clock(cx.now())),
    }
    Ok(())
}

fn bake(me: &mut Entity<Vale>, cx: &mut Step<Vale>) -> Verdict {
    cx.nearest(me.position, EARSHOT, |seen| seen.body.kind == Kind::Campfire).ok_or("You need a campfire")?;
    let mut trade = cx.trade().grant(me.id(), Item::Bread.name(), 1);
    for goods in LOAF {
        need(me, goods)?;
        trade = trade.spend(me.id(), goods.kind(), goods.count());
    }
    ask(me, cx, trade, Vec::new());
    Ok(())
}

fn eat(me: &mut Entity<Vale>, cx: &mut Step<Vale>, item: Item) -> Verdict {
    let lasts = Duration::from_secs(match item {
        Item::Berries => 10,
        Item::Bread => 90,
        _ => return Err("You cannot eat that".into()),
    });
    need(me, Goods(item, 1))?;
    let trade = cx.trade().spend(me.id(), item.name(), 1);
    ask(me, cx, trade, Vec::new());
    me.pace = FED_PACE;
    if let Some(earlier) = me.memory.meal.replace(cx.after(lasts, Message::Hungry)) {
        cx.cancel(earlier);
    }
    Ok(())
}

/// The store has the last word, but this gives the player a better reason sooner.
pub fn need(me: &Entity<Vale>, goods: Goods) -> Verdict {
    goods.check()?;
    if me.available(goods.kind()) < goods.count() { Err(format!("You need {goods}")) } else { Ok(()) }
}

/// Commits a trade, with the news for each player to be told if it goes through.
pub fn ask(me: &mut Entity<Vale>, cx: &mut Step<Vale>, trade: Trade, news: Vec<(EntityId, String)>) {
    me.memory.pending.push((cx.commit(trade), news));
}

fn hear_outcomes(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    for outcome in cx.outcomes() {
        let Some((_, news)) = me.memory.pending.extract_if(.., |(id, _)| *id == outcome.id).next() else { continue };
        let reason = match outcome.result {
            Ok(()) => {
                news.into_iter().for_each(|(player, text)| cx.tell(player, &Notice::News(text)));
                continue;
            }
            // Only the day's gift expects a version, which another trade has just changed.
            Err(Refusal::Changed(_)) => {
                gifts::give_daily(me, cx);
                continue;
            }
            Err(Refusal::Exists(_)) => "Somebody has just built there",
            Err(Refusal::TooFew(..)) => "There is not enough for that",
            Err(_) => "That did not go through",
        };
        cx.tell(me.id(), &Notice::Refused(reason.into()));
    }
}
