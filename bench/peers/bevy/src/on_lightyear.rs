//! `crowd` on Lightyear, over its netcode: encrypted UDP.
//!
//! Inputs are plain messages, and nothing is predicted or interpolated. Each of those would cost the server more.

use std::net::{Ipv4Addr, SocketAddr};

use bevy::prelude::*;
use bytes::Bytes;
use lightyear::prelude::{
    client::{self, ClientPlugins, NetcodeClient},
    server::{self, NetcodeServer, ServerPlugins, ServerUdpIo, Start, Started},
    *,
};
use lightyear::transport::plugin::TransportSystems;
use lightyear_replication::channels::{RepliconChannelMap, RepliconMutationAcksChannel};

use crate::{
    bots::{Bot, Squad},
    crowd::{self, Body, Echo, Field, Input, Sighting, Sightings, Step, TICK, Walker},
};

/// As in renet. The default of 3 s would drop players whom a slow server is still serving.
const TIMEOUT_S: i32 = 15;

struct Play;

fn add_protocol(app: &mut App) {
    app.component::<Body>().replicate();
    app.add_channel::<Play>(ChannelSettings { mode: ChannelMode::UnorderedUnreliable, ..default() })
        .add_direction(NetworkDirection::Bidirectional);
    app.register_message::<Input>().add_direction(NetworkDirection::ClientToServer);
    app.register_message::<Echo>().add_direction(NetworkDirection::ServerToClient);
}

pub fn serve(players: usize) {
    let listen = move |mut commands: Commands| {
        let config = server::NetcodeConfig::default().with_max_clients(players).with_client_timeout_secs(TIMEOUT_S);
        let address = LocalAddr((Ipv4Addr::LOCALHOST, 0).into());
        let entity = commands.spawn((NetcodeServer::new(config), ServerUdpIo::default(), address)).id();
        commands.trigger(Start { entity });
    };
    let announce = |address: Single<&LocalAddr, Added<Started>>| crowd::announce(address.0.port());
    let mut app = crowd::server_app(players);
    app.add_plugins(ServerPlugins { tick_duration: TICK });
    add_protocol(&mut app);
    app.add_observer(accept)
        .add_observer(join)
        .add_systems(Startup, listen)
        .add_systems(FixedUpdate, (steer.before(Step), show.after(Step)))
        .add_systems(Last, announce)
        .run();
}

fn accept(link: On<Add, LinkOf>, mut commands: Commands) {
    commands.entity(link.entity).insert(ReplicationSender);
}

fn join(client: On<Add, Connected>, field: Res<Field>, mut commands: Commands) {
    let avatar = commands.spawn((Body::default(), Replicate::to_clients(NetworkTarget::All))).id();
    commands.entity(client.entity).insert(Walker::new(avatar, &field));
}

fn steer(mut clients: Query<(&mut MessageReceiver<Input>, &mut MessageSender<Echo>, &mut Walker)>) {
    for (mut inputs, mut echoes, mut walker) in &mut clients {
        for input in inputs.receive() {
            walker.steer(input.heading);
            if let Some(echo) = input.echo {
                echoes.send::<Play>(echo);
            }
        }
    }
}

fn show(world: &mut World) {
    world.resource_scope(|world, mut sightings: Mut<Sightings>| {
        for Sighting { client, avatar, is_visible } in sightings.0.drain(..) {
            if is_visible { world.gain_visibility(avatar, client) } else { world.lose_visibility(avatar, client) }
        }
    });
}

/// The mutate messages that have arrived for a bot.
#[derive(Component, Default)]
struct Mutations(Vec<Bytes>);

/// Takes the place of a `ReplicationReceiver`, of which an app can have only one.
fn take_replication(channels: Res<RepliconChannelMap>, mut links: Query<(&mut Transport, &mut Mutations)>) {
    let (updates, mutations) = (channels.server_channels[0].1, channels.server_channels[1].1);
    for (mut transport, mut taken) in &mut links {
        while transport.channel_receive_mut(updates).unwrap().read_message().is_some() {}
        while let Some((_, message, _)) = transport.channel_receive_mut(mutations).unwrap().read_message() {
            taken.0.push(message);
        }
    }
}

/// One app with a link for each bot.
pub struct Clients {
    app: App,
    links: Vec<Entity>,
}

impl Squad for Clients {
    fn connect(server_addr: SocketAddr, bots: &[Bot]) -> Self {
        let mut app = crowd::headless_app();
        app.add_plugins(ClientPlugins { tick_duration: TICK });
        add_protocol(&mut app);
        app.add_systems(PreUpdate, take_replication.after(TransportSystems::Receive).before(MessageSystems::Receive));
        app.finish();
        app.cleanup();
        app.update();
        let world = app.world_mut();
        let connect = |bot: &Bot| {
            let token = Authentication::Manual { server_addr, client_id: bot.id, private_key: [0; 32], protocol_id: 0 };
            let config = client::NetcodeConfig { client_timeout_secs: TIMEOUT_S, ..default() };
            let netcode = NetcodeClient::new(token, config).unwrap();
            let entity = world.spawn((netcode, Linked, Mutations::default())).id();
            world.trigger(Connect { entity });
            world.flush();
            entity
        };
        let links = bots.iter().map(connect).collect();
        Self { app, links }
    }

    fn hear(&mut self, bots: &mut [Bot]) {
        let world = self.app.world_mut();
        for (&entity, bot) in self.links.iter().zip(&mut *bots) {
            let mut link = world.get_mut::<Link>(entity).unwrap();
            while let Some(datagram) = bot.wire.receive() {
                link.recv.push_raw(datagram);
            }
        }
        world.run_schedule(First);
        world.run_schedule(PreUpdate);
        for (&entity, bot) in self.links.iter().zip(bots) {
            let mut link = world.entity_mut(entity);
            for message in link.get_mut::<Mutations>().unwrap().0.drain(..) {
                bot.hear_mutations(message).expect("a mutate message");
            }
            // Lightyear adds the receiver with the first message.
            if let Some(mut echoes) = link.get_mut::<MessageReceiver<Echo>>() {
                echoes.receive().for_each(|echo| bot.hear_echo(echo));
            }
        }
    }

    fn speak(&mut self, bots: &mut [Bot]) {
        for (&entity, bot) in self.links.iter().zip(&mut *bots) {
            let mut link = self.app.world_mut().entity_mut(entity);
            bot.is_connected = link.contains::<Connected>();
            if bot.is_connected {
                link.get_mut::<MessageSender<Input>>().unwrap().send::<Play>(bot.input());
                if let Some(acks) = bot.take_acks() {
                    link.get::<Transport>().unwrap().send::<RepliconMutationAcksChannel>(acks).unwrap();
                }
            }
        }
        self.app.update();
        for (&entity, bot) in self.links.iter().zip(bots) {
            let mut link = self.app.world_mut().get_mut::<Link>(entity).unwrap();
            link.send.drain().for_each(|datagram| bot.wire.send(&datagram));
        }
    }
}
