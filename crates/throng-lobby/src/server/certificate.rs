//! A certificate with its key, and what it is good for.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use yasna::{ASN1Result, BERReader};

use super::watch::Watched;
use super::{CertificateFiles, StartError};
use crate::crypto;

/// A certificate with its key.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub(super) key: Arc<CertifiedKey>,
    /// When it may be used.
    pub validity: Range<SystemTime>,
}

impl Certificate {
    /// From PEM. A fault is blamed on the chain, 0, or on the key, 1.
    pub(super) fn parse(chain: &[u8], key: &[u8]) -> Result<Self, (usize, String)> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain =
            chain.ok().filter(|chain| !chain.is_empty()).ok_or((0, "it holds no certificate in PEM form".into()))?;
        let key = PrivateKeyDer::from_pem_slice(key);
        let key = key.map_err(|_| (1, "it holds no unencrypted private key in PEM form".into()))?;
        let key = CertifiedKey::from_der(chain, key, &crypto()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => (1, "it is not the key of the chain's first certificate".into()),
            rustls::Error::InvalidCertificate(_) => (0, error.to_string()),
            _ => (1, error.to_string()),
        })?;
        let validity = validity(&key.cert[0]).map_err(|_| (0, "its dates cannot be read".into()))?;
        Ok(Self { key: key.into(), validity })
    }

    /// From one text that has both.
    pub(super) fn from_pem(pem: &str) -> Result<Self, String> {
        Self::parse(pem.as_bytes(), pem.as_bytes()).map_err(|(_, cause)| cause)
    }

    /// Whether it is for this name or IP address.
    pub fn covers(&self, host: &str) -> bool {
        let parsed = ParsedCertificate::try_from(&self.key.cert[0]).ok().zip(ServerName::try_from(host).ok());
        parsed.is_some_and(|(certificate, name)| rustls::client::verify_server_name(&certificate, &name).is_ok())
    }
}

impl CertificateFiles {
    /// Reads and checks them, as a lobby does.
    pub async fn read(&self) -> Result<Certificate, StartError> {
        Ok(self.watch().await?.0)
    }

    pub(super) async fn watch(&self) -> Result<(Certificate, Watched<Certificate>), StartError> {
        Watched::read(vec![self.chain.clone(), self.key.clone()], |pems| Certificate::parse(&pems[0], &pems[1])).await
    }
}

/// RFC 5280, section 4.1: the dates follow the version, the serial number, the algorithm and the issuer.
fn validity(certificate: &[u8]) -> ASN1Result<Range<SystemTime>> {
    let member = |sequence: &[u8], index: usize| {
        let members = yasna::parse_der(sequence, |reader| reader.collect_sequence_of(|member| member.read_der()))?;
        members.into_iter().nth(index).ok_or(yasna::ASN1Error::new(yasna::ASN1ErrorKind::Eof))
    };
    let time = |reader: BERReader| match reader.lookahead_tag()? {
        yasna::tags::TAG_UTCTIME => reader.read_utctime().map(|time| SystemTime::from(*time.datetime())),
        _ => reader.read_generalized_time().map(|time| SystemTime::from(*time.datetime())),
    };
    let dates = member(&member(certificate, 0)?, 4)?;
    yasna::parse_der(&dates, |reader| reader.read_sequence(|dates| Ok(time(dates.next())?..time(dates.next())?)))
}
