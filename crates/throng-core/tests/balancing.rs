//! The controller's decisions, on a model of load. The model checks every proposal against the table's rules.

#[path = "../examples/balancing/model.rs"]
mod model;

use std::collections::BTreeSet;
use std::time::Duration;

use model::Model;
use throng_core::Rng;
use throng_core::cluster::{Autoscaler, Balancer, Load, NodeId};

fn even(seed: u64, nodes: usize, players_per_node: usize) -> Model {
    let mut model = Model::new(seed, nodes * players_per_node, nodes * players_per_node, &vec![1.0; nodes], 16);
    model.run(5);
    model
}

fn cells_of(model: &Model, node: NodeId) -> usize {
    model.owners().iter().filter(|&&owner| owner == node).count()
}

fn end(model: &mut Model, node: NodeId, heir: NodeId) {
    model.table = model.table.successor();
    model.table.bequeath(node, heir);
}

fn owns_anything(model: &Model, node: NodeId) -> bool {
    model.table.plots.values().flat_map(|plot| &plot.shards).any(|shard| shard.owner == node)
}

#[test]
fn a_large_zone_is_laid_out_by_power_in_one_run_a_node() {
    let model = Model::new(0, 3200, 0, &[1.0, 2.0, 1.0], 16);
    assert_eq!([1, 2, 3].map(|node| cells_of(&model, node)), [400, 800, 400]);
    assert_eq!(model.runs(), 3);
    assert!((40..=48).contains(&model.table.plots[&model.plot].shards.len()));
}

#[test]
fn small_zones_go_whole_to_the_least_loaded() {
    let mut model = even(0, 3, 500);
    let newcomers = [model.join(1.0), model.join(1.0)];
    let owners = [1, 36].map(|cells| {
        let plot = model.open(cells);
        BTreeSet::from_iter(model.table.plots[&plot].shards.iter().map(|shard| shard.owner))
    });
    assert_eq!(owners, newcomers.map(|node| BTreeSet::from([node])));
}

#[test]
fn a_new_node_takes_its_share_a_little_at_a_time() {
    for (nodes, players_per_node) in [(1, 600), (2, 300), (3, 2000), (12, 2000)] {
        let mut model = even(1, nodes, players_per_node);
        let newcomer = model.join(1.0);
        model.run(15);
        let part = f64::from(model.players()[&newcomer]) * (nodes + 1) as f64 / (nodes * players_per_node) as f64;
        assert!((0.8..1.2).contains(&part) && model.imbalance() < 1.2, "{nodes} nodes: {:?}", model.players());
        assert!(model.moved_at_once_max <= 550, "{}", model.moved_at_once_max);
        assert!(model.runs() <= nodes + 2, "{} runs on {nodes} nodes and one", model.runs());
    }
}

#[test]
fn an_empty_world_is_shared_too() {
    let mut model = Model::new(0, 4000, 0, &[1.0], 16);
    for nodes in 2..=8 {
        let newcomer = model.join(1.0);
        model.run(8);
        let part = (cells_of(&model, newcomer) * nodes) as f64 / model.counts.len() as f64;
        assert!((0.85..1.15).contains(&part), "node {nodes} has {part} of a share");
    }
}

#[test]
fn small_instances_move_whole_to_a_new_node() {
    let mut model = Model::new(0, 72, 0, &[1.0], 16);
    (1..12).for_each(|_| _ = model.open(36));
    let newcomer = model.join(1.0);
    model.run(10);
    let owned = |node| model.table.plots.values().filter(|plot| plot.shards.iter().all(|s| s.owner == node)).count();
    assert_eq!([owned(1), owned(newcomer)], [6, 6]);
}

#[test]
fn a_draining_node_is_emptied_at_once_and_overloads_nobody() {
    let mut model = even(2, 10, 2000);
    (0..10).for_each(|_| _ = model.open(36));
    model.drain(4);
    model.run(1);
    assert!(!owns_anything(&model, 4));
    assert!(model.imbalance() < 1.15, "{:?}", model.players());
}

#[test]
fn draining_needs_no_history_and_no_reports_and_survives_lost_proposals() {
    let mut model = even(3, 3, 500);
    (model.balancer, model.silent, model.loss) = (Balancer::new(16), vec![1, 2, 3], 1.0);
    model.drain(2);
    model.run(2);
    assert!(owns_anything(&model, 2));
    model.loss = 0.0;
    model.run(1);
    assert!(!owns_anything(&model, 2));
}

#[test]
fn the_last_node_keeps_the_world_while_it_drains() {
    let mut model = even(0, 1, 200);
    model.drain(1);
    model.run(3);
    assert_eq!(cells_of(&model, 1), model.counts.len());
}

#[test]
fn an_heir_is_relieved_by_a_newly_elected_controller() {
    let mut model = even(4, 10, 2000);
    end(&mut model, 3, 8);
    model.balancer = Balancer::new(16);
    model.run(15);
    assert!(model.imbalance() < 1.13, "{:?}", model.players());
    assert!(model.moved_at_once_max <= 2200, "{}", model.moved_at_once_max);
}

#[test]
fn a_silent_node_neither_gives_nor_takes() {
    let mut model = even(5, 4, 1000);
    model.silent.push(2);
    model.run(4);
    let before = cells_of(&model, 2);
    let newcomer = model.join(1.0);
    model.run(15);
    assert_eq!(cells_of(&model, 2), before);
    assert!(model.players()[&newcomer] > 600, "{:?}", model.players());
}

#[test]
fn a_gathering_is_spread_and_then_left_alone() {
    for seed in 0..3 {
        let mut model = even(seed, 10, 1000);
        model.loss = 0.2;
        model.gather(300.0, Some(20.0));
        while model.is_gathering() {
            model.run(1);
        }
        model.run(30);
        assert!(model.imbalance() < 1.2, "seed {seed}: {:?}", model.players());
        let moved = model.moved;
        model.run(60);
        assert!(model.moved - moved < 500, "seed {seed}: {} more moved", model.moved - moved);
    }
}

#[test]
fn a_crowd_in_one_cell_is_not_passed_around() {
    let mut model = even(6, 10, 400);
    model.gather(1.0, Some(5.0));
    model.run(60);
    let hottest = (0..model.counts.len()).max_by_key(|&cell| model.counts[cell]).unwrap();
    let (owner, moved) = (model.owners()[hottest], model.moved);
    for _ in 0..120 {
        model.run(1);
        assert_eq!(model.owners()[hottest], owner);
    }
    assert!(model.moved - moved < 200, "{} more moved", model.moved - moved);
}

#[test]
fn noisy_reports_move_nothing() {
    for seed in 0..3 {
        let mut model = even(seed, 5, 2000);
        model.noise = 0.3;
        model.run(300);
        assert_eq!(model.moved, 0, "seed {seed}");
    }
}

#[test]
fn a_node_short_of_cpu_or_bandwidth_gets_less() {
    for dear in [[2.0, 1.0], [1.0, 10.0]] {
        let mut model = even(7, 4, 2000);
        model.dear.insert(1, dear);
        model.run(90);
        assert!((1000..1550).contains(&model.players()[&1]), "{dear:?}: {:?}", model.players());
    }
}

#[test]
fn power_is_kept_to() {
    let mut model = even(8, 2, 2000);
    let strong = model.join(2.0);
    model.run(60);
    assert!((1800..2200).contains(&model.players()[&strong]), "{:?}", model.players());
}

#[test]
fn nonsense_in_reports_and_powers_is_ignored() {
    let mut model = Model::new(0, 1500, 1500, &[f64::NAN, 0.0, -1.0], 0);
    model.silent = vec![1, 2, 3];
    let cells = vec![(u32::MAX, 5.0), (3, f32::NAN), (2, f32::INFINITY), (1, -4.0)];
    let load = Load { busy: f32::NAN, sent_bytes: 0, avatars: 0, cells: [(model.plot, cells), (99, vec![])].into() };
    for _ in 0..10 {
        [1, 2, 3, 99].into_iter().for_each(|node| model.balancer.observe(model.now, node, load.clone()));
        model.run(1);
    }
    assert_eq!((model.moved, model.runs()), (0, 3));
}

fn churn(seed: u64, shards_per_node: u32) -> Model {
    let (mut model, mut rng) = (Model::new(seed, 6000, 6000, &[1.0; 6], shards_per_node), Rng::new(seed));
    model.loss = 0.2;
    for _ in 0..30 {
        let active = Vec::from_iter(model.table.active());
        let index = rng.below(active.len());
        let (node, heir) = (active[index], active[(index + 1) % active.len()]);
        match rng.below(5) {
            0 if active.len() > 3 => end(&mut model, node, heir),
            1 if active.len() > 3 => model.drain(node),
            2 => model.balancer = Balancer::new(shards_per_node),
            3 => model.gather(200.0, Some(10.0)),
            _ => _ = model.join(1.0),
        }
        model.run(rng.below(6) as u64);
    }
    model.run(90);
    model
}

#[test]
fn any_history_ends_balanced_compact_and_within_the_shard_limit() {
    for seed in 0..12 {
        let shards_per_node = [1, 2, 16][seed as usize % 3];
        let model = churn(seed, shards_per_node);
        let (active, shards) = (model.players(), &model.table.plots[&model.plot].shards);
        assert!(shards.iter().all(|shard| active.contains_key(&shard.owner)), "seed {seed}");
        assert!(shards.len() <= active.len() * shards_per_node as usize, "seed {seed}: {} shards", shards.len());
        assert!(model.runs() <= 2 * active.len(), "seed {seed}: {} runs on {}", model.runs(), active.len());
        assert!(model.imbalance() < 1.25, "seed {seed}: {active:?}");
    }
}

#[test]
fn the_same_history_gives_the_same_table() {
    assert_eq!(churn(1, 16).table, churn(1, 16).table);
}

#[test]
fn nodes_wanted_is_published_and_outlasts_an_election() {
    let mut model = even(0, 3, 2000);
    assert_eq!(model.table.nodes_wanted, 4);
    model.table = model.table.successor();
    model.table.nodes_wanted = 9;
    model.balancer =
        Balancer::new(16).with_autoscaler(Autoscaler::default().with_caution(0.0, Duration::from_secs(20)));
    model.run(19);
    assert_eq!(model.table.nodes_wanted, 9);
    model.run(3);
    assert_eq!(model.table.nodes_wanted, 3);
}

#[test]
fn nodes_are_asked_for_in_time_and_released_late() {
    let mut rule = Autoscaler::default();
    assert_eq!(rule.clone().update(Duration::ZERO, 0), 1);
    let players = |second: u64| 10_000 + 20 * second.min(600) as u32;
    for second in 0..=720 {
        let wanted = rule.update(Duration::from_secs(second), players(second));
        assert!(second < 120 || wanted * 2000 >= players(second + 120), "{wanted} nodes at {second} s");
    }
    assert_eq!(rule.update(Duration::from_secs(1200), 100), 13);
    assert_eq!(rule.update(Duration::from_secs(3 * 3600), 100), 1);
}
