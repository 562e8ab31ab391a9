//! Finds where a connection's keys and congestion controller lie in memory, so that they can be prefetched along with it.
//!
//! quinn keeps them out of reach, behind two boxes each. So their places are noted as rustls makes them. Only speed
//! depends on the order in which it does: the local key and then the remote, with packet keys one update ahead.

use std::{
    cell::Cell,
    sync::{Arc, LazyLock},
    time::Instant,
};

use quinn_proto::congestion::{Controller, ControllerFactory};
use rustls::{
    SupportedCipherSuite, Tls13CipherSuite,
    crypto::{
        CipherSuiteCommon, CryptoProvider,
        cipher::{AeadKey, Iv},
    },
    quic::{Algorithm, HeaderProtectionKey, PacketKey},
};
use throng_wire::prefetch::Extent;

use crate::quic::{congestion, crypto_provider};

thread_local! {
    static MADE: Cell<KeyPlaces> = Cell::default();
}

/// Which of a pair of keys is about to be used.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Sending,
    Receiving,
}

/// The last keys that were made for a connection, oldest first.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyPlaces {
    header: [Extent; 2],
    packet: [Extent; 4],
    controller: [Extent; 1],
}

impl KeyPlaces {
    /// Notes any keys that `act` makes.
    pub(super) fn watch<T>(&mut self, act: impl FnOnce() -> T) -> T {
        MADE.set(*self);
        let result = act();
        *self = MADE.get();
        result
    }

    pub(super) fn prefetch(&self, purpose: Purpose) {
        self.header[purpose as usize].prefetch();
        self.packet[purpose as usize].prefetch();
        self.controller[0].prefetch();
    }
}

/// The usual ciphers, with their keys noted.
pub(super) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let usual = Arc::unwrap_or_clone(crypto_provider());
        let cipher_suites = usual.cipher_suites.iter().filter_map(|suite| noting(suite.tls13()?)).collect();
        Arc::new(CryptoProvider { cipher_suites, ..usual })
    });
    PROVIDER.clone()
}

fn noting(suite: &Tls13CipherSuite) -> Option<SupportedCipherSuite> {
    let quic: &dyn Algorithm = Box::leak(Box::new(Noting(suite.quic?)));
    let suite = Tls13CipherSuite { common: CipherSuiteCommon { ..suite.common }, quic: Some(quic), ..*suite };
    Some(SupportedCipherSuite::Tls13(Box::leak(Box::new(suite))))
}

#[derive(Default)]
pub(super) struct NotedControllers(Arc<congestion::Factory>);

impl ControllerFactory for NotedControllers {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        note(self.0.clone().build(now, mtu), |places| &mut places.controller)
    }
}

struct Noting(&'static dyn Algorithm);

fn note<K: ?Sized>(key: Box<K>, list: fn(&mut KeyPlaces) -> &mut [Extent]) -> Box<K> {
    let mut places = MADE.get();
    let list = list(&mut places);
    list[0] = Extent::of(&*key);
    list.rotate_left(1);
    MADE.set(places);
    key
}

impl Algorithm for Noting {
    fn packet_key(&self, key: AeadKey, iv: Iv) -> Box<dyn PacketKey> {
        note(self.0.packet_key(key, iv), |places| &mut places.packet)
    }

    fn header_protection_key(&self, key: AeadKey) -> Box<dyn HeaderProtectionKey> {
        note(self.0.header_protection_key(key), |places| &mut places.header)
    }

    fn aead_key_len(&self) -> usize {
        self.0.aead_key_len()
    }
}

#[cfg(test)]
mod tests {
    use rustls::{Side, quic::Version};

    use super::*;

    #[test]
    fn rustls_makes_the_sending_keys_first() {
        let suite = provider().cipher_suites[0].tls13().and_then(Tls13CipherSuite::quic_suite).unwrap();
        let mut places = KeyPlaces::default();
        let keys = places.watch(|| suite.keys(b"a client", Side::Server, Version::V1));
        for (purpose, keys) in [(Purpose::Sending, &keys.local), (Purpose::Receiving, &keys.remote)] {
            assert_eq!(places.header[purpose as usize], Extent::of(&*keys.header));
            assert_eq!(places.packet[2 + purpose as usize], Extent::of(&*keys.packet));
        }
    }
}
