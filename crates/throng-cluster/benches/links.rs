//! The time from `send` to the peer's woken thread, and the CPU that both ends take, for five messages a tick.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use throng_cluster::{Links, Secret};
use throng_core::cluster::{Member, Profile, Standing, Table};

const TICKS: usize = 200;
const MESSAGES_PER_TICK: usize = 5;

fn main() -> std::io::Result<()> {
    let (secret, this) = (Secret::new("a benchmark"), thread::current());
    let start = |node| {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (listener, this) = (TcpListener::bind("127.0.0.1:0")?, this.clone());
        let wake = Arc::new(move || this.unpark());
        let links = Links::start(runtime.handle(), &listener, node, secret.clone(), Arc::default(), wake)?;
        std::io::Result::Ok((links, listener.local_addr()?.to_string(), runtime))
    };
    let ((mut sender, _, _first), (mut receiver, address, _second)) = (start(1)?, start(2)?);
    let profile = Profile { address, ..Profile::default() };
    let member = Member { profile, standing: Standing::Active, replicas: [].into() };
    sender.set_table(&Table { members: [(2, member)].into(), ..Table::default() });

    for kilobytes in [10, 100, 1000] {
        let (message, cpu) = (vec![7; kilobytes * 1000 / MESSAGES_PER_TICK], cpu_time::ProcessTime::now());
        let tick = |_| {
            thread::sleep(Duration::from_millis(10));
            let began = Instant::now();
            (0..MESSAGES_PER_TICK).for_each(|_| sender.send(2, &message));
            for _ in 0..MESSAGES_PER_TICK {
                while receiver.receive().is_none() {
                    thread::park();
                }
            }
            began.elapsed()
        };
        let mut times = Vec::from_iter((0..TICKS).map(tick));
        times.sort();
        let (median, p99, cpu) = (times[TICKS / 2], times[TICKS * 99 / 100], cpu.elapsed() / TICKS as u32);
        println!("{kilobytes} kB arrives in {median:.0?} (p99 {p99:.0?}), for {cpu:.0?} of CPU");
    }
    Ok(())
}
