//! The `crowd` workload on Lightyear and on bevy_replicon. `bench/peers/run` drives it.

mod bots;
mod crowd;
mod on_lightyear;
mod on_replicon;
mod wire;

use std::{net::Ipv4Addr, str::FromStr, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: bevy-peers lightyear|replicon serve PLAYERS
       bevy-peers lightyear|replicon bots PLAYERS DELAY_MS LOSS PORT";

fn number<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| usage())
}

fn usage() -> ! {
    eprintln!("{USAGE}");
    std::process::exit(2)
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["lightyear", "serve", players] => on_lightyear::serve(number(players)),
        ["replicon", "serve", players] => on_replicon::serve(number(players)),
        [peer, "bots", players, delay_ms, loss, port] => {
            let path = wire::Path {
                server: (Ipv4Addr::LOCALHOST, number(port)).into(),
                one_way: Duration::from_millis(number(delay_ms)) / 2,
                loss: number(loss),
            };
            match peer {
                "lightyear" => bots::play::<on_lightyear::Clients>(number(players), path),
                "replicon" => bots::play::<on_replicon::Clients>(number(players), path),
                _ => usage(),
            }
        }
        _ => usage(),
    }
}
