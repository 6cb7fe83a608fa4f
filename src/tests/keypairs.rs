//! Every kind of key that Go loads, as OpenSSL writes it.

use std::process::Command;

use super::fixtures::fill;
use super::support::*;
use crate::cluster::keypair::{KeyPairError, Leaf};
use crate::cluster::pem;
use crate::policy::Policy;

fn openssl(arguments: &str, input: &str) -> String {
    let mut command = Command::new("openssl");
    command.args(arguments.split(' '));
    lab::run(command, input).ok()
}

/// In PKCS#8.
fn generate(kind: &str) -> String {
    let algorithm = match kind.split_once('-') {
        Some(("RSA", bits)) => format!("RSA -pkeyopt rsa_keygen_bits:{bits}"),
        Some(_) => format!("EC -pkeyopt ec_paramgen_curve:{kind}"),
        None => kind.into(),
    };
    openssl(&format!("genpkey -algorithm {algorithm}"), "")
}

fn certify(key: &str) -> String {
    let scratch = lab::Scratch::new();
    let mut command = Command::new("openssl");
    command.args(["req", "-x509", "-subj", "/CN=test", "-key"]).arg(scratch.write("key", key));
    lab::run(command, "").ok()
}

fn check(chain: &str, key: &str) -> Result<(), KeyPairError> {
    Leaf::parse(chain.as_bytes())?.check_key(key.as_bytes())
}

/// Changes one bit of the private half, and leaves the structure and the public half alone.
fn corrupt(key: &str) -> String {
    let block = pem::blocks(key.as_bytes()).remove(0);
    let mut der = block.der.expose().clone();
    let at = if block.label == "EC PRIVATE KEY" { 20 } else { der.len() - 2 };
    der[at] ^= 1;
    let (label, body) = (block.label, pem::encode_base64(der));
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

#[test]
fn each_kind_matches_its_own_certificate_in_each_encoding() {
    let kinds = ["RSA-1024", "RSA-2048", "RSA-4096", "P-256", "P-384", "P-521", "Ed25519"];
    let foreign = certify(&generate("P-256"));
    for kind in kinds {
        let pkcs8 = generate(kind);
        // PKCS#1 for RSA and SEC1 for ECDSA. Ed25519 has no other form.
        let own =
            if kind == "Ed25519" { pkcs8.clone() } else { openssl("pkey -traditional", &pkcs8) };
        let certificate = certify(&pkcs8);
        let sibling = certify(&generate(&kind.replace("4096", "2048")));
        for key in [&pkcs8, &own] {
            assert_eq!(check(&certificate, key), Ok(()), "{kind}");
            assert_eq!(check(&sibling, key), Err(KeyPairError::Mismatch), "{kind}");
            assert_eq!(check(&foreign, key), Err(KeyPairError::Mismatch), "{kind}");
        }
        let damage =
            if kind.starts_with("RSA") { KeyPairError::DamagedKey } else { KeyPairError::Mismatch };
        assert_eq!(check(&certificate, &corrupt(&own)), Err(damage), "{kind}");
    }
}

#[test]
fn only_the_first_certificate_of_a_chain_counts() {
    let key = generate("P-256");
    let (leaf, issuer) = (certify(&key), certify(&generate("P-256")));
    assert_eq!(check(&format!("{leaf}{issuer}"), &key), Ok(()));
    assert_eq!(check(&format!("{issuer}{leaf}"), &key), Err(KeyPairError::Mismatch));
}

#[test]
fn other_blocks_comments_and_crlf_are_skipped() {
    let with_parameters = openssl("ecparam -name prime256v1 -genkey", "");
    let both = format!("Bag Attributes: x\n{with_parameters}{}", certify(&with_parameters));
    let both = both.replace('\n', "\r\n");
    assert_eq!(check(&both, both.trim_end()), Ok(()));
}

#[test]
fn keys_that_go_cannot_use_say_why() {
    let key = generate("P-256");
    let certificate = certify(&key);
    for form in ["pkey -aes256 -passout pass:test", "pkey -traditional -aes256 -passout pass:test"]
    {
        assert_eq!(check(&certificate, &openssl(form, &key)), Err(KeyPairError::Encrypted));
    }
    for kind in ["RSA-512", "P-224", "Ed448"] {
        assert_eq!(check(&certificate, &generate(kind)), Err(KeyPairError::UnsupportedKey));
    }
    let without_second_line = |pem: &str| pem.replace(pem.lines().nth(2).unwrap(), "");
    assert_eq!(check(&certificate, &without_second_line(&key)), Err(KeyPairError::DamagedKey));
    let damaged = without_second_line(&certificate);
    assert_eq!(check(&damaged, &key), Err(KeyPairError::DamagedCertificate));
}

#[test]
fn one_valid_certificate_is_enough_in_a_ca_bundle() {
    let [valid, expired] = ["${CA_PEM}", "${EXPIRED_CA_PEM}"].map(|n| fill(n).replace("\\n", "\n"));
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let judge = |bundle: &[&str]| {
        let ca = pem::encode_base64(bundle.concat());
        let config = format!(r#"{{"bearerToken": "t", "tlsClientConfig": {{"caData": "{ca}"}}}}"#);
        create(&configured(&config), &Policy::default())
    };
    assert_eq!(judge(&["# roots\n", &expired, damaged, &valid]), NOTHING);
    assert_eq!(judge(&[&expired, damaged]), ["deny ca-invalid"]);
    assert_eq!(judge(&[damaged]), ["deny ca-invalid"]);
}
