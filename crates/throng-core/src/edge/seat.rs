//! A seat: a player's place in the world, which outlives their connection.

use std::time::Duration;

use throng_wire::HEADER_BYTES;
use throng_wire::bits::Writer;
use throng_wire::hosted::PLAY_BYTES_MAX;
use throng_wire::message::{Message, Welcome};
use throng_wire::packet::{APPLIED_BITS, Down};
use throng_wire::prefetch::prefetch_back;

use super::board::Board;
use super::link::{Link, Phase, Sent};
use super::session::Session;
use super::{Connection, Outlet, Snapshot};
use crate::Game;
use crate::admission::Admission;
use crate::cluster::{NodeId, Rank};

/// Half of what one receipt covers.
const PACKETS_PER_TICK_MAX: usize = 16;
/// Records are queued only while less than this waits, so that they never hold up the game's notices for long.
const BACKLOG_BYTES_FOR_RECORDS: usize = 4 << 10;

pub(super) struct Seat<G: Game> {
    pub admission: Admission,
    pub session: Session<G::Action>,
    /// The right of its latest connection to the avatar.
    pub rank: Rank,
    /// The board of the instance that its avatar is in, once it is.
    pub board: Option<usize>,
    /// The node that last told of its avatar, and the tick on which it did.
    pub steered_by: Option<(NodeId, u64)>,
    /// The tick on which its inputs last went to the avatar, unless more have come since.
    pub fed_on: Option<u64>,
    pub link: Option<Link>,
    /// When it last had a link.
    pub linked_at: Duration,
}

impl<G: Game> Seat<G> {
    pub fn new(admission: Admission, now: Duration) -> Self {
        let (session, rank) = (Session::default(), Rank::default());
        Self { admission, session, rank, board: None, steered_by: None, fed_on: None, link: None, linked_at: now }
    }

    /// Starts loading what sending will write.
    #[inline]
    pub fn prefetch_link(&self) {
        if let Some(link) = &self.link {
            prefetch_back(&link.sent);
            prefetch_back(&link.dues);
        }
    }

    /// Takes the connection through its welcome.
    pub fn welcome(&mut self, board: &mut Board<G>) {
        let Some(link) = &mut self.link else { return };
        match link.phase {
            Phase::Waiting => {
                let message = if self.session.welcomed_to.replace(board.plot) == Some(board.plot) {
                    Message::<()>::WelcomeBack(board.tick)
                } else {
                    Message::Welcome(Box::new(Welcome {
                        avatar: self.admission.account,
                        tick: board.tick,
                        tick_rate: board.stage.tick_rate,
                        schemas: board.stage.schemas.describe(),
                        instance: board.instance.number,
                        zone: board.stage.info.clone(),
                    }))
                };
                link.phase = Phase::Welcoming(self.session.welcome(&message.to_bytes()));
            }
            Phase::Welcoming(end) if self.session.stream.acknowledged() >= end => {
                link.phase = Phase::Viewing(board.add_viewer(self.admission.account));
            }
            _ => {}
        }
    }

    /// Sends this tick's snapshot, in as many packets as it needs and the budget allows.
    pub fn send(
        &mut self,
        moment: &mut Moment,
        board: Option<&mut Board<G>>,
        snapshot: &mut Snapshot,
        out: &mut impl Outlet,
        divert: &mut impl FnMut(Connection, &Snapshot) -> bool,
    ) {
        let Some(link) = self.link.as_mut().filter(|link| link.phase != Phase::Accepting) else { return };
        let (&Moment { now, tick, period, .. }, session) = (&*moment, &mut self.session);
        session.stream.retry_after(now, link.budget.round_trip * 3 / 2 + period * 2);
        if link.may_rest(now) && !session.stream.has_news() {
            return;
        }
        link.sent_at = now;
        let mut view = match (link.phase, board) {
            (Phase::Viewing(index), Some(board)) => {
                queue_records(board, index, session, moment);
                Some((&mut board.viewers[index], &mut board.book, &*board.stage))
            }
            _ => None,
        };
        let is_stalled = link.is_stalled(now, |due| view.iter_mut().for_each(|(viewer, ..)| viewer.owe(due)));
        let is_blocked = is_stalled || out.is_backed_up(link.connection);
        if let Some((viewer, book, stage)) = &mut view {
            viewer.sort_dues(book, stage, tick);
        }
        link.budget.refill(now, period);

        for index in 0..PACKETS_PER_TICK_MAX {
            let allowance = if is_blocked { 0 } else { link.budget.allowance() };
            let is_owed = view.as_ref().is_some_and(|(viewer, ..)| viewer.is_owed_anything());
            if index > 0 && (!is_owed && session.stream.sendable() == 0) {
                break;
            }
            if index > 0 && allowance <= HEADER_BYTES {
                link.budget.fell_short();
                break;
            }
            snapshot.packet.clear();
            snapshot.shared.clear();
            let mut writer = Writer::new(&mut snapshot.packet);
            Down::begin_snapshot(&mut writer, link.next_number(), tick);
            let own = view.as_ref().filter(|_| index == 0).and_then(|view| Some((view, view.0.me.as_ref()?)));
            let own_bytes_max = own.map_or(0, |((.., stage), _)| stage.own_bytes_max);
            // The stream and the view share what there is, and the stream always gets a little.
            let share = if is_owed { allowance / 2 } else { allowance }.max(if is_blocked { 0 } else { 48 });
            session.stream.write(&mut writer, now, share.min(PLAY_BYTES_MAX - 16 - own_bytes_max));
            let has_own = writer.flag(own.is_some());
            if let Some(((viewer, _, stage), me)) = own {
                writer.fixed(session.applied, APPLIED_BITS);
                writer.flag(session.has_surplus);
                viewer.write_own(&mut writer, stage, me, link.own_acknowledged);
            }
            drop(writer);
            let dues_before = link.dues.len();
            if let Some((viewer, book, stage)) = &mut view {
                viewer.write_blocks((book, stage, tick), snapshot, allowance, |due| link.dues.push_back(due));
            }
            let (bytes, dues) = (snapshot.packet.len() + HEADER_BYTES, (link.dues.len() - dues_before) as u16);
            link.sent.push_back(Sent { tick, at: now, bytes: bytes as u16, dues, has_own });
            link.budget.spend(bytes);
            link.traffic.sent_bytes += bytes as u64;
            if !divert(link.connection, snapshot) {
                out.send(link.connection, &snapshot.packet);
            }
        }
        view.iter_mut().for_each(|(viewer, ..)| viewer.carry_over());
    }
}

/// When a snapshot is sent.
pub(super) struct Moment {
    pub now: Duration,
    pub tick: u64,
    pub period: Duration,
    /// For each viewer.
    pub records_max: usize,
    /// Counted as seats send.
    pub viewers_owed_records: usize,
}

fn queue_records<G: Game>(board: &mut Board<G>, index: usize, session: &mut Session<G::Action>, moment: &mut Moment) {
    let viewer = &mut board.viewers[index];
    if viewer.records.needs_pruning() {
        let numbers = viewer.watches.iter().flat_map(|watch| &board.cells[&watch.cell].pages);
        let pages = numbers.map(|&number| &board.book.pages[number as usize]);
        let pages = pages.filter(|page| page.admits(viewer.avatar, viewer.group));
        let visible = pages.flat_map(|page| page.records(page.occupied)).map(|(id, _)| id).collect();
        viewer.records.prune(visible);
    }
    if !viewer.records.is_empty() && session.stream.backlog() < BACKLOG_BYTES_FOR_RECORDS {
        session.tell(&viewer.records.next_message(moment.records_max).to_bytes());
    }
    moment.viewers_owed_records += usize::from(!viewer.records.is_empty());
}
