//! What takes many seconds, on a paused clock.

use throng_core::admission::{Instance, TICKET_LIFETIME};
use throng_plan::matchmaking::PlayerId;

use super::books::REPORT_DELAY_MAX;
use super::*;
use crate::server::{Limits, ZoneConfig};

const SECOND: Duration = Duration::from_secs(1);

struct Rig {
    desk: Desk,
    orders: mpsc::UnboundedReceiver<Order>,
    reports: mpsc::UnboundedSender<Report>,
    _tasks: JoinSet<()>,
}

impl Rig {
    /// One zone, whose instances have one seat each.
    async fn new(instances_max: u32) -> Self {
        let config = Config {
            game: String::new(),
            zones: vec![ZoneConfig { name: "cell".into(), title: String::new(), capacity: 1, instances_max }],
            default_fields: Default::default(),
            nearest_value: |_, _| None,
            accounts: Default::default(),
            admin_token: String::new(),
            limits: Limits::default(),
            social: Default::default(),
            rules_file: None,
            certificate: None,
            front: Default::default(),
        };
        let ((to_node, orders), (reports, from_node)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut tasks = JoinSet::new();
        let desk = Desk::start(&config, (to_node, Box::new(|| {})), from_node, mpsc::unbounded_channel().0, &mut tasks)
            .await
            .unwrap();
        Self { desk, orders, reports, _tasks: tasks }
    }

    /// The player's place in the queue, or `None` once admitted.
    async fn place(&self, player: PlayerId) -> Option<u64> {
        match self.desk.ask(wish(player)).await.unwrap() {
            Outcome::Admitted(..) => None,
            Outcome::Queued(place) => Some(place),
        }
    }
}

fn wish(player: PlayerId) -> Wish {
    Wish { player, zone: "cell".into(), ..Wish::default() }
}

fn cell(number: u32) -> Instance {
    Instance { zone: "cell".into(), number }
}

#[tokio::test(start_paused = true)]
async fn a_seat_whose_ticket_was_lost_is_freed_but_not_while_the_ticket_is_good() {
    let rig = Rig::new(1).await;
    assert_eq!(rig.place(1).await, None);
    let start = Instant::now();
    while rig.place(2).await == Some(1) {
        assert!(start.elapsed() < TICKET_LIFETIME + REPORT_DELAY_MAX + SECOND);
        tokio::time::sleep(SECOND).await;
    }
    assert!(start.elapsed() > TICKET_LIFETIME);
}

#[tokio::test(start_paused = true)]
async fn one_who_stops_asking_loses_their_place() {
    let rig = Rig::new(1).await;
    rig.reports.send(Report::Seated(EntityId(1), cell(0), 1)).unwrap();
    assert_eq!(rig.place(2).await, Some(1));
    let mut places = Vec::new();
    for _ in 0..30 {
        places.push(rig.place(3).await.unwrap());
        tokio::time::sleep(SECOND).await;
    }
    assert_eq!((&places[..10], &places[12..]), (&[2; 10][..], &[1; 18][..]));
    assert_eq!(rig.place(2).await, Some(2));
}

#[tokio::test(start_paused = true)]
async fn an_extra_instance_closes_only_once_it_is_empty() {
    let mut rig = Rig::new(2).await;
    rig.reports.send(Report::Seated(EntityId(1), cell(0), 1)).unwrap();
    assert_eq!(rig.place(2).await, None);
    assert_eq!(rig.orders.try_recv(), Ok(Order::Open(cell(1))));
    assert!(matches!(rig.orders.try_recv(), Ok(Order::Expect(..))));
    rig.reports.send(Report::Seated(EntityId(2), cell(1), 1)).unwrap();
    tokio::time::sleep(600 * SECOND).await;
    assert!(rig.orders.is_empty());

    [1, 2].into_iter().for_each(|player| rig.reports.send(Report::Left(EntityId(player))).unwrap());
    tokio::time::sleep(600 * SECOND).await;
    assert_eq!(rig.orders.try_recv(), Ok(Order::Close(cell(1))));
    assert!(rig.orders.is_empty());
}

#[tokio::test(start_paused = true)]
async fn of_two_joins_at_once_the_loser_is_told_why() {
    let rig = Rig::new(1).await;
    let ask = || rig.desk.ask(wish(1));
    let (first, second) = tokio::join!(ask(), ask());
    assert!(format!("{first:?}").contains("newer join") && matches!(second, Ok(Outcome::Admitted(..))));
}

/// Player 2 was in the queue, and has just been given player 1's seat between two asks.
async fn with_a_seat_for_the_first_in_line() -> Rig {
    let rig = Rig::new(1).await;
    rig.reports.send(Report::Seated(EntityId(1), cell(0), 1)).unwrap();
    assert_eq!(rig.place(2).await, Some(1));
    tokio::time::sleep(5 * SECOND).await;
    rig.reports.send(Report::Left(EntityId(1))).unwrap();
    tokio::time::sleep(SECOND).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_seat_waits_for_one_who_stopped_asking_only_as_long_as_their_place_would() {
    let rig = with_a_seat_for_the_first_in_line().await;
    tokio::time::sleep(3 * SECOND).await;
    assert_eq!(rig.place(3).await, Some(1));
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!(rig.place(3).await, None);
}

#[tokio::test(start_paused = true)]
async fn one_who_came_through_the_queue_frees_their_seat_on_leaving() {
    let rig = with_a_seat_for_the_first_in_line().await;
    assert_eq!(rig.place(2).await, None);
    rig.reports.send(Report::Seated(EntityId(2), cell(0), 1)).unwrap();
    rig.reports.send(Report::Left(EntityId(2))).unwrap();
    assert_eq!(rig.place(3).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_ticket_from_the_queue_has_its_whole_life() {
    let rig = with_a_seat_for_the_first_in_line().await;
    assert_eq!(rig.place(2).await, None);
    tokio::time::sleep(TICKET_LIFETIME).await;
    assert_eq!(rig.place(3).await, Some(1));
}

#[tokio::test(start_paused = true)]
async fn rosters_make_up_for_lost_reports() {
    let rig = Rig::new(1).await;
    rig.reports.send(Report::Roster(7, vec![(EntityId(1), cell(0))])).unwrap();
    assert_eq!(rig.place(2).await, Some(1));
    for (edge, place) in [(8, Some(1)), (8, Some(1)), (7, Some(1)), (7, None)] {
        rig.reports.send(Report::Roster(edge, Vec::new())).unwrap();
        assert_eq!(rig.place(2).await, place);
    }
}
