//! Tells an operator what a node has and does.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::Node;
use crate::oversight::{Dot, HostWork, Scope, Sketch, Survey, Whereabouts};
use crate::{EntityId, Game, Point, Seen};

const ROUND_TRIPS_MAX: usize = 200;
const RIDERS_NAMED_MAX: usize = 8;

fn milliseconds(time: Duration) -> f32 {
    (time.as_micros() / 100) as f32 / 10.0
}

/// To a tenth of a metre, which is short as text.
fn place(point: Point) -> [f32; 2] {
    [point.x, point.y].map(|millimetres| (millimetres / 100) as f32 / 10.0)
}

impl<G: Game> Node<G> {
    pub(super) fn survey_within(&self, scope: &Scope) -> Survey {
        let census = self.census();
        let avatars = self.plots.iter().map(|(&plot, running)| (plot, running.world.scene().avatars().count()));
        let sample = self.edge.connections().step_by(census.players.div_ceil(ROUND_TRIPS_MAX).max(1));
        Survey {
            players: census.players,
            relayed: census.relayed,
            entities: census.entities,
            busy: self.steward.busy,
            round_trips_ms: sample.filter_map(|player| self.edge.round_trip(player)).map(milliseconds).collect(),
            avatars: avatars.filter(|(_, count)| *count > 0).collect(),
            host_count: census.hosts,
            hosts: self.hosts_at_work(scope.hosts_max),
            sketch: self.sketch(scope).unwrap_or_default(),
            found: scope.player.and_then(|player| self.whereabouts(player)),
        }
    }

    fn whereabouts(&self, player: EntityId) -> Option<Whereabouts> {
        let running = self.plots.get(&self.books.pilots.get(&player)?.plot)?;
        Some(Whereabouts { instance: running.instance.to_string(), at: place(running.world.entity(player)?.position) })
    }

    fn sketch(&self, scope: &Scope) -> Option<Sketch> {
        let plot = self.table.plot_of(scope.instance.as_ref()?)?;
        let (scene, plot) = (self.plots.get(&plot)?.world.scene(), &self.table.plots[&plot]);
        let [west, south, east, north] = scope.area.unwrap_or([f32::MIN, f32::MIN, f32::MAX, f32::MAX]);
        let is_inside = |seen: &&Seen<G>| {
            let [x, y] = place(seen.position);
            (west..=east).contains(&x) && (south..=north).contains(&y)
        };
        let (mut shards, mut inside) = (BTreeMap::<_, [usize; 2]>::new(), [0_usize; 2]);
        for (cell, bodies, _) in scene.cells() {
            let counts =
                shards.entry(plot.shards[plot.shard_at(scene.placement.ranks[cell as usize])].start).or_default();
            for seen in bodies {
                let kind = usize::from(!seen.id.is_avatar());
                counts[kind] += 1;
                inside[kind] += usize::from(is_inside(&seen));
            }
        }
        let [one_in, others_one_in] =
            inside.map(|count| count.div_ceil(scope.dots_max.max(1)).next_power_of_two() as u64);
        let avatars = scene.avatars().filter(|seen| Sketch::is_sampled(seen.id, one_in)).filter(is_inside);
        let others = scene.all().filter(|seen| !seen.id.is_avatar() && Sketch::is_sampled(seen.id, others_one_in));
        let dot = |seen: &Seen<G>| {
            let [x, y] = place(seen.position);
            Dot(seen.id, x, y, seen.name().into())
        };
        Some(Sketch {
            shards,
            dots: avatars.take(scope.dots_max).map(dot).collect(),
            one_in,
            others: others.filter(is_inside).take(scope.dots_max).map(|seen| place(seen.position)).collect(),
        })
    }

    fn hosts_at_work(&self, most: usize) -> Vec<HostWork> {
        let idle = self.hosts().map(|(id, host)| {
            let work = HostWork {
                id,
                account: host.account,
                address: host.address(),
                upload_bytes_per_s: host.upload_bytes_per_s(),
                upload_share: 0.0,
                round_trip_ms: host.round_trip().map(milliseconds),
                rider_count: 0,
                riders: Vec::new(),
                thinking_shards: 0,
                instances: Vec::new(),
            };
            (id, work)
        });
        let (mut hosts, relays) = (BTreeMap::from_iter(idle), &self.hosting.relays);
        for (rider, host) in relays.riding() {
            let Some(work) = hosts.get_mut(&host) else { continue };
            work.rider_count += 1;
            let named = rider.passenger.as_ref().filter(|_| work.riders.len() < RIDERS_NAMED_MAX);
            let admission = named.and_then(|passenger| self.edge.admission(passenger.account));
            work.riders.extend(admission.map(|admission| (admission.account, admission.name.clone())));
        }
        for relay in &self.explanation().relays {
            let share = Some(relay.upload_share).filter(|share| share.is_finite()).unwrap_or_default();
            hosts.entry(relay.host).and_modify(|work| work.upload_share = share);
        }
        for (.., host) in self.hosted_shards() {
            hosts.entry(host).and_modify(|work| work.thinking_shards += 1);
        }
        for (plot, host) in self.keeping.hosted() {
            let instance = self.plots.get(&plot).map(|running| running.instance.to_string());
            hosts.entry(host).and_modify(|work| work.instances.extend(instance));
        }
        let mut hosts = Vec::from_iter(hosts.into_values());
        hosts.sort_by_key(|it| {
            Reverse((it.rider_count + it.thinking_shards + it.instances.len(), it.upload_bytes_per_s))
        });
        hosts.truncate(most);
        hosts
    }
}
