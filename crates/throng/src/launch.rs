//! What a game adds to its rules to become a program.

use std::sync::Arc;

use anyhow::{Context, Result};
use throng_lobby::server::SocialRules;

use crate::bot::{Aim, Behaviour};
use crate::social::{self, Leaderboard, Line};
use crate::{Game, SavedChange};

/// What [`main`](crate::main) needs of a game.
#[allow(unused_variables)]
pub trait Launch: Game {
    /// The game's name for people.
    const NAME: &str;
    /// What browsers are served, from [`page!`](crate::page). It imports the SDK from `/throng/index.js`.
    const PAGE: Page = Page(include_dir::Dir::new("", &[]));
    /// The names that `serve --workload` takes.
    const WORKLOADS: &[&str] = &[];
    /// The game's bots. The default is the one named like the server's workload, or else the first.
    const BEHAVIOURS: &[Behaviour<Self>] = &[];
    /// What an operator can set off from the console.
    const LIVE_EVENTS: &[crate::LiveEvent<Self>] = &[];
    /// Where a body aims, if bots should check that against the view's error bounds.
    const AIM: Option<Aim<Self>> = None;
    /// Which events are shots, if bots should check that everyone within 50 m is shown those.
    const IS_SHOT: Option<fn(&Self::Event) -> bool> = None;
    /// The saved fields by which all accounts are ranked, as in `&[Leaderboard::highest("score")]`.
    const LEADERBOARDS: &[Leaderboard] = &[];
    /// How far a line of chat to those near carries, in metres.
    const EARSHOT: u32 = social::EARSHOT;
    /// What became of `saved` fields, oldest first. A server that would lose stored values refuses to start, and says
    /// what to add here.
    const SAVED_CHANGES: &[SavedChange] = &[];

    /// The game, or its variant for a workload.
    fn new(workload: Option<Workload>) -> Self;

    /// Sees each line of chat before anyone hears it, and gives the text to deliver or else the cause to tell its
    /// speaker. It runs apart from the tick, so it may block, which holds up only that speaker. A panic refuses the line.
    fn filter_chat(&self, line: &Line) -> Result<String, String> {
        Ok(line.text.clone())
    }
}

/// A variant of a game, for measuring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workload {
    /// One of [`Launch::WORKLOADS`].
    pub name: &'static str,
    /// How many players to size the world for.
    pub players: u32,
}

/// A folder of files in the binary, with an `index.html`.
#[derive(Clone, Debug)]
pub struct Page(#[doc(hidden)] pub include_dir::Dir<'static>);

/// Embeds a folder as a [`Page`], as in `page!("$CARGO_MANIFEST_DIR/web")`.
///
/// Cargo rebuilds when a file changes. For it to notice new files too, print `cargo::rerun-if-changed=web` from a
/// build script.
#[macro_export]
macro_rules! page {
    ($folder:tt) => {{
        use $crate::include_dir;
        $crate::Page(include_dir::include_dir!($folder))
    }};
}

pub(crate) fn social_rules<G: Launch>(game: Arc<G>) -> SocialRules {
    let filter = Arc::new(move |line: &Line| game.filter_chat(line));
    SocialRules { earshot: G::EARSHOT, filter: Some(filter), leaderboards: G::LEADERBOARDS.into() }
}

/// The behaviour of that name, or else the default for a server that runs `workload`.
pub(crate) fn behaviour<G: Launch>(name: Option<&str>, workload: Option<&str>) -> Result<&'static Behaviour<G>> {
    let named = G::BEHAVIOURS.iter().find(|behaviour| Some(behaviour.name) == name.or(workload));
    named.or(G::BEHAVIOURS.first()).with_context(|| format!("{} has no bots", G::NAME))
}
