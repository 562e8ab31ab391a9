//! The demo's bots: real clients with the game's own script at their controls, until they are sent somewhere.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::lock;
use super::rally::{Place, Routes};
use crate::bot::Bot;
use crate::client::{Client, Happening};
use crate::connect::{Options, Pilot, Players, Remote};
use crate::{Input, Launch, Rng, Steer};

/// What the buttons have asked for.
#[derive(Default)]
pub struct Wishes {
    pub volunteers: u16,
    pub rally: Option<Place>,
    pub is_over: bool,
}

struct Crowd<G: Launch> {
    /// Empty for a game with no bots, whose players then stand until they are sent somewhere.
    scripts: Vec<Box<dyn Bot<G>>>,
    rally: Option<Place>,
    routes: Option<Routes>,
}

impl<G: Launch> Pilot<G> for Crowd<G> {
    fn act(&mut self, bot: usize, client: &mut Client<G>, now: Duration) -> Input<G::Action> {
        let own = self.scripts.get_mut(bot).map(|script| script.act(client, now)).unwrap_or_default();
        let marching =
            client.play().zip(self.rally.as_ref()).filter(|(play, place)| play.welcome.zone.name == place.zone);
        let yaw = marching.and_then(|(play, place)| {
            self.routes
                .get_or_insert_with(|| Routes::new(&play.terrain, place))
                .heading(play.predicted.pose.position, bot)
        });
        yaw.map_or(own, |yaw| Input::new(Steer { forward: 1.0, yaw, ..Steer::default() }, G::Action::default()))
    }

    fn hear(&mut self, bot: usize, client: &mut Client<G>, happening: Happening<G::Event, G::Notice>) {
        if let Some(script) = self.scripts.get_mut(bot) {
            script.hear(client, happening);
        }
    }
}

pub fn play<G: Launch>(url: &str, admin_token: &str, count: usize, wishes: &Mutex<Wishes>) -> Result<()> {
    let (mut players, behaviour) = (Players::<G>::new(Options::default())?, G::BEHAVIOURS.first());
    let front = Arc::new(players.block_on(Remote::find(url, None))?);
    let names = Vec::from_iter((1..=count).map(|number| format!("Bot #{number}")));
    let mut crowd = Crowd { scripts: Vec::new(), rally: None, routes: None };
    for token in players.block_on(front.lobby.bot_tokens(admin_token, &names))? {
        let bot = players.add(front.clone(), token, Client::new(behaviour.is_some_and(|it| it.needs_view)));
        players.client_mut(bot).set_consent(true);
        crowd.scripts.extend(behaviour.map(|behaviour| (behaviour.create)(Rng::new(rand::random()))));
    }
    while !lock(wishes).is_over {
        let rally = lock(wishes).rally.clone();
        if rally != crowd.rally {
            (crowd.rally, crowd.routes) = (rally, None);
        }
        players.run_until(Instant::now() + Duration::from_millis(50), &mut crowd);
    }
    Ok(())
}
