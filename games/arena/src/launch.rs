//! The arena as a program.

use throng::bot::{Aim, Behaviour};
use throng::social::{Leaderboard, Line};
use throng::{Launch, LiveEvent, Page, Workload};

use crate::{Arena, Event, What, bots, live_events};

impl Launch for Arena {
    const NAME: &str = "Throng Arena";
    const PAGE: Page = throng::page!("$CARGO_MANIFEST_DIR/web");
    const WORKLOADS: &[&str] = &["crowd", "battle", "siege", "yard"];
    const BEHAVIOURS: &[Behaviour<Self>] = &bots::BEHAVIOURS;
    const LIVE_EVENTS: &[LiveEvent<Self>] = &[live_events::AIRDROP];
    const AIM: Option<Aim<Self>> = Some(bots::aim);
    const IS_SHOT: Option<fn(&Event) -> bool> = Some(|event| event.what != What::Died);
    const LEADERBOARDS: &[Leaderboard] = &[Leaderboard::highest("score")];

    fn new(workload: Option<Workload>) -> Self {
        match workload {
            None => Self::Game,
            Some(Workload { name: "crowd", players }) => Self::Crowd { players },
            Some(Workload { name: "siege", players }) => Self::Siege { players },
            Some(Workload { name: "yard", .. }) => Self::Yard,
            Some(_) => Self::Battle,
        }
    }

    fn filter_chat(&self, line: &Line) -> Result<String, String> {
        if line.text.contains("://") { Err("links cannot be posted".into()) } else { Ok(line.text.clone()) }
    }
}
