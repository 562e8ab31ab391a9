//! The vale's rules, played through real clients on a poor network.

use std::io::{BufRead, BufReader};
use std::process::{self, Child, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;
use throng::{Launch, Response, Rng, Vec3};
use throng_sim::{Conditions, Settings, Simulation};
use throng_vale::{Command, Goods, Item, Kind, Notice, Offer, Plot, Vale};

type Sim = Simulation<Vale>;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Two plots of open ground, just south of the village.
const PLOT: Plot = Plot(40, 34);
const NEXT_PLOT: Plot = Plot(39, 34);

/// So many settlers, each with 20 wood and 10 stone, near [`PLOT`].
fn settle<const N: usize>() -> (Sim, [usize; N]) {
    let mut settings = Settings { conditions: Conditions::POOR, ..Settings::seeded(1) };
    settings.options.layout.message_delay_max = 2;
    let mut sim = Simulation::new(Vale, settings);
    let players = std::array::from_fn(|number| sim.join(&format!("settler {number}"), "vale"));
    for player in players {
        sim.endow(player, "wood", 20);
        sim.endow(player, "stone", 10);
    }
    for player in players {
        sim.walk_to(player, PLOT.centre() + Vec3::Y * 3.0, 1.0);
    }
    (sim, players)
}

/// Sends a command, and gives it time to take effect.
fn ask(sim: &mut Sim, player: usize, command: Command) {
    sim.command(player, command);
    sim.run(secs(1));
    assert_eq!(sim.faults, []);
}

#[track_caller]
fn assert_refused(sim: &Sim, player: usize, words: &str) {
    let last = sim.notices(player).rfind(|notice| matches!(notice, Notice::Refused(_)));
    assert!(matches!(last, Some(Notice::Refused(reason)) if reason.contains(words)), "{last:?}");
}

fn crash(sim: &mut Sim, player: usize) {
    sim.crash();
    sim.until("the settler is back", |sim| sim.is_playing(player));
    sim.run(secs(1));
}

#[test]
fn two_settlers_share_what_a_tree_has_and_it_grows_back() {
    let (mut sim, [ada, bea]) = settle();
    let tree = sim.nearest(ada, |it| it.body.kind == Kind::Tree).unwrap();
    let (tree, place) = (tree.id(), tree.position);
    for player in [ada, bea] {
        sim.walk_to(player, place, 0.5);
    }
    [ada, bea].into_iter().for_each(|player| sim.players[player].input.action.work = true);
    sim.until("it is felled", |sim| sim.entity(tree).unwrap().body.taken == 3);
    [ada, bea].into_iter().for_each(|player| sim.players[player].input.action.work = false);
    sim.run(secs(1));
    assert_eq!(sim.items(ada, "wood") + sim.items(bea, "wood"), 43);
    assert!(sim.until("it is whole", |sim| sim.entity(tree).unwrap().body.taken == 0) > secs(40));
}

#[test]
fn of_two_who_build_on_one_plot_at_once_only_one_pays_and_only_they_can_take_it_down() {
    let (mut sim, players) = settle::<2>();
    sim.is_store_down = true;
    for player in players {
        ask(&mut sim, player, Command::Build { kind: Kind::Cottage, plot: PLOT });
    }
    sim.is_store_down = false;
    sim.run(secs(1));
    let [ada, bea] = players;
    assert_refused(&sim, bea, "has just built there");
    assert_eq!(players.map(|player| (sim.items(player, "wood"), sim.items(player, "renown"))), [(8, 10), (20, 0)]);

    ask(&mut sim, bea, Command::Dismantle { plot: PLOT });
    assert_refused(&sim, bea, "built nothing");
    ask(&mut sim, ada, Command::Dismantle { plot: PLOT });
    assert_eq!((sim.items(ada, "deed"), sim.items(ada, "renown")), (24, 0));
    ask(&mut sim, bea, Command::Build { kind: Kind::Campfire, plot: PLOT });
    assert_eq!(sim.entity(PLOT.id()).unwrap().body.kind, Kind::Campfire);
    sim.check_items().unwrap();
}

#[test]
fn a_field_ripens_while_the_server_is_off_and_its_wheat_makes_bread() {
    let (mut sim, [ada]) = settle();
    ask(&mut sim, ada, Command::Build { kind: Kind::Field, plot: PLOT });
    ask(&mut sim, ada, Command::Build { kind: Kind::Campfire, plot: NEXT_PLOT });
    sim.walk_to(ada, PLOT.centre(), 0.5);
    sim.players[ada].input.action.work = true;
    sim.run(secs(3));
    assert_eq!(sim.items(ada, "wheat"), 0);

    sim.skip(secs(120));
    crash(&mut sim, ada);
    sim.until("it is reaped", |sim| sim.entity(PLOT.id()).is_none());
    ask(&mut sim, ada, Command::Bake);
    assert_eq!(["wheat", "seed", "bread"].map(|kind| sim.items(ada, kind)), [1, 4, 1]);
    ask(&mut sim, ada, Command::Eat(Item::Bread));
    assert_eq!((sim.me(ada).pace, sim.items(ada, "bread")), (150, 0));
}

#[test]
fn a_stall_sells_while_its_owner_is_away_until_it_is_empty() {
    let (mut sim, [ada, bea]) = settle();
    ask(&mut sim, ada, Command::OpenStall { plot: PLOT, goods: Goods(Item::Stone, 1), price: 4 });
    sim.leave(ada);
    crash(&mut sim, bea);
    let shop = |price| Command::Shop { plot: PLOT, ware: Item::Stone, price };
    ask(&mut sim, bea, shop(1));
    assert_refused(&sim, bea, "no longer for sale");
    ask(&mut sim, bea, shop(4));
    ask(&mut sim, bea, shop(4));
    assert_refused(&sim, bea, "not enough");
    assert!(sim.avatar(ada).is_none() && sim.entity(PLOT.id()).unwrap().body.stock == 0);
    assert_eq!([ada, bea].map(|player| (sim.items(player, "stone"), sim.items(player, "coin"))), [(9, 14), (11, 6)]);
}

#[test]
fn an_offer_is_taken_once_and_only_as_it_was_made_or_else_lapses() {
    let (mut sim, [ada, bea]) = settle();
    let (give, want, to) = (Goods(Item::Wood, 5), Goods(Item::Coin, 3), sim.players[bea].account);
    let offer = Offer { from: sim.players[ada].account, give, want };
    ask(&mut sim, ada, Command::Offer { to, give, want });
    for accepted in [Offer { give: Goods(Item::Wood, 20), ..offer }, offer, offer] {
        ask(&mut sim, bea, Command::Accept(accepted));
    }
    assert_eq!([ada, bea].map(|player| (sim.items(player, "wood"), sim.items(player, "coin"))), [(15, 13), (25, 7)]);

    // The first offer's timer would end this one early.
    ask(&mut sim, ada, Command::Offer { to, give, want });
    let lapses = |sim: &Sim| matches!(sim.notices(ada).next_back(), Some(Notice::Refused(_)));
    assert!(sim.until("it lapses", lapses) > secs(28));
}

#[test]
fn the_merchant_deals_only_with_those_nearby_who_can_pay() {
    let (mut sim, [ada]) = settle();
    ask(&mut sim, ada, Command::Sell(Goods(Item::Stone, 2)));
    assert_refused(&sim, ada, "too far");
    sim.walk_to(ada, sim.nearest(ada, |it| it.body.kind == Kind::Merchant).unwrap().position, 3.0);
    for command in
        [Command::Sell(Goods(Item::Stone, 2)), Command::Buy(Goods(Item::Seed, 3)), Command::Buy(Goods(Item::Bread, 1))]
    {
        ask(&mut sim, ada, command);
    }
    assert_refused(&sim, ada, "not enough");
    assert_eq!(["stone", "seed", "bread", "coin"].map(|kind| sim.items(ada, kind)), [8, 7, 0, 8]);
}

#[test]
fn coins_come_once_a_day_whatever_crashes_and_for_a_good_code() {
    let (mut sim, [ada]) = settle();
    crash(&mut sim, ada);
    assert_eq!(sim.items(ada, "coin"), 10);
    sim.skip(secs(12 * 60 * 60));
    sim.run(secs(1));
    crash(&mut sim, ada);
    assert_eq!(sim.items(ada, "coin"), 20);

    ask(&mut sim, ada, Command::Redeem("HARVEST".into()));
    assert_refused(&sim, ada, "cannot be checked");
    sim.services.mock("gifts", |call| {
        Ok(Response::ok(&json!({ "coins": if call.body.contains("HARVEST") { 50 } else { 0 } })))
    });
    ask(&mut sim, ada, Command::Redeem("HARVEST".into()));
    ask(&mut sim, ada, Command::Redeem("guess".into()));
    assert_refused(&sim, ada, "worth nothing");
    assert_eq!(sim.items(ada, "coin"), 70);
    sim.services.mock("gifts", |_| Ok(Response { status: 503, body: String::new() }));
    ask(&mut sim, ada, Command::Redeem("HARVEST".into()));
    assert_refused(&sim, ada, "cannot be checked");
}

fn add_bots(sim: &mut Sim) {
    for seed in 0..3 {
        let player = sim.enter(&format!("bot {seed}"));
        sim.players[player].bot = Some((Vale::BEHAVIOURS[0].create)(Rng::new(seed)));
    }
}

fn until_built(sim: &mut Sim, kinds: &[Kind]) {
    for &kind in kinds {
        sim.until(&format!("there is a {kind:?}"), |sim| sim.entities().any(|(_, it)| it.body.kind == kind));
    }
}

fn assert_items_are_conserved(sim: &mut Sim) {
    sim.players.iter_mut().for_each(|player| player.bot = None);
    sim.run(secs(2));
    sim.check_items().unwrap();
}

#[test]
fn bots_build_a_hamlet_and_every_tick_is_deterministic() {
    let mut sim = Simulation::new(Vale, Settings { conditions: Conditions::POOR, ..Settings::seeded(2) });
    sim.record();
    add_bots(&mut sim);
    until_built(&mut sim, &[Kind::Field, Kind::Campfire, Kind::Scarecrow, Kind::Stall]);
    assert_items_are_conserved(&mut sim);
    sim.check_determinism().unwrap();
}

#[test]
fn bots_build_on_through_the_death_of_one_of_three_nodes() {
    let mut sim = Simulation::new(Vale, Settings { cluster: Some(3), ..Settings::seeded(2) });
    add_bots(&mut sim);
    until_built(&mut sim, &[Kind::Field, Kind::Campfire]);
    sim.kill(0);
    until_built(&mut sim, &[Kind::Scarecrow, Kind::Stall]);
    assert_items_are_conserved(&mut sim);
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn the_program_reports_no_shots_and_keeps_its_recording_to_itself() {
    let folder = tempfile::tempdir().unwrap();
    let vale = |arguments: &str| {
        let mut command = process::Command::new(env!("CARGO_BIN_EXE_vale"));
        command.args(arguments.split(' ')).current_dir(folder.path()).env_clear();
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    };
    let serve = |data| {
        let mut server = Server(vale("serve --listen 127.0.0.1:0 --record tape --data").arg(data).spawn().unwrap());
        let greeting = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        (server, greeting.map(Result::unwrap))
    };
    let said = |output: Output| String::from_utf8([output.stdout, output.stderr].concat()).unwrap();

    let (first, greeting) = serve("first");
    let url = greeting.unwrap().replace("Vale is at ", "");
    let report = said(vale("bots --count 1 --seconds 1").arg(url).output().unwrap());
    assert!(report.contains("bodies in view") && !report.contains("shots shown"), "{report}");

    if cfg!(unix) {
        let (mut second, greeting) = serve("second");
        assert_eq!(greeting, None);
        let log = std::io::read_to_string(second.0.stderr.take().unwrap()).unwrap();
        assert!(log.contains("another server is recording to it"), "{log}");
    }
    // Another thread writes it, which may be late.
    let deadline = Instant::now() + secs(60);
    while folder.path().join("tape").metadata().unwrap().len() < 50_000 && Instant::now() < deadline {
        std::thread::sleep(secs(1) / 10);
    }
    drop(first);
    let replayed = said(vale("replay tape --watch 999").output().unwrap());
    assert!(replayed.contains("it has no entity 999 to watch"), "{replayed}");
}
