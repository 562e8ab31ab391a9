//! Trade: with the merchant, at a stall, and face to face.

use std::time::Duration;

use throng::{Entity, EntityId, Step};

use crate::settler::{EARSHOT, Verdict, ask, need};
use crate::{Goods, Item, Kind, Message, Notice, Offer, Plot, Vale, building};

pub const OFFER_LIFE: Duration = Duration::from_secs(30);
const COIN: &str = "coin";

fn merchants_price(me: &Entity<Vale>, cx: &Step<Vale>, goods: Goods) -> Result<u64, &'static str> {
    goods.check()?;
    cx.nearest(me.position, EARSHOT, |seen| seen.body.kind == Kind::Merchant).ok_or("The merchant is too far away")?;
    Ok(goods.0.worth().ok_or("She does not deal in that")? * goods.count())
}

pub fn buy(me: &mut Entity<Vale>, cx: &mut Step<Vale>, goods: Goods) -> Verdict {
    let price = 2 * merchants_price(me, cx, goods)?;
    let trade = cx.trade().spend(me.id(), COIN, price).grant(me.id(), goods.kind(), goods.count());
    ask(me, cx, trade, Vec::new());
    Ok(())
}

pub fn sell(me: &mut Entity<Vale>, cx: &mut Step<Vale>, goods: Goods) -> Verdict {
    let price = merchants_price(me, cx, goods)?;
    need(me, goods)?;
    let trade = cx.trade().spend(me.id(), goods.kind(), goods.count()).grant(me.id(), COIN, price);
    ask(me, cx, trade, Vec::new());
    Ok(())
}

/// The coins go straight to the stall's builder, who need not be playing.
pub fn shop(me: &mut Entity<Vale>, cx: &mut Step<Vale>, plot: Plot, ware: Item, price: u16) -> Verdict {
    let stall = building::on(plot, me, cx)?
        .filter(|seen| (seen.body.kind, seen.body.ware, seen.body.price) == (Kind::Stall, ware, price))
        .ok_or("That is no longer for sale")?;
    let seller = stall.body.builder;
    if seller == me.id() {
        return Err("That is your own stall".into());
    }
    need(me, Goods(Item::Coin, price))?;
    let trade = cx.trade().transfer(stall.id, me.id(), ware.name(), 1).transfer(me.id(), seller, COIN, price.into());
    let news = format!("{} bought {} at your stall", me.name(), Goods(ware, 1));
    ask(me, cx, trade, vec![(seller, news)]);
    Ok(())
}

pub fn offer(me: &Entity<Vale>, cx: &mut Step<Vale>, to: EntityId, give: Goods, want: Goods) -> Verdict {
    need(me, give)?;
    want.check()?;
    let other =
        cx.nearest(me.position, EARSHOT, |seen| seen.id == to && to.is_avatar()).ok_or("They are too far away")?;
    cx.send(to, Message::Offered(Offer { from: me.id(), give, want }, me.name().to_owned()));
    cx.tell(me.id(), &Notice::News(format!("You offered {} {give} for {want}", other.name())));
    Ok(())
}

pub fn hear_offer(me: &mut Entity<Vale>, cx: &mut Step<Vale>, offer: Offer, name: &str) {
    if me.memory.offer.is_some() {
        return cx.tell(offer.from, &Notice::Refused(format!("{} is weighing another offer", me.name())));
    }
    me.memory.offer = Some((offer, cx.after(OFFER_LIFE, Message::OfferLapsed)));
    cx.tell(me.id(), &Notice::Offered(offer, name.to_owned()));
}

pub fn accept(me: &mut Entity<Vale>, cx: &mut Step<Vale>, offer: Offer) -> Verdict {
    if me.memory.offer.is_none_or(|(open, _)| open != offer) {
        return Err("That offer is no longer open".into());
    }
    let Offer { from, give, want } = offer;
    need(me, want)?;
    close_offer(me, cx);
    let trade = cx.trade().transfer(from, me.id(), give.kind(), give.count()).transfer(
        me.id(),
        from,
        want.kind(),
        want.count(),
    );
    let news = vec![
        (me.id(), format!("You swapped {want} for {give}")),
        (from, format!("{} gave you {want} for {give}", me.name())),
    ];
    ask(me, cx, trade, news);
    Ok(())
}

pub fn decline(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    if let Some(offer) = close_offer(me, cx) {
        cx.tell(offer.from, &Notice::Refused(format!("{} did not take your offer", me.name())));
    }
}

fn close_offer(me: &mut Entity<Vale>, cx: &mut Step<Vale>) -> Option<Offer> {
    let (offer, timer) = me.memory.offer.take()?;
    cx.cancel(timer);
    cx.tell(me.id(), &Notice::OfferClosed);
    Some(offer)
}
