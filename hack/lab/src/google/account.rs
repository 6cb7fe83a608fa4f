//! The credentials that the stand-in accepts: one service account's key, and the metadata server's
//! token.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::Google;
use super::engine::ok;
use crate::Reply;
use crate::authority::new_rsa_key;

const EMAIL: &str = "clusterwarden@lab-project.iam.gserviceaccount.com";
const KEY_ID: &str = "0123abcd";
const METADATA_TOKEN: &str = "ya29.from-the-metadata-server";

pub struct Account(rcgen::KeyPair);

impl Account {
    pub fn new() -> Self {
        Self(new_rsa_key())
    }

    pub fn key_file(&self) -> Value {
        json!({
            "type": "service_account",
            "project_id": Google::PROJECT,
            "private_key_id": KEY_ID,
            "private_key": self.0.serialize_pem(),
            "client_email": EMAIL,
            "token_uri": "http://127.0.0.1:1/token",
        })
    }

    pub fn accepts(&self, token: &str) -> bool {
        token == METADATA_TOKEN || self.has_signed(token) == Some(true)
    }

    fn has_signed(&self, jwt: &str) -> Option<bool> {
        let (signed, signature) = jwt.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, self.0.public_key_raw());
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let parse =
            |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (header, claims) = signed.split_once('.')?;
        let (header, claims) = (parse(header)?, parse(claims)?);
        let is_current = claims["exp"].as_i64()? > jiff::Timestamp::now().as_second();
        let has_scope = claims["scope"] == "https://www.googleapis.com/auth/cloud-platform";
        Some(header["kid"] == KEY_ID && claims["iss"] == EMAIL && is_current && has_scope)
    }

    pub fn metadata(&self, path: &str) -> Reply {
        ok(match path {
            "universe/universe-domain" => json!("googleapis.com"),
            _ => {
                json!({"access_token": METADATA_TOKEN, "expires_in": 3599, "token_type": "Bearer"})
            }
        })
    }
}
