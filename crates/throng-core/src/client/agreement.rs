//! Whether a client and its server mean the same by each bit.

use serde_json::Value as Json;
use throng_wire::described::fingerprint;
use throng_wire::message::Schemas;

use super::Client;
use crate::Game;

/// Where a client's schemas come from.
pub(super) enum Agreement {
    /// It has them, and a server's must be the same.
    Settled,
    /// It takes the first server's, which must have this fingerprint if one is given.
    Open(Option<String>),
}

impl<G: Game> Client<G> {
    /// A client that takes its schemas from the first welcome, for a `G` whose states are bare words. With a
    /// `fingerprint`, it parts from a server whose schemas have another.
    pub fn learning(fingerprint: Option<String>) -> Self {
        Self { agreement: Agreement::Open(fingerprint), ..Self::new(true) }
    }

    /// The schemas that it reads and writes by.
    pub fn schemas(&self) -> &Schemas {
        &self.schemas
    }

    pub(super) fn agrees_with(&mut self, description: &Json) -> bool {
        let theirs = fingerprint(description);
        match &self.agreement {
            Agreement::Settled => theirs == self.schemas.fingerprint(),
            Agreement::Open(Some(expected)) if *expected != theirs => false,
            Agreement::Open(_) => {
                let Some(schemas) = Schemas::learn(description) else { return false };
                (self.schemas, self.agreement) = (schemas, Agreement::Settled);
                true
            }
        }
    }
}
