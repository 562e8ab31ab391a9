//! Connections that are shared out between threads.

use std::time::{Duration, Instant};

use throng_net::{CloseReason, Impairment, Options, PACKET_BYTES_MAX, Pool, Server};

use crate::rig::{Kind, Log, Rig, step_pool};

fn threaded() -> Options {
    Options { threads: 3, ..Options::default() }
}

#[test]
fn every_connection_keeps_its_thread_at_a_new_address_and_is_told_of_a_shutdown() {
    let mut rig = Rig::new(threaded());
    let all = [Kind::WebTransport; 12].map(|kind| rig.join(kind));
    for (number, &ids) in (0..).zip(&all) {
        rig.exchange(ids, &[number]);
        rig.pool.rebind(ids.client).unwrap();
        rig.exchange(ids, &[number; PACKET_BYTES_MAX]);
    }
    rig.server.close(all[0].server);
    rig.until(|rig| rig.at_server.closed.len() == 1 && rig.at_client.closed.len() == 1);
    assert_eq!(rig.at_server.closed, [(all[0].server, CloseReason::Local)]);

    all.iter().for_each(|ids| rig.server.send(ids.server, b"restarting"));
    let Rig { server, mut pool, mut at_client, .. } = rig;
    let address = server.local_addr();
    assert!(Server::bind(address, threaded()).is_err(), "a second server shares the port");
    let shutdown = std::thread::spawn(|| server.shutdown(Instant::now() + Duration::from_secs(600)));
    while at_client.closed.len() < all.len() {
        step_pool(&mut pool, &mut at_client);
    }
    shutdown.join().unwrap();
    assert!(all[1..].iter().all(|ids| at_client.has(ids.client, b"restarting")));
}

#[test]
fn the_caller_learns_that_a_connection_on_another_thread_is_backed_up() {
    let mut rig = Rig::new(threaded());
    let stalled = rig.join(Kind::WebTransport);
    let _undriven = std::mem::replace(&mut rig.pool, Pool::new(Impairment::default()).unwrap());
    rig.at_client = Log::default();
    let healthy = rig.join(Kind::WebTransport);
    rig.until(|rig| {
        (0..20).for_each(|_| rig.server.send(stalled.server, &[0; PACKET_BYTES_MAX]));
        rig.server.is_backed_up(stalled.server)
    });
    rig.exchange(healthy, b"still here");
    assert!(!rig.server.is_backed_up(healthy.server));
}
