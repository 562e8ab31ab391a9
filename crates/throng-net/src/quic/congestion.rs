//! Cubic with a floor, so that random loss on a long path does not hold snapshots back.

use std::{any::Any, sync::Arc, time::Instant};

use quinn_proto::{
    RttEstimator,
    congestion::{Controller, ControllerFactory, Cubic, CubicConfig},
};

/// Three full packets at 30 Hz, over a round trip of 250 ms.
const WINDOW_BYTES_MIN: u64 = 32 * 1024;

#[derive(Default)]
pub(crate) struct Factory(Arc<CubicConfig>);

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        Box::new(Floored { cubic: Cubic::new(self.0.clone(), now, mtu), in_flight: 0 })
    }
}

#[derive(Clone)]
struct Floored {
    cubic: Cubic,
    in_flight: u64,
}

impl Controller for Floored {
    fn on_sent(&mut self, _: Instant, bytes: u64, _: u64) {
        self.in_flight += bytes;
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, _: bool, rtt: &RttEstimator) {
        // quinn learns that the window is unused only from a poll that finds nothing, which sessions skip.
        let unused = self.in_flight < self.cubic.window() / 2;
        self.cubic.on_ack(now, sent, bytes, unused, rtt);
    }

    fn on_end_acks(&mut self, _: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        self.in_flight = in_flight;
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost_bytes: u64) {
        self.cubic.on_congestion_event(now, sent, persistent, lost_bytes);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window().max(WINDOW_BYTES_MIN)
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        WINDOW_BYTES_MIN
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
