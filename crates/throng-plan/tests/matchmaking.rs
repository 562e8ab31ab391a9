//! The matchmaker's promises, one by one and then all together under random traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use throng_plan::fuzzy::{Rules, WONG_TOML};
use throng_plan::matchmaking::{Decision, Instance, Joiner, Matchmaker, Refusal, Settings, Zone};

const MS: Duration = Duration::from_millis(1);

struct Lobby {
    matchmaker: Matchmaker,
    now: Duration,
}

impl Lobby {
    fn new(zone: Zone) -> Self {
        Self::with(Settings::default(), zone)
    }

    fn with(settings: Settings, zone: Zone) -> Self {
        let mut matchmaker = Matchmaker::new(settings);
        matchmaker.set_zone("town", zone).unwrap();
        matchmaker.set_zone("cave", Zone::new(1, 1)).unwrap();
        matchmaker.poll(Duration::ZERO);
        Self { matchmaker, now: Duration::ZERO }
    }

    /// Polls only at the deadlines that the matchmaker gives.
    fn wait(&mut self, ms: u32) -> Vec<Decision> {
        let (end, mut decisions) = (self.now + ms * MS, Vec::new());
        while let Some(deadline) = self.matchmaker.next_deadline().filter(|deadline| *deadline <= end) {
            self.now = self.now.max(deadline);
            decisions.extend(self.matchmaker.poll(self.now));
        }
        self.now = end;
        decisions
    }

    fn ask(&mut self, joiners: impl IntoIterator<Item = Joiner>) -> Vec<Decision> {
        joiners.into_iter().for_each(|joiner| self.matchmaker.submit(self.now, joiner));
        self.wait(5)
    }

    /// Those who are placed take their seats.
    fn join(&mut self, joiners: impl IntoIterator<Item = Joiner>) -> Vec<Decision> {
        let decisions = self.ask(joiners);
        for decision in &decisions {
            if let Decision::Placed { player, instance, .. } = decision {
                self.matchmaker.seated(*player, instance);
            }
        }
        decisions
    }

    fn leave(&mut self, player: u64) -> Vec<Decision> {
        self.matchmaker.left(player);
        self.wait(0)
    }

    fn seats(&self) -> Vec<u32> {
        let towns = self.matchmaker.instances().filter(|occupancy| occupancy.instance.zone == "town");
        towns.map(|occupancy| occupancy.population + occupancy.reserved).collect()
    }
}

#[test]
fn past_the_edges_room_newcomers_wait_in_order_but_those_who_are_in_may_travel() {
    let joiner =
        |player, zone: &str| Joiner { player, zone: zone.into(), party: None, distances_ms: Default::default() };
    let mut lobby = Lobby::new(Zone::new(100, 1));
    lobby.matchmaker.set_edge_room(0, 3);
    lobby.join((0..6).map(|player| joiner(player, "town")));
    assert_eq!((lobby.seats(), lobby.matchmaker.place_in_line(3)), (vec![3], Some(1)));
    assert!(matches!(lobby.join([joiner(0, "cave")])[..], [Decision::Placed { player: 0, .. }]));
    lobby.matchmaker.set_edge_room(0, 5);
    lobby.wait(5);
    assert_eq!((lobby.seats(), lobby.matchmaker.place_in_line(5)), (vec![4], Some(1)));
}

#[test]
fn room_on_the_edges_goes_to_whoever_has_waited_longest_in_any_zone() {
    let joiner = |player, zone: &str| Joiner { player, zone: zone.into(), party: None, distances_ms: Vec::new() };
    let mut lobby = Lobby::new(Zone::new(100, 1));
    lobby.matchmaker.set_edge_room(0, 0);
    lobby.join([joiner(0, "town"), joiner(1, "cave"), joiner(2, "cave"), joiner(3, "town"), joiner(4, "town")]);
    lobby.matchmaker.set_edge_room(0, 3);
    lobby.wait(5);
    let waiting = [0, 1, 2, 3, 4].map(|player| lobby.matchmaker.place_in_line(player).is_some());
    assert_eq!(waiting, [false, false, true, false, true]);
}

fn town(number: u32) -> Instance {
    Instance { zone: "town".into(), number }
}

fn standing(capacity: u32, instances: u32) -> Zone {
    Zone { capacity, instances_min: instances, instances_max: instances }
}

fn lone(players: Range<u64>) -> impl Iterator<Item = Joiner> {
    players.map(|player| Joiner::new(player, "town"))
}

fn party(code: &str, players: Range<u64>) -> impl Iterator<Item = Joiner> {
    lone(players).map(|joiner| Joiner { party: Some(code.into()), ..joiner })
}

fn placed(player: u64, number: u32) -> Decision {
    Decision::Placed { player, instance: town(number), edge: 0 }
}

fn queued(player: u64, place: usize) -> Decision {
    Decision::Queued { player, place }
}

fn refused(player: u64, cause: Refusal) -> Decision {
    Decision::Refused { player, cause }
}

#[test]
fn a_burst_spreads_over_the_instances_that_it_needs() {
    let mut lobby = Lobby::new(standing(1000, 50));
    lobby.ask(lone(0..5000));
    assert_eq!(lobby.seats(), [100; 50]);
    let mut lobby = Lobby::new(Zone::new(100, 50));
    lobby.ask(lone(0..240));
    assert_eq!(lobby.seats(), [80; 3]);
}

#[test]
fn a_slower_instance_gets_fewer_until_the_rules_change() {
    let mut lobby = Lobby::new(standing(1000, 4));
    lobby.matchmaker.set_trip_time(&town(0), 65 * MS, 50 * MS);
    lobby.ask(lone(0..400));
    let slow = lobby.seats()[0];
    assert!((40..95).contains(&slow), "{slow}");

    let unknown = lobby.matchmaker.set_rules(Rules::from_toml(&WONG_TOML.replace("time_ratio", "time_rate")).unwrap());
    assert_eq!(
        unknown.unwrap_err().to_string(),
        "`time_rate` is not an input that the lobby measures; the nearest is `time_ratio`"
    );
    let slowest_first = r#"
        rules = ["if time_ratio is big then cost is low", "if time_ratio is not big then cost is high"]
        inputs.time_ratio = { range = [1, 2], terms.big = [1, 2, 2] }
        output.cost = { range = [0, 2], terms = { low = [0, 0, 1], high = [1, 2, 2] } }"#;
    lobby.matchmaker.set_rules(Rules::from_toml(slowest_first).unwrap()).unwrap();
    lobby.ask(lone(400..500));
    assert_eq!(lobby.seats()[0], slow + 100);
}

#[test]
fn a_scarce_seat_goes_to_the_one_who_gains_most() {
    let mut lobby = Lobby::new(standing(1, 2));
    lobby.matchmaker.set_edges(&[0, 1]).unwrap();
    (0..2).for_each(|edge| lobby.matchmaker.locate(&town(edge), edge.into()));
    let at = |player, distances_ms| Joiner { distances_ms, ..Joiner::new(player, "town") };
    let decisions = lobby.ask([at(1, vec![(0, 20.0), (1, 25.0)]), at(2, vec![(1, 140.0), (0, 20.0), (9, f64::NAN)])]);
    assert_eq!(decisions, [placed(1, 1), placed(2, 0)]);
}

#[test]
fn edges_are_chosen_by_distance_then_use_and_trip_time() {
    let mut lobby = Lobby::new(Zone::new(1000, 1));
    lobby.matchmaker.set_edges(&[3, 4]).unwrap();
    let at_edge_4 =
        |decisions: Vec<Decision>| decisions.iter().filter(|it| matches!(it, Decision::Placed { edge: 4, .. })).count();
    assert_eq!(at_edge_4(lobby.ask(lone(0..100))), 50);
    let near_4 = lone(100..200).map(|joiner| Joiner { distances_ms: vec![(3, 120.0), (4, 10.0)], ..joiner });
    assert_eq!(at_edge_4(lobby.ask(near_4)), 100);
    lobby.matchmaker.set_edge_trip_time(3, 150 * MS, 50 * MS);
    assert_eq!(at_edge_4(lobby.ask(lone(200..300))), 100);
}

#[test]
fn a_second_ticket_keeps_its_seat_though_the_first_was_used() {
    let mut lobby = Lobby::new(Zone::new(1, 1));
    lobby.ask(lone(1..3));
    lobby.ask(lone(1..2));
    lobby.matchmaker.seated(1, &town(0));
    assert_eq!(lobby.leave(1), []);
    assert_eq!(lobby.wait(25_000), [placed(2, 0)]);
}

#[test]
fn a_full_zone_opens_an_instance_which_closes_once_it_has_stayed_empty() {
    let mut lobby = Lobby::new(Zone::new(2, 2));
    lobby.join(lone(1..3));
    assert_eq!(lobby.join(lone(3..4)), [Decision::Open(town(1)), placed(3, 1)]);
    lobby.leave(2);
    lobby.leave(3);
    assert_eq!(lobby.join(lone(4..5)), [placed(4, 0)]);
    assert_eq!(lobby.wait(59_000), []);
    assert_eq!(lobby.wait(1000), [Decision::Close(town(1))]);
    lobby.leave(1);
    lobby.leave(4);
    assert_eq!(lobby.matchmaker.next_deadline(), None);
}

#[test]
fn the_line_is_bounded_and_first_come_first_served() {
    let mut lobby = Lobby::with(Settings { queue_max: 3, ..Settings::default() }, Zone::new(1, 1));
    assert_eq!(
        lobby.join(lone(1..6)),
        [refused(5, Refusal::QueueFull), placed(1, 0), queued(2, 1), queued(3, 2), queued(4, 3)]
    );
    assert_eq!(lobby.ask(lone(3..4)), [queued(3, 2)]);
    assert!(lobby.matchmaker.cancel(2));
    assert_eq!(lobby.wait(1000), [queued(3, 1), queued(4, 2)]);
    assert_eq!(lobby.leave(1), [placed(3, 0)]);
    assert_eq!((lobby.matchmaker.place_in_line(4), lobby.matchmaker.waiting("town")), (Some(1), 1));
}

#[test]
fn seats_and_places_that_nobody_claims_expire() {
    let mut lobby = Lobby::with(Settings { patience: Some(20_000 * MS), ..Settings::default() }, Zone::new(1, 1));
    lobby.ask(lone(1..4));
    assert_eq!(lobby.wait(15_000), []);
    lobby.ask(lone(3..4));
    assert_eq!(lobby.wait(9000), [refused(2, Refusal::Abandoned), queued(3, 1)]);
    assert_eq!(lobby.wait(1000), [placed(3, 0)]);
}

#[test]
fn a_player_keeps_their_seat_when_asking_again_or_waiting_to_move() {
    let mut lobby = Lobby::new(Zone::new(1, 1));
    lobby.join(lone(1..3).chain([Joiner::new(9, "cave")]));
    assert_eq!(lobby.ask(lone(1..2)), [placed(1, 0)]);
    assert_eq!(lobby.leave(1), [], "the new ticket outlives the old connection");
    lobby.matchmaker.seated(1, &town(0));
    assert_eq!(lobby.ask([Joiner::new(1, "cave")]), [queued(1, 1)]);
    let cave = Instance { zone: "cave".into(), number: 0 };
    assert_eq!(lobby.leave(9), [Decision::Placed { player: 1, instance: cave.clone(), edge: 0 }]);
    lobby.matchmaker.seated(1, &cave);
    assert_eq!(lobby.wait(0), [placed(2, 0)]);
}

#[test]
fn a_party_stays_together_across_batches() {
    let mut lobby = Lobby::new(Zone::new(8, 2));
    assert_eq!(lobby.join(party("Owls", 1..2)), [placed(1, 0)]);
    (10..17).for_each(|player| _ = lobby.join(lone(player..player + 1)));
    assert_eq!(lobby.seats(), [5, 3]);
    assert_eq!(lobby.join(party(" owls ", 2..6)), [placed(2, 0), placed(3, 0), placed(4, 0), queued(5, 1)]);
    assert_eq!(lobby.join(lone(20..21)), [placed(20, 1)]);
    assert_eq!(lobby.leave(10), [placed(5, 0)]);
}

#[test]
fn a_seated_player_moves_to_their_party() {
    let mut lobby = Lobby::new(standing(2, 2));
    assert_eq!(lobby.join(lone(1..3)), [placed(1, 0), placed(2, 1)]);
    assert_eq!(lobby.join(party("owls", 1..3)), [placed(1, 0), placed(2, 0)]);
    assert_eq!(lobby.seats(), [2, 0]);
}

#[test]
fn parties_and_lone_joiners_fill_a_zone_exactly() {
    let mut lobby = Lobby::new(Zone::new(5, 2));
    lobby.ask(lone(0..3).chain(party("a", 3..6)).chain(party("b", 6..10)));
    assert_eq!((lobby.seats(), lobby.matchmaker.waiting("town")), (vec![5, 5], 0));
}

#[test]
fn those_behind_a_party_do_not_starve_it() {
    let mut lobby = Lobby::new(Zone::new(2, 1));
    lobby.join(lone(1..3).chain(party("owls", 3..5)).chain(lone(5..6)));
    assert_eq!(lobby.leave(1), []);
    assert_eq!(lobby.leave(2), [placed(3, 0), placed(4, 0)]);
}

#[test]
fn impossible_requests_are_refused() {
    let mut lobby = Lobby::new(Zone::new(2, 5));
    let too_large = |player| refused(player, Refusal::PartyTooLarge { capacity: 2 });
    assert_eq!(lobby.ask(party("owls", 1..4)), [1, 2, 3].map(too_large));
    lobby.join(party("owls", 1..3));
    assert_eq!(lobby.ask(party("owls", 3..4)), [too_large(3)]);
    assert_eq!(lobby.ask(party(&"x".repeat(65), 4..5)), [refused(4, Refusal::PartyCodeTooLong)]);
    assert_eq!(lobby.ask([Joiner::new(4, "moon")]), [refused(4, Refusal::UnknownZone)]);
    assert!(lobby.matchmaker.set_zone("moon", Zone::new(0, 1)).is_err() && lobby.matchmaker.set_edges(&[]).is_err());
}

/// What a node would know, from the decisions alone.
#[derive(Default)]
struct Node {
    open: BTreeSet<Instance>,
    tickets: BTreeMap<u64, (Instance, Duration)>,
    seated: BTreeMap<u64, Instance>,
}

impl Node {
    fn claims(&self) -> BTreeSet<(&Instance, u64)> {
        let tickets = self.tickets.iter().map(|(player, (instance, _))| (instance, *player));
        self.seated.iter().map(|(player, instance)| (instance, *player)).chain(tickets).collect()
    }

    fn obey(&mut self, now: Duration, decision: Decision) {
        self.tickets.retain(|_, (_, issued)| now < *issued + 20_000 * MS);
        match decision {
            Decision::Open(instance) => assert!(self.open.insert(instance)),
            Decision::Close(instance) => {
                assert!(self.open.remove(&instance) && self.claims().iter().all(|claim| *claim.0 != instance));
            }
            Decision::Placed { player, instance, .. } => _ = self.tickets.insert(player, (instance, now)),
            Decision::Queued { .. } | Decision::Refused { .. } => {}
        }
    }
}

#[test]
fn random_traffic_overfills_nothing_splits_no_party_and_leaks_no_seat() {
    for seed in 0..100 {
        let mut random = rand_pcg::Pcg64::seed_from_u64(seed);
        let (capacity, instances_max) = (random.random_range(1..12), random.random_range(1..8));
        let mut lobby =
            Lobby::with(Settings { close_after: 2000 * MS, ..Settings::default() }, Zone::new(capacity, instances_max));
        let mut node =
            Node { open: lobby.matchmaker.instances().map(|open| open.instance).collect(), ..Node::default() };
        let code = |player: u64| (player < 20).then(|| (player / 4).to_string());
        for _ in 0..2000 {
            let player = random.random_range(0..40);
            match random.random_range(0..10) {
                0..4 => {
                    let zone = if random.random_bool(0.9) { "town" } else { "cave" };
                    let distances_ms = vec![(random.random_range(0..3), random.random_range(0.0..200.0))];
                    lobby
                        .matchmaker
                        .submit(lobby.now, Joiner { party: code(player), distances_ms, ..Joiner::new(player, zone) });
                }
                4 | 5 if let Some((instance, issued)) = node.tickets.remove(&player) => {
                    if lobby.now < issued + 20_000 * MS {
                        lobby.matchmaker.seated(player, &instance);
                        node.seated.insert(player, instance);
                    }
                }
                6 if node.seated.remove(&player).is_some() => lobby.matchmaker.left(player),
                7 => _ = lobby.matchmaker.cancel(player),
                8 => lobby.matchmaker.set_edges(&[0, 1, 2][random.random_range(0..3)..]).unwrap(),
                _ => {
                    let decisions = lobby.wait(random.random_range(0..2000));
                    decisions.into_iter().for_each(|decision| node.obey(lobby.now, decision));
                    node.tickets.retain(|_, (_, issued)| lobby.now < *issued + 20_000 * MS);
                }
            }
            let (mut counts, mut homes) = (BTreeMap::new(), BTreeMap::new());
            for (instance, player) in node.claims().into_iter().filter(|claim| claim.0.zone == "town") {
                *counts.entry(instance).or_insert(0) += 1;
                assert!(node.open.contains(instance) && counts[instance] <= capacity, "seed {seed}");
                assert!(
                    code(player).is_none_or(|code| *homes.entry(code).or_insert(instance) == instance),
                    "seed {seed}"
                );
            }
            assert!(node.open.len() <= instances_max as usize + 1);
        }
        (0..40).for_each(|player| lobby.matchmaker.left(player));
        lobby.wait(3_600_000);
        assert_eq!(
            (lobby.seats(), lobby.matchmaker.waiting("town"), lobby.matchmaker.next_deadline()),
            (vec![0], 0, None)
        );
    }
}
