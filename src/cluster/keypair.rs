//! Whether a client certificate and its private key belong together.

use num_bigint::BigUint;
use p521::elliptic_curve::sec1::ToEncodedPoint;
use pkcs8::ObjectIdentifier as Oid;
use pkcs8::der::Decode;
use pkcs8::der::asn1::OctetStringRef;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair};

use super::pem::{self, Block};
use super::validity::{Validity, parse_certificate};

const RSA: Oid = Oid::new_unwrap("1.2.840.113549.1.1.1");
const ECDSA: Oid = Oid::new_unwrap("1.2.840.10045.2.1");
const ED25519: Oid = Oid::new_unwrap("1.3.101.112");
const P256: Oid = Oid::new_unwrap("1.2.840.10045.3.1.7");
const P384: Oid = Oid::new_unwrap("1.3.132.0.34");
const P521: Oid = Oid::new_unwrap("1.3.132.0.35");

/// Go refuses shorter RSA keys, and its TLS servers longer ones.
const RSA_BITS: std::ops::RangeInclusive<u64> = 1024..=8192;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum KeyPairError {
    #[error("certData holds no certificate: it {0}")]
    NoCertificate(&'static str),
    #[error("the certificate in certData is damaged")]
    DamagedCertificate,
    #[error("keyData holds no private key: it {0}")]
    NoKey(&'static str),
    #[error("the key in keyData is encrypted, and Argo CD has no passphrase for it")]
    Encrypted,
    #[error("the key in keyData is damaged")]
    DamagedKey,
    #[error("the key in keyData is not RSA (1024 to 8192 bits), P-256, P-384, P-521 or Ed25519")]
    UnsupportedKey,
    #[error("the key in keyData does not belong to the first certificate in certData")]
    Mismatch,
}

impl KeyPairError {
    pub fn blames_certificate(&self) -> bool {
        matches!(self, Self::NoCertificate(_) | Self::DamagedCertificate)
    }
}

/// The first certificate of a chain, which is the one that TLS presents.
#[derive(Debug, Clone)]
pub struct Leaf {
    pub validity: Validity,
    public_key: Vec<u8>,
}

impl Leaf {
    pub fn parse(chain: &[u8]) -> Result<Self, KeyPairError> {
        let block = pem::blocks(chain).into_iter().find(Block::is_certificate);
        let block = block.ok_or_else(|| KeyPairError::NoCertificate(pem::diagnose(chain)))?;
        let leaf = parse_certificate(block.der.expose()).ok_or(KeyPairError::DamagedCertificate)?;
        let public_key = leaf.public_key().subject_public_key.data.to_vec();
        Ok(Self { validity: Validity::of(&leaf), public_key })
    }

    pub fn check_key(&self, key: &[u8]) -> Result<(), KeyPairError> {
        let block = pem::blocks(key).into_iter().find(Block::is_private_key);
        let block = block.ok_or_else(|| KeyPairError::NoKey(pem::diagnose(key)))?;
        if block.has_headers || block.label.starts_with("ENCRYPTED") {
            return Err(KeyPairError::Encrypted);
        }
        if block.label.starts_with("OPENSSH") {
            return Err(KeyPairError::UnsupportedKey);
        }
        if self.matches(block.der.expose())? { Ok(()) } else { Err(KeyPairError::Mismatch) }
    }

    /// Like Go, this tries each encoding whatever the PEM label says.
    fn matches(&self, der: &[u8]) -> Result<bool, KeyPairError> {
        if let Ok(key) = pkcs1::RsaPrivateKey::from_der(der) {
            return self.matches_rsa(&key);
        }
        if let Ok(key) = sec1::EcPrivateKey::from_der(der) {
            return self.matches_ecdsa(&key, None);
        }
        let damaged = |_| KeyPairError::DamagedKey;
        let info = pkcs8::PrivateKeyInfo::from_der(der).map_err(damaged)?;
        match info.algorithm.oid {
            RSA => self.matches_rsa(&Decode::from_der(info.private_key).map_err(damaged)?),
            ECDSA => self.matches_ecdsa(
                &Decode::from_der(info.private_key).map_err(damaged)?,
                info.algorithm.parameters_oid().ok(),
            ),
            ED25519 => {
                let seed = OctetStringRef::from_der(info.private_key).map_err(damaged)?;
                let pair = Ed25519KeyPair::from_seed_unchecked(seed.as_bytes());
                let pair = pair.map_err(|_| KeyPairError::DamagedKey)?;
                Ok(pair.public_key().as_ref() == self.public_key)
            }
            _ => Err(KeyPairError::UnsupportedKey),
        }
    }

    fn matches_rsa(&self, key: &pkcs1::RsaPrivateKey<'_>) -> Result<bool, KeyPairError> {
        check_rsa(key)?;
        Ok(pkcs1::RsaPublicKey::from_der(&self.public_key).is_ok_and(|public| {
            public.modulus == key.modulus && public.public_exponent == key.public_exponent
        }))
    }

    /// Derives the public point from the secret scalar; the copy stored beside it proves nothing.
    fn matches_ecdsa(
        &self,
        key: &sec1::EcPrivateKey<'_>,
        curve: Option<Oid>,
    ) -> Result<bool, KeyPairError> {
        let with_ring = |algorithm, width| {
            let random = ring::rand::SystemRandom::new();
            let scalar = scalar(key.private_key, width)?;
            let public = &self.public_key;
            Ok(EcdsaKeyPair::from_private_key_and_public_key(algorithm, &scalar, public, &random)
                .is_ok())
        };
        match curve.or_else(|| key.parameters?.named_curve()) {
            Some(P256) => with_ring(&signature::ECDSA_P256_SHA256_ASN1_SIGNING, 32),
            Some(P384) => with_ring(&signature::ECDSA_P384_SHA384_ASN1_SIGNING, 48),
            Some(P521) => {
                let secret = p521::SecretKey::from_slice(&scalar(key.private_key, 66)?);
                let public = secret.map_err(|_| KeyPairError::DamagedKey)?.public_key();
                Ok(public.to_encoded_point(false).as_bytes() == self.public_key)
            }
            _ => Err(KeyPairError::UnsupportedKey),
        }
    }
}

/// Old OpenSSL versions dropped a scalar's leading zeros, and others add some.
fn scalar(bytes: &[u8], width: usize) -> Result<Vec<u8>, KeyPairError> {
    let digits = &bytes[bytes.iter().take_while(|&&byte| byte == 0).count()..];
    let padding = width.checked_sub(digits.len()).ok_or(KeyPairError::DamagedKey)?;
    Ok([&vec![0; padding], digits].concat())
}

/// A matching modulus says nothing of the private half, so check its arithmetic as Go does.
/// ring does the same, but cannot load a 1024-bit key.
fn check_rsa(key: &pkcs1::RsaPrivateKey<'_>) -> Result<(), KeyPairError> {
    let parts = [
        key.modulus,
        key.public_exponent,
        key.private_exponent,
        key.prime1,
        key.prime2,
        key.exponent1,
        key.exponent2,
        key.coefficient,
    ]
    .map(|part| BigUint::from_bytes_be(part.as_bytes()));
    let [n, e, d, p, q, dp, dq, q_inverse] = &parts;
    if !RSA_BITS.contains(&n.bits()) {
        return Err(KeyPairError::UnsupportedKey);
    }
    let one = BigUint::from(1u8);
    let inverts = |prime: &BigUint, exponent: &BigUint| {
        let order = prime - &one;
        d % &order == *exponent && exponent * e % &order == one
    };
    let sound = parts.iter().all(|part| part <= n)
        && *p > one
        && *q > one
        && p * q == *n
        && inverts(p, dp)
        && inverts(q, dq)
        && q_inverse * q % p == one;
    if sound { Ok(()) } else { Err(KeyPairError::DamagedKey) }
}
