//! What settlers build. Each is a durable object, which is there after any restart.

use std::time::Duration;

use throng::{Entity, EntityId, Seen, Step};

use crate::items::{DEED, RENOWN};
use crate::settler::{EARSHOT, Verdict, ask, need};
use crate::{Body, Goods, Item, Kind, Message, Plot, Vale};

pub const RIPENING: Duration = Duration::from_secs(120);
const NIBBLE_SETBACK: Duration = Duration::from_secs(2);
const HARVEST: [Goods; 2] = [Goods(Item::Wheat, 3), Goods(Item::Seed, 1)];

/// Whatever grows or is built on a plot within a settler's earshot.
pub fn on<'a>(plot: Plot, me: &Entity<Vale>, cx: &Step<'a, Vale>) -> Result<Option<&'a Seen<Vale>>, &'static str> {
    if me.position.distance(plot.centre()) > EARSHOT {
        return Err("That is too far away");
    }
    let is_rooted = |kind| !matches!(kind, Kind::Settler | Kind::Villager | Kind::Deer);
    Ok(cx.nearest(plot.centre(), 0.5, |seen| is_rooted(seen.body.kind)))
}

/// Pays for a building and creates it in one trade, so that no crash leaves one without the other.
pub fn build(
    me: &mut Entity<Vale>,
    cx: &mut Step<Vale>,
    kind: Kind,
    plot: Plot,
    sale: Option<(Goods, u16)>,
) -> Verdict {
    let plan = kind.plan().filter(|_| sale.is_some() == (kind == Kind::Stall)).ok_or("That cannot be built")?;
    if on(plot, me, cx)?.is_some() || !plot.is_open(cx.terrain()) {
        return Err("There is no room there".into());
    }
    if me.available(DEED) == 0 {
        return Err("You have no deeds left: take something down".into());
    }
    let mut body = Body { kind, builder: me.id(), ..Body::default() };
    let mut trade = cx.trade().transfer(me.id(), plot.id(), DEED, 1);
    for &goods in plan.cost {
        need(me, goods)?;
        trade = trade.spend(me.id(), goods.kind(), goods.count());
    }
    if plan.renown > 0 {
        trade = trade.grant(me.id(), RENOWN, plan.renown);
    }
    if kind == Kind::Field {
        body.ripe_at = cx.now() + RIPENING;
    }
    if let Some((goods, price)) = sale {
        need(me, goods)?;
        if goods.0 == Item::Coin || !(1..=999).contains(&price) {
            return Err("Sell anything but coins, for 1 to 999 each".into());
        }
        (body.ware, body.price) = (goods.0, price);
        trade = trade.transfer(me.id(), plot.id(), goods.kind(), goods.count());
    }
    ask(me, cx, trade.create_as(plot.id(), plot.centre(), body), Vec::new());
    Ok(())
}

pub fn step(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    me.body.stock = me.inventory().count(me.body.ware.name()) as u16;
    let is_ripe = me.body.kind == Kind::Field && cx.now() >= me.body.ripe_at;
    for &(sender, ref message) in cx.messages() {
        let is_builder = sender == me.body.builder;
        match message {
            Message::Gathered if is_builder && is_ripe => take_down(me, cx, sender, &HARVEST),
            Message::Dismantle if is_builder => take_down(me, cx, sender, &[]),
            Message::Nibbled if !is_ripe => {
                me.body.ripe_at = (me.body.ripe_at + NIBBLE_SETBACK).min(cx.now() + RIPENING)
            }
            _ => {}
        }
    }
    cx.sleep(u64::MAX);
}

/// The store destroys an object only once, so a field cannot be reaped twice.
fn take_down(me: &Entity<Vale>, cx: &mut Step<Vale>, builder: EntityId, gains: &[Goods]) {
    let mut trade = cx.trade().destroy(me.id());
    for (kind, &count) in &me.inventory().items {
        trade = trade.transfer(me.id(), builder, kind, count);
    }
    for goods in gains {
        trade = trade.grant(builder, goods.kind(), goods.count());
    }
    if let Some(plan) = me.body.kind.plan().filter(|plan| plan.renown > 0) {
        trade = trade.spend(builder, RENOWN, plan.renown);
    }
    cx.commit(trade);
}
