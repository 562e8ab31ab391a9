//! Drives the matchmaker: joins and the node's reports go in, and answers and orders come out.
//!
//! A join passes three desks, which on a single node are one. The desk that was asked sends it to the registrar's, which
//! places it. The desk of the chosen edge gives its node the ticket, and only then answers the first.

mod books;
mod notes;
mod seating;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use throng_core::EntityId;
use throng_core::admission::{Order, Report};
use throng_plan::fuzzy::Rules;
use throng_plan::matchmaking::{Matchmaker, Occupancy, Settings};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use books::Books;
pub(super) use notes::{Outcome, Wish};

use super::failure::Refused;
use super::watch::Watched;
use super::{Config, StartError, Wake};

const INBOX_MAX: usize = 1024;
/// How long each try at a join waits for other nodes. By the end of the first, a dead one is known to be silent.
const TRIES: [Duration; 3] = [Duration::from_millis(700), Duration::from_millis(1500), Duration::from_secs(3)];

type Answer = Result<Outcome, Refused>;
type Inbox = mpsc::Receiver<(Wish, oneshot::Sender<Answer>)>;

#[derive(Clone)]
pub(super) struct Desk {
    books: Arc<Mutex<Books>>,
    inbox: mpsc::Sender<(Wish, oneshot::Sender<Answer>)>,
}

impl Desk {
    pub async fn start(
        config: &Config,
        (orders, wake): (mpsc::UnboundedSender<Order>, Wake),
        reports: mpsc::UnboundedReceiver<Report>,
        switchboard: mpsc::UnboundedSender<super::social::Event>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, StartError> {
        let books =
            Books::new(config, orders, wake, switchboard).map_err(|error| StartError::Config(error.to_string()))?;
        let (inbox, asks) = mpsc::channel(INBOX_MAX);
        let desk = Self { books: Arc::new(Mutex::new(books)), inbox };

        if let Some(path) = &config.rules_file {
            let parse = |files: &[Vec<u8>]| parse_rules(&files[0]).map_err(|error| (0, error.to_string()));
            let (rules, file) = Watched::read(vec![path.clone()], parse).await?;
            let desk = desk.clone();
            let apply = move |rules| desk.books().matchmaker.set_rules(rules).expect("they were tried when read");
            apply(rules);
            file.follow(tasks, apply);
        }
        tasks.spawn(desk.clone().run(asks, reports));
        Ok(desk)
    }

    /// A ticket comes back only after its edge has been told to expect it.
    pub async fn ask(&self, wish: Wish) -> Answer {
        if self.books().atlas.is_none() {
            return self.ask_once(wish).await;
        }
        for patience in TRIES {
            if let Ok(answer) = timeout(patience, self.ask_once(wish.clone())).await {
                return answer;
            }
        }
        Err(Refused::unavailable("the cluster's other nodes do not answer"))
    }

    async fn ask_once(&self, wish: Wish) -> Answer {
        let (answer, outcome) = oneshot::channel();
        self.inbox.send((wish, answer)).await.map_err(stopped)?;
        outcome.await.map_err(stopped)?
    }

    /// Whether another node takes players.
    pub fn has_other_edges(&self) -> bool {
        self.books().atlas.as_ref().is_some_and(|atlas| atlas.edges.iter().any(|&edge| edge != atlas.me))
    }

    pub fn instances(&self) -> Vec<Occupancy> {
        self.books().matchmaker.instances().collect()
    }

    pub fn seated_in(&self, account: EntityId) -> Option<String> {
        self.books().seating.zone_of(account.0).map(Into::into)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("nothing panics under this lock")
    }

    async fn run(self, mut asks: Inbox, mut reports: mpsc::UnboundedReceiver<Report>) {
        loop {
            let deadline = self.books().act();
            tokio::select! {
                // Reports first, so that a join sees every seat that the node has freed.
                biased;
                Some(report) = reports.recv() => self.books().handle_report(report),
                Some((wish, answer)) = asks.recv() => self.books().handle_join(wish, answer),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }
}

fn parse_rules(file: &[u8]) -> Result<Rules, Box<dyn std::error::Error>> {
    let rules = Rules::from_toml(str::from_utf8(file).map_err(|_| "it is not saved as UTF-8")?)?;
    Matchmaker::new(Settings::default()).set_rules(rules.clone())?;
    Ok(rules)
}

fn stopped<E>(_: E) -> Refused {
    Refused::unavailable("the game has stopped")
}
