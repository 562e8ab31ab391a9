//! Stand-ins for the outside services that a game calls.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use throng_core::cluster::NodeId;
use throng_core::node::Slip;
use throng_core::{Call, CallError, Game, Response};

use crate::Simulation;

type Ending = Result<Response, CallError>;
type Mock = Box<dyn FnMut(&Call) -> Ending>;

/// Answers calls in place of the network. A service with no mock is [`CallError::Unknown`], as on a server.
#[derive(Default)]
pub struct Services {
    /// How long each answer takes.
    pub delay: Duration,
    /// Every call that a node has sent, repeats included.
    pub calls: Vec<Call>,
    mocks: BTreeMap<String, Mock>,
    /// Each with when it arrives, and at which node.
    answers: VecDeque<(Duration, NodeId, Slip, Ending)>,
}

impl Services {
    /// Has `answer` stand in for a service from now on.
    pub fn mock(&mut self, service: &str, answer: impl FnMut(&Call) -> Ending + 'static) {
        self.mocks.insert(service.to_owned(), Box::new(answer));
    }
}

impl<G: Game> Simulation<G> {
    pub(crate) fn serve_calls(&mut self, machine: usize) {
        let (now, node, services) = (self.network.now, &mut self.machines[machine].node, &mut self.services);
        while let Some((slip, call)) = node.poll_call() {
            let ending = services.mocks.get_mut(&call.service).map_or(Err(CallError::Unknown), |mock| mock(&call));
            services.answers.push_back((now + services.delay, node.id(), slip, ending));
            services.calls.push(call);
        }
        for answer in std::mem::take(&mut services.answers) {
            match answer {
                (due, to, slip, ending) if due <= now && to == node.id() => node.handle_response(slip, ending),
                answer => services.answers.push_back(answer),
            }
        }
    }
}
