//! A host's thread: it gets a ticket, connects, and drives the state machine until it is let go.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use throng_lobby::client::Error;
use throng_net::{ConnectionId, Event, Events, Pool, Server};

use super::think_threads::ThinkThreads;
use super::upnp::Mapping;
use super::{Options, Shared};
use crate::Launch;
use crate::connect::Remote;
use crate::hosting::{Dismissal, Host, HostStatus, Offer};
use crate::serve::{Health, Transport};

/// How often players' packets are read. Those of the node are read as they come.
const READ_INTERVAL: Duration = Duration::from_millis(2);
const IDLE_READ_INTERVAL: Duration = Duration::from_millis(100);
const CERTIFICATES_INTERVAL: Duration = Duration::from_secs(60);
const LEAVING_TIME_MAX: Duration = Duration::from_secs(5);
const FAREWELL_TIME: Duration = Duration::from_millis(500);
const BACK_OFF_MAX: Duration = Duration::from_secs(30);

/// Returns once told to stop, or with the cause once trying again would not help.
pub(super) fn work<G: Launch>(url: &str, token: &str, options: &Options, shared: &Shared) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let remote = runtime.block_on(Remote::find(url, options.trust))?;
    let mut server = listen(options.listen, remote.address)?;
    let mapping = Mapping::open(options.upnp, server.local_addr().port(), remote.address);
    let port = mapping.as_ref().map_or(server.local_addr().port(), Mapping::port);

    let mut back_off = Duration::from_millis(500);
    while !shared.is_stopping.load(Relaxed) {
        let began = Instant::now();
        let asking = async {
            let (health, ticket) = (Health::of::<G>(&remote).await?, remote.lobby.host_ticket(token).await?);
            anyhow::Ok((health, Remote::find(ticket.url.as_deref().unwrap_or(url), options.trust).await?, ticket))
        };
        let setback = match runtime.block_on(asking) {
            Ok((health, remote, ticket)) => {
                let (certificate_hashes, cpu) = (server.certificates().hashes(), options.cpu);
                let offer =
                    Offer { port, certificate_hashes, cpu, upload_bytes_per_s: (options.upload_mbps * 125e3) as u32 };
                let host = Host::new(Duration::ZERO, Arc::new(G::new(health.workload::<G>())), ticket.ticket, offer)?;
                let mut pool = Pool::new(options.impairment)?;
                let link =
                    pool.connect(&remote.webtransport(ticket.certificate_hashes.iter().map(|it| it.0).collect()))?;
                let mut shift =
                    Shift { host, server: &mut server, pool, link, players: Vec::new(), start: Instant::now() };
                let ending = shift.run(shared, ThinkThreads::new(cpu)?);
                shift.end();
                match ending {
                    Ok(Dismissal::Left) => break,
                    Ok(dismissal) if !dismissal.is_passing() => bail!("{dismissal} (its UDP port is {port})"),
                    Ok(dismissal) => dismissal.to_string(),
                    Err(error) => error.to_string(),
                }
            }
            Err(error) => match error.downcast_ref() {
                Some(Error::Unreachable(..) | Error::Refused { status: 408 | 429 | 500.., .. }) => error.to_string(),
                _ => return Err(error),
            },
        };
        shared.update(|state| (state.status, state.giving, state.setback) = (None, Default::default(), Some(setback)));
        back_off = if began.elapsed() > BACK_OFF_MAX { Duration::from_secs(1) } else { BACK_OFF_MAX.min(back_off * 2) };
        let until = Instant::now() + back_off.mul_f32(rand::random_range(0.25..1.0));
        while Instant::now() < until && !shared.is_stopping.load(Relaxed) {
            std::thread::sleep(IDLE_READ_INTERVAL);
        }
    }
    server.shutdown(Instant::now() + FAREWELL_TIME);
    Ok(())
}

/// Players are sent to the address from which the node hears the host, so it listens on one of that kind.
fn listen(given: Option<SocketAddr>, node: SocketAddr) -> Result<Server> {
    let usual: IpAddr = match node.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_loopback() => ip.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let options = throng_net::Options {
        connections_max: 2048,
        handshakes_max: 1024,
        read_interval: Duration::from_millis(1),
        socket_buffer_bytes: 2 << 20,
        // Only the node knows which pages are the game's, and a player needs its invitation.
        origins: throng_net::Origins::new(&[throng_net::OriginPattern::ANY], []),
        ..Default::default()
    };
    Server::bind(given.unwrap_or((usual, 0).into()), options).context("cannot listen for players")
}

/// One connection to the node.
struct Shift<'a, G: Launch> {
    host: Host<G>,
    server: &'a mut Server,
    pool: Pool,
    link: ConnectionId,
    players: Vec<ConnectionId>,
    start: Instant,
}

impl<G: Launch> Shift<'_, G> {
    /// An error means that the connection was lost.
    fn run(&mut self, shared: &Shared, mut thinking: ThinkThreads) -> Result<Dismissal> {
        let (mut events, mut leaves_by, mut renewed_at) = (Events::default(), None, self.start);
        loop {
            let interval = if self.host.is_busy() || thinking.is_busy() { READ_INTERVAL } else { IDLE_READ_INTERVAL };
            self.pool.receive(Instant::now() + interval, &mut events);
            let lost = self.hear_node(&events);
            self.hear_players(&mut events);
            thinking.tend(&mut self.host);
            let (now, out) = (Instant::now(), &mut Transport::direct(self.server));
            self.host.poll(now - self.start, out, |packet| self.pool.send(self.link, packet));
            self.server.flush();
            shared.update(|state| (state.status, state.giving) = (Some(self.host.status()), self.host.giving()));

            if let HostStatus::Dismissed(dismissal) = self.host.status() {
                return Ok(dismissal);
            }
            lost?;
            if shared.is_stopping.load(Relaxed) && leaves_by.is_none() {
                leaves_by = Some(now + LEAVING_TIME_MAX);
                self.host.leave();
            }
            if leaves_by.is_some_and(|at| now >= at) {
                return Ok(Dismissal::Left);
            }
            if now >= renewed_at + CERTIFICATES_INTERVAL {
                renewed_at = now;
                self.host.set_certificates(self.server.certificates().hashes());
            }
        }
    }

    fn hear_node(&mut self, events: &Events) -> Result<()> {
        let began = Instant::now();
        for event in events.iter() {
            match event {
                Event::Opened { .. } => {}
                // A malformed packet is as good as lost.
                Event::Packet { bytes, .. } => {
                    _ = self.host.handle_node(began - self.start, bytes, &mut Transport::direct(self.server));
                }
                Event::Closed { reason, .. } => {
                    return Err(anyhow!("no WebTransport connection to the server: {reason}"));
                }
            }
        }
        self.server.flush();
        self.host.add_serving_time(began.elapsed());
        Ok(())
    }

    fn hear_players(&mut self, events: &mut Events) {
        let began = Instant::now();
        // A flood must not keep the node's packets waiting.
        while began.elapsed() < READ_INTERVAL {
            self.server.receive(began, events);
            for event in events.iter() {
                match event {
                    Event::Opened { id, .. } => {
                        self.players.push(id);
                        self.host.handle_opened(began - self.start, id);
                    }
                    Event::Packet { id, bytes, .. } => {
                        let out = &mut Transport::direct(self.server);
                        self.host.handle_packet(began - self.start, id, bytes, out);
                    }
                    Event::Closed { id, .. } => {
                        self.players.retain(|&player| player != id);
                        self.host.handle_closed(id);
                    }
                }
            }
            if events.is_empty() {
                break;
            }
        }
    }

    fn end(self) {
        self.players.into_iter().for_each(|player| self.server.close(player));
        self.pool.shutdown(Instant::now() + FAREWELL_TIME);
    }
}
