//! The keys that check signatures, read from secrets, PEM (RFC 7468) and JWK sets (RFC 7517).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{SubjectPublicKeyInfoDer, alg_id};
use serde::Deserialize;
use serde_json::Value;

/// A token with no `kid` is tried against each.
const KEYS_MAX: usize = 64;
const RSA_BYTES: std::ops::RangeInclusive<usize> = 256..=1024;

/// A JSON Web Signature algorithm, as RFC 7518 and RFC 8037 name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[allow(missing_docs)]
pub enum Algorithm {
    HS256,
    HS384,
    HS512,
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    #[serde(alias = "Ed25519")]
    EdDSA,
}

impl Algorithm {
    pub(super) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

#[derive(Clone)]
enum Material {
    Secret(Vec<u8>),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// A point, on the curve of that algorithm.
    Curve(Algorithm, Vec<u8>),
}

/// A key as it was published.
#[derive(Clone)]
pub(super) struct Key {
    pub id: Option<String>,
    named: Option<Algorithm>,
    material: Material,
}

impl Key {
    /// The one algorithm that it is used with (RFC 8725 §3.1), unless it does not suit the one that is `configured`.
    pub fn algorithm(&self, configured: Option<Algorithm>) -> Option<Algorithm> {
        use Algorithm::*;
        let chosen = configured.or(self.named);
        let suited = match (&self.material, chosen) {
            // RFC 7518 §3.2 wants a secret as long as the hash.
            (Material::Secret(secret), None | Some(HS256)) if secret.len() >= 32 => HS256,
            (Material::Secret(secret), Some(HS384)) if secret.len() >= 48 => HS384,
            (Material::Secret(secret), Some(HS512)) if secret.len() >= 64 => HS512,
            (Material::Rsa(_), None) => RS256,
            (Material::Rsa(_), Some(chosen @ (RS256 | RS384 | RS512 | PS256 | PS384 | PS512))) => chosen,
            (&Material::Curve(own, _), _) => own,
            _ => return None,
        };
        [configured, self.named].into_iter().flatten().all(|it| it == suited).then_some(suited)
    }

    /// `algorithm` must be the key's own.
    pub fn has_signed(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        use Algorithm::*;
        let by_secret = |hash, secret| hmac::verify(&hmac::Key::new(hash, secret), message, signature);
        let by_curve = |curve, point| UnparsedPublicKey::new(curve, point).verify(message, signature);
        let verdict = match (&self.material, algorithm) {
            (Material::Secret(secret), HS256) => by_secret(hmac::HMAC_SHA256, secret),
            (Material::Secret(secret), HS384) => by_secret(hmac::HMAC_SHA384, secret),
            (Material::Secret(secret), HS512) => by_secret(hmac::HMAC_SHA512, secret),
            (Material::Rsa(key), RS256) => key.verify(&signature::RSA_PKCS1_2048_8192_SHA256, message, signature),
            (Material::Rsa(key), RS384) => key.verify(&signature::RSA_PKCS1_2048_8192_SHA384, message, signature),
            (Material::Rsa(key), RS512) => key.verify(&signature::RSA_PKCS1_2048_8192_SHA512, message, signature),
            (Material::Rsa(key), PS256) => key.verify(&signature::RSA_PSS_2048_8192_SHA256, message, signature),
            (Material::Rsa(key), PS384) => key.verify(&signature::RSA_PSS_2048_8192_SHA384, message, signature),
            (Material::Rsa(key), PS512) => key.verify(&signature::RSA_PSS_2048_8192_SHA512, message, signature),
            (Material::Curve(_, point), ES256) => {
                by_curve(&signature::ECDSA_P256_SHA256_FIXED as &dyn signature::VerificationAlgorithm, point)
            }
            (Material::Curve(_, point), ES384) => by_curve(&signature::ECDSA_P384_SHA384_FIXED, point),
            (Material::Curve(_, point), EdDSA) => by_curve(&signature::ED25519, point),
            _ => return false,
        };
        verdict.is_ok()
    }

    fn unnamed(material: Material) -> Self {
        Self { id: None, named: None, material }
    }
}

/// The lines of a file of secrets, without the blank ones or the space around them.
pub(super) fn secret_lines(file: &[u8]) -> Result<Vec<&str>, String> {
    let lines = Vec::from_iter(text(file)?.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty()));
    // Anyone could sign with a public key that was taken for a secret.
    if lines.iter().any(|line| line.starts_with("-----BEGIN") || line.contains("\"kty\"")) {
        return Err("it holds a key and not a secret: name a public key with public_key_file".into());
    }
    if lines.is_empty() { Err("it is empty".into()) } else { Ok(lines) }
}

pub(super) fn from_secrets(file: &[u8]) -> Result<Vec<Key>, String> {
    let lines = secret_lines(file)?;
    if lines.iter().any(|line| line.len() < 32) {
        return Err("each line must be a secret of at least 32 characters, as `openssl rand -hex 32` makes".into());
    }
    bounded(lines.into_iter().map(|line| Key::unnamed(Material::Secret(line.into()))).collect())
}

pub(super) fn from_public_keys(file: &[u8]) -> Result<Vec<Key>, String> {
    let text = text(file)?.trim();
    if text.starts_with('{') {
        let unusable =
            |index| format!("its key number {} is damaged, or is not a public key that is supported", index + 1);
        let keys = jwks(text.as_bytes())?.into_iter().map(|(index, key)| key.ok_or_else(|| unusable(index)));
        return bounded(keys.collect::<Result<_, _>>()?);
    }
    let lines = Vec::from_iter(text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty())).join("\n");
    let read = |der: Result<SubjectPublicKeyInfoDer, _>| {
        let material = spki(&der.map_err(|_| "its PEM is damaged")?);
        material.map(Key::unnamed).ok_or("a key is not RSA of 2,048 to 8,192 bits, P-256, P-384 or Ed25519")
    };
    let keys: Vec<_> = SubjectPublicKeyInfoDer::pem_slice_iter(lines.as_bytes()).map(read).collect::<Result<_, _>>()?;
    if keys.is_empty() {
        return Err("it has neither a JWK set nor a `BEGIN PUBLIC KEY`, which `openssl pkey -pubout` writes".into());
    }
    bounded(keys)
}

/// Passes over the keys that it cannot use, as RFC 7517 §5 asks.
pub(super) fn from_jwks(json: &[u8]) -> Result<Vec<Key>, String> {
    bounded(jwks(json)?.into_iter().filter_map(|(_, key)| key).collect())
}

/// Each key that is meant for signatures, with its place in the set, or `None` if it cannot be used.
fn jwks(json: &[u8]) -> Result<Vec<(usize, Option<Key>)>, String> {
    let set: Value = serde_json::from_slice(json).map_err(|error| format!("it is not JSON: {error}"))?;
    let listed = set["keys"].as_array().map_or(std::slice::from_ref(&set), Vec::as_slice);
    let may_verify = |key: &Value| {
        key["key_ops"].as_array().is_none_or(|operations| operations.contains(&"verify".into()))
            && key.get("use").is_none_or(|purpose| purpose == "sig")
    };
    Ok(listed.iter().enumerate().filter(|(_, key)| may_verify(key)).map(|(index, key)| (index, jwk(key))).collect())
}

fn text(file: &[u8]) -> Result<&str, String> {
    str::from_utf8(file).ok().filter(|text| !text.contains('\0')).ok_or_else(|| "it is not saved as UTF-8".into())
}

fn bounded(keys: Vec<Key>) -> Result<Vec<Key>, String> {
    if keys.len() > KEYS_MAX { Err(format!("it has more than {KEYS_MAX} keys")) } else { Ok(keys) }
}

fn jwk(key: &Value) -> Option<Key> {
    let bytes = |name: &str| URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok();
    let point = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
    // A published secret (`oct`) is no secret.
    let material = match (key["kty"].as_str()?, key["crv"].as_str()) {
        ("RSA", _) => rsa(&bytes("n")?, &bytes("e")?)?,
        ("EC", Some("P-256")) => Material::Curve(Algorithm::ES256, point()?),
        ("EC", Some("P-384")) => Material::Curve(Algorithm::ES384, point()?),
        ("OKP", Some("Ed25519")) => Material::Curve(Algorithm::EdDSA, bytes("x")?),
        _ => return None,
    };
    let named = match key["alg"].as_str() {
        Some(name) => Some(Algorithm::named(name)?),
        None => None,
    };
    Some(Key { id: key["kid"].as_str().map(Into::into), named, material })
}

fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Material> {
    let [n, e] = [modulus, exponent].map(|number| Vec::from_iter(number.iter().copied().skip_while(|&byte| byte == 0)));
    RSA_BYTES.contains(&n.len()).then_some(Material::Rsa(RsaPublicKeyComponents { n, e }))
}

/// Reads a SubjectPublicKeyInfo (RFC 5280 §4.1.2.7).
fn spki(der: &[u8]) -> Option<Material> {
    let (kind, rest) = der_value(der_value(der)?.0)?;
    let key = der_value(rest)?.0.strip_prefix(&[0])?;
    if kind == &*alg_id::RSA_ENCRYPTION {
        let (modulus, rest) = der_value(der_value(key)?.0)?;
        return rsa(modulus, der_value(rest)?.0);
    }
    let curves = [
        (alg_id::ECDSA_P256, Algorithm::ES256),
        (alg_id::ECDSA_P384, Algorithm::ES384),
        (alg_id::ED25519, Algorithm::EdDSA),
    ];
    curves.into_iter().find(|(id, _)| kind == &**id).map(|(_, algorithm)| Material::Curve(algorithm, key.into()))
}

/// The contents of the first DER value, and what follows it.
fn der_value(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match *der {
        [_, length @ ..=0x7f, ref rest @ ..] | [_, 0x81, length, ref rest @ ..] => rest.split_at_checked(length.into()),
        [_, 0x82, high, low, ref rest @ ..] => rest.split_at_checked(u16::from_be_bytes([high, low]).into()),
        _ => None,
    }
}
