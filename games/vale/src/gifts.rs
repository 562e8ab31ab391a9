//! What settlers are given: a start in life, coins each day, and whatever a gift code is worth.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use throng::{Call, Entity, Step};

use crate::items::DEED;
use crate::settler::{Verdict, ask};
use crate::{Goods, Item, Message, Notice, Vale};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const DAILY: Goods = Goods(Item::Coin, 10);
const FIRST: Goods = Goods(Item::Seed, 4);
const DEEDS: u64 = 24;
/// Its count is the last day on which the settler was given coins. A saved field could be lost in a crash that the
/// coins survived.
const LAST_DAY: &str = "last_day";
const CODE_BYTES_MAX: usize = 64;

/// Gives today's coins, and sets a timer for tomorrow's.
pub fn greet(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    cx.at(cx.now().next(DAY), Message::NewDay);
    give_daily(me, cx);
}

/// Gives today's coins, unless they have been given.
pub fn give_daily(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    let (today, last_day) = (cx.now().periods(DAY), me.inventory().count(LAST_DAY));
    if last_day >= today {
        return;
    }
    let mut trade = cx.trade().expect(me.id(), me.inventory().version);
    trade = trade.grant(me.id(), LAST_DAY, today - last_day).grant(me.id(), DAILY.kind(), DAILY.count());
    if last_day == 0 {
        trade = trade.grant(me.id(), DEED, DEEDS).grant(me.id(), FIRST.kind(), FIRST.count());
    }
    ask(me, cx, trade, vec![(me.id(), format!("The village gives you {DAILY} for the new day"))]);
}

pub fn redeem(me: &mut Entity<Vale>, cx: &mut Step<Vale>, code: &str) -> Verdict {
    if code.len() > CODE_BYTES_MAX {
        return Err("That is not a gift code".into());
    }
    if std::mem::replace(&mut me.memory.is_redeeming, true) {
        return Err("Your last code is still being checked".into());
    }
    cx.call(Call::post("gifts", "/redeem", &json!({ "account": me.id(), "code": code })));
    Ok(())
}

pub fn hear_answers(me: &mut Entity<Vale>, cx: &mut Step<Vale>) {
    #[derive(Deserialize)]
    struct Gift {
        coins: u16,
    }

    for answer in cx.answers() {
        me.memory.is_redeeming = false;
        // A service that is failing or overloaded has said nothing of the code.
        let verdict = answer.result.ok().filter(|response| response.status < 500 && response.status != 429);
        match verdict.map(|response| response.json::<Gift>()) {
            Some(Some(Gift { coins })) if coins > 0 => {
                let goods = Goods(Item::Coin, coins);
                let trade = cx.trade().grant(me.id(), goods.kind(), goods.count());
                ask(me, cx, trade, vec![(me.id(), format!("Your code was worth {goods}"))]);
            }
            Some(_) => cx.tell(me.id(), &Notice::Refused("That code is worth nothing".into())),
            None => cx.tell(me.id(), &Notice::Refused("Codes cannot be checked just now".into())),
        }
    }
}
