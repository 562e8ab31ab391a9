//! The `demo` command: a cluster, volunteers and a crowd on one machine, with buttons that upset them.
//!
//! Each node is a process of `serve`. This process stands in for what a studio would have around them: etcd, a load
//! balancer, and players. The nodes share one SQLite file in place of PostgreSQL.

mod controls;
mod crowd;
mod directory;
mod front;
mod nodes;
mod rally;

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use tokio::net::TcpListener;

use crowd::Wishes;
pub use directory::directory_pass;
use nodes::Nodes;
pub use nodes::end_with_parent;

use crate::Launch;
use crate::host::{self, Upnp, Volunteer};
use crate::process::{self, LogFormat, LogLevel};
use crate::serve::on_thread;

const VOLUNTEERS_MAX: u16 = 24;
const TENDING_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Where the browser goes, on loopback. Port 0 picks a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7777")]
    listen: SocketAddr,
    /// How many nodes to start with
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(1..=i64::from(nodes::NODES_MAX)))]
    nodes: u16,
    /// How many bots play
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = value_parser!(u16).range(..=5000))]
    bots: u16,
    /// How many volunteers' machines to start with
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u16).range(..=i64::from(VOLUNTEERS_MAX)))]
    volunteers: u16,
}

type StartVolunteer = fn(&str, String, host::Options) -> Result<Volunteer>;
type Play = fn(&str, &str, usize, &Mutex<Wishes>) -> Result<()>;

struct Demo {
    token: String,
    nodes: Nodes,
    wishes: Mutex<Wishes>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn run<G: Launch>(args: Args) -> Result<()> {
    run_any(args, G::NAME, Volunteer::start::<G>, crowd::play::<G>)
}

fn run_any(args: Args, game: &str, start_volunteer: StartVolunteer, play: Play) -> Result<()> {
    ensure!(args.listen.ip().is_loopback(), "the demo is for this machine only: --listen must be a loopback address");
    let _logs = process::start_logs(LogFormat::Text, LogLevel::Warn);
    process::raise_open_files_limit();
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = folder.prefix("throng-demo-").tempdir().context("cannot make a temporary folder")?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("io").enable_all().build()?;
    let outcome = runtime.block_on(async {
        let stop = process::stop_signal()?;
        let taken = || format!("cannot listen on {}: choose another port with --listen", args.listen);
        let front = TcpListener::bind(args.listen).await.with_context(taken)?;
        let directory = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = process::admin_token().unwrap_or_else(|| hex::encode(rand::random::<[u8; 16]>()));
        let nodes = Nodes::new(folder.path(), directory.local_addr()?, &token)?;
        let wishes = Mutex::new(Wishes { volunteers: args.volunteers, ..Wishes::default() });
        let demo = Arc::new(Demo { token, nodes, wishes });
        let outcome = tokio::select! {
            outcome = directory::serve(directory, directory_pass(&demo.nodes.secret)) => outcome.context("the directory has failed"),
            outcome = demo.show(&args, game, front, (start_volunteer, play)) => outcome,
            () = stop => Ok(()),
        };
        lock(&demo.wishes).is_over = true;
        demo.nodes.kill_all();
        outcome
    });
    runtime.shutdown_background();
    outcome
}

impl Demo {
    async fn show(
        self: &Arc<Self>,
        args: &Args,
        game: &str,
        front: TcpListener,
        cast: (StartVolunteer, Play),
    ) -> Result<()> {
        let (url, (start_volunteer, play)) = (format!("http://{}", front.local_addr()?), cast);
        for _ in 0..args.nodes {
            self.nodes.add().await?;
        }
        let (demo, bots, lobby) = (self.clone(), args.bots.into(), url.clone());
        let crowd = on_thread("bots", move || play(&lobby, &demo.token, bots, &demo.wishes));
        let (nodes, token) =
            (args.nodes, url::form_urlencoded::byte_serialize(self.token.as_bytes()).collect::<String>());
        writeln!(
            stdout(),
            "{game} is running on {nodes} nodes, with {bots} bots. Ctrl-C ends it and removes its data."
        )
        .ok();
        writeln!(stdout(), "Play beside the console at {url}/demo#token={token}").ok();
        tokio::select! {
            outcome = front::serve(front, self.clone()) => outcome.context("the front has failed"),
            outcome = crowd => outcome.context("the bots have stopped"),
            outcome = self.tend_volunteers(start_volunteer) => outcome,
        }
    }

    /// Keeps as many volunteers as are wanted, spread over the nodes. One whose node has ended goes to another.
    async fn tend_volunteers(&self, start: StartVolunteer) -> Result<()> {
        let mut volunteers = Vec::<(String, Volunteer)>::new();
        loop {
            let (nodes, wanted) = (self.nodes.urls(), lock(&self.wishes).volunteers.into());
            volunteers.retain(|(node, volunteer)| nodes.contains(node) && !volunteer.has_ended());
            volunteers.truncate(wanted);
            while volunteers.len() < wanted
                && let Some(node) =
                    nodes.iter().min_by_key(|&node| volunteers.iter().filter(|it| it.0 == *node).count())
            {
                let options = host::Options { upnp: Upnp::Off, ..host::Options::default() };
                volunteers.push((node.clone(), start(node, self.token.clone(), options)?));
            }
            tokio::time::sleep(TENDING_INTERVAL).await;
        }
    }
}
