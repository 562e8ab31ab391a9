//! Trees, rocks and bushes.

use std::time::Duration;

use throng::{Entity, Step};

use crate::{Item, Message, Vale};

/// How many times one can be gathered from before it must grow back.
pub const YIELD: u8 = 3;
pub const REGROWTH: Duration = Duration::from_secs(45);

/// It decides who gets what it has left, so two settlers cannot both take the last.
pub fn step(me: &mut Entity<Vale>, cx: &mut Step<Vale>, gives: Item) {
    for (sender, message) in cx.messages() {
        match message {
            Message::Gathered if me.body.taken < YIELD => {
                if me.body.taken == 0 {
                    cx.after(REGROWTH, Message::Regrown);
                }
                me.body.taken += 1;
                let trade = cx.trade().grant(*sender, gives.name(), 1);
                cx.commit(trade);
            }
            Message::Regrown => me.body.taken = 0,
            _ => {}
        }
    }
    cx.sleep(u64::MAX);
}
