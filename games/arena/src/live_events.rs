//! What an operator can set off from the console.

use std::error::Error;

use serde::Deserialize;
use throng::{LiveEvent, Venue};

use crate::state::Kind;
use crate::{Arena, Entity, maps, pickup};

const DROPS_MAX: usize = 200;
const DROP_SECONDS: f32 = 60.0;

pub(crate) const AIRDROP: LiveEvent<Arena> = LiveEvent {
    name: "airdrop",
    description: "Lands supply drops, each with a gem, for anyone to take within a minute.",
    details: r#"{"count": 20}"#,
    stage: airdrop,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Airdrop {
    count: usize,
}

fn airdrop(arena: &Arena, venue: &mut Venue) -> Result<Vec<Entity>, Box<dyn Error>> {
    let Airdrop { count } = Airdrop::deserialize(venue.details)?;
    if count > DROPS_MAX {
        return Err(format!("the count is at most {DROPS_MAX}").into());
    }
    let expires_at = venue.tick + arena.ticks(DROP_SECONDS);
    let drop = |_| pickup::dropped(Kind::Supply, maps::inner_place(venue.terrain, &mut venue.rng), expires_at);
    Ok((0..count).map(drop).collect())
}
