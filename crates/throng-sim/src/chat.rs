//! Stands in for the lobby's part in chat: lines to those near and to the zone go out as typed, with no limit.

use throng_core::admission::{self, Admission};
use throng_core::social::{Channel, EARSHOT, Hearers, Line, News, Order, Report, Request};
use throng_core::{EntityId, Game};

use crate::Machine;

/// Nobody has muted anybody.
pub(crate) fn welcome<G: Game>(machine: &mut Machine<G>, account: EntityId) {
    machine.node.handle_order(machine.clock, admission::Order::Social(Order::Mute(account, Vec::new())));
}

pub(crate) fn pass_on<G: Game>(machine: &mut Machine<G>, report: Report) {
    let Report::Asked(Admission { account, name, instance, .. }, json) = report else { return };
    let order = match serde_json::from_slice(&json) {
        Ok(Request::Say { channel: channel @ (Channel::Near | Channel::Zone), text }) => {
            let hearers =
                if channel == Channel::Near { Hearers::Near(instance, EARSHOT) } else { Hearers::Zone(instance) };
            Order::Say(account, hearers, (&News::Line(Line { from: account, name, channel, text })).into())
        }
        _ => Order::Tell(vec![account], (&News::Refused("the simulator has no lobby".into())).into()),
    };
    machine.node.handle_order(machine.clock, admission::Order::Social(order));
}
