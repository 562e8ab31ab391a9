//! A node that records its worlds.

use bytes::Bytes;

use super::Node;
use crate::Game;
use crate::cluster::PlotId;
use crate::cluster::peer::encode;
use crate::world::Take;

impl<G: Game> Node<G> {
    /// Begins a recording, in place of any other. From the next tick on, [`Node::poll_clip`] gives all that a
    /// [`Replay`](crate::world::Replay) needs.
    ///
    /// # Panics
    /// In a cluster, where a world is not all on one node.
    pub fn record(&mut self) {
        assert!(self.steward.is_alone(), "only a server on its own can be recorded");
        self.clips = Some(Default::default());
        self.plots.values_mut().for_each(|running| running.world.start_tape());
    }

    /// Ends the recording.
    pub fn stop_recording(&mut self) {
        self.clips = None;
        self.plots.values_mut().for_each(|running| running.world.stop_tape());
    }

    /// The next part of the recording: one tick of one instance.
    pub fn poll_clip(&mut self) -> Option<Bytes> {
        self.clips.as_mut()?.pop_front()
    }

    pub(super) fn keep_take(&mut self, plot: PlotId, take: Option<Take>) {
        if let Some((clips, take)) = self.clips.as_mut().zip(take) {
            clips.push_back(encode(&(&self.plots[&plot].instance, take)));
        }
    }
}
