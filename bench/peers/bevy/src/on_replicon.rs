//! `crowd` on bevy_replicon, over renet and netcode: encrypted UDP.

use std::{
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    time::{Duration, Instant, SystemTime},
};

use bevy::prelude::*;
use bevy_replicon::{
    postcard_utils::{from_buf, to_extend_mut},
    prelude::*,
    server::visibility::{client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry},
    shared::{
        backend::channels::{ClientChannel, ServerChannel},
        replication::registry::ReplicationRegistry,
    },
};
use bevy_replicon_renet::{
    RenetChannelsExt, RenetServer, RepliconRenetServerPlugin,
    netcode::{NetcodeServerTransport, ServerAuthentication, ServerConfig},
    renet::{ConnectionConfig, RenetClient},
};
use renetcode::{ClientAuthentication, NetcodeClient};

use crate::{
    bots::{Bot, Squad},
    crowd::{self, Body, Echo, Field, Input, Sighting, Sightings, Step, Walker},
};

/// The game's channels follow replicon's own.
const INPUT_CHANNEL: u8 = ClientChannel::MutationAcks as u8 + 1;
const ECHO_CHANNEL: u8 = ServerChannel::Mutations as u8 + 1;

#[derive(Resource)]
struct InRange(FilterBit);

fn add_protocol(app: &mut App) -> ConnectionConfig {
    let plugins = RepliconPlugins.set(RepliconSharedPlugin { auth_method: AuthMethod::None });
    app.add_plugins(plugins)
        .replicate::<Body>()
        .add_client_message::<Input>(Channel::Unreliable)
        .add_server_message::<Echo>(Channel::Unreliable)
        .make_message_independent::<Echo>();
    let channels = app.world().resource::<RepliconChannels>();
    ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap()
}

pub fn serve(players: usize) {
    let mut app = crowd::server_app(players);
    let connection = add_protocol(&mut app);
    let in_range = app.world_mut().resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
        })
    });
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = socket.local_addr().unwrap();
    // Clients make their own tokens, and their packets are encrypted all the same.
    let config = ServerConfig {
        current_time: unix_time(),
        max_clients: players,
        protocol_id: 0,
        public_addresses: vec![address],
        authentication: ServerAuthentication::Unsecure,
    };
    app.add_plugins(RepliconRenetServerPlugin)
        .insert_resource(InRange(in_range))
        .insert_resource(RenetServer::new(connection))
        .insert_resource(NetcodeServerTransport::new(config, socket).unwrap())
        .add_observer(join)
        .add_systems(FixedUpdate, (steer.before(Step), show.after(Step)))
        .add_systems(Last, (move || crowd::announce(address.port())).run_if(run_once))
        .run();
}

fn join(client: On<Add, AuthorizedClient>, field: Res<Field>, mut commands: Commands) {
    let avatar = commands.spawn((Body::default(), Replicated)).id();
    commands.entity(client.entity).insert(Walker::new(avatar, &field));
}

fn steer(
    mut inputs: MessageReader<FromClient<Input>>,
    mut echoes: MessageWriter<ToClients<Echo>>,
    mut walkers: Query<&mut Walker>,
) {
    for FromClient { client_id, message } in inputs.read() {
        if let Some(mut walker) = client_id.entity().and_then(|client| walkers.get_mut(client).ok()) {
            walker.steer(message.heading);
        }
        if let Some(echo) = message.echo {
            echoes.write(ToClients { targets: SendTargets::Single(*client_id), message: echo });
        }
    }
}

fn show(mut sightings: ResMut<Sightings>, in_range: Res<InRange>, mut views: Query<&mut ClientVisibility>) -> Result {
    for Sighting { client, avatar, is_visible } in sightings.0.drain(..) {
        views.get_mut(client)?.set(avatar, in_range.0, is_visible);
    }
    Ok(())
}

pub struct Clients {
    connections: Vec<(NetcodeClient, RenetClient)>,
    spoke_at: Instant,
}

impl Squad for Clients {
    fn connect(server_addr: SocketAddr, bots: &[Bot]) -> Self {
        let config = add_protocol(&mut crowd::headless_app());
        let connect = |bot: &Bot| {
            let token =
                ClientAuthentication::Unsecure { client_id: bot.id, protocol_id: 0, server_addr, user_data: None };
            (NetcodeClient::new(unix_time(), token).unwrap(), RenetClient::new(config.clone()))
        };
        Self { connections: bots.iter().map(connect).collect(), spoke_at: Instant::now() }
    }

    fn hear(&mut self, bots: &mut [Bot]) {
        for ((netcode, renet), bot) in self.connections.iter_mut().zip(bots) {
            while let Some(mut datagram) = bot.wire.receive() {
                if let Some(packet) = netcode.process_packet(&mut datagram) {
                    renet.process_packet(packet);
                }
            }
            while renet.receive_message(ServerChannel::Updates as u8).is_some() {}
            while let Some(message) = renet.receive_message(ServerChannel::Mutations as u8) {
                bot.hear_mutations(message).expect("a mutate message");
            }
            while let Some(mut message) = renet.receive_message(ECHO_CHANNEL) {
                bot.hear_echo(from_buf(&mut message).expect("an echo"));
            }
        }
    }

    fn speak(&mut self, bots: &mut [Bot]) {
        let elapsed = self.spoke_at.elapsed();
        self.spoke_at += elapsed;
        for ((netcode, renet), bot) in self.connections.iter_mut().zip(bots) {
            renet.update(elapsed);
            bot.is_connected = netcode.is_connected() && !renet.is_disconnected();
            if bot.is_connected {
                renet.set_connected();
                let mut input = Vec::new();
                to_extend_mut(&bot.input(), &mut input).unwrap();
                renet.send_message(INPUT_CHANNEL, input);
                if let Some(acks) = bot.take_acks() {
                    renet.send_message(ClientChannel::MutationAcks as u8, acks);
                }
                for packet in renet.get_packets_to_send() {
                    bot.wire.send(netcode.generate_payload_packet(&packet).unwrap().1);
                }
            }
            if let Some((datagram, _)) = netcode.update(elapsed) {
                bot.wire.send(datagram);
            }
        }
    }
}
