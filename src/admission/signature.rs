//! Tells the tokens that the cluster has signed from those that anyone can make up.
//!
//! This admits nobody: only a TokenReview does. It decides whose budget pays for that review.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256,
    RsaPublicKeyComponents, UnparsedPublicKey,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

/// Where a token comes from, as far as its signature shows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The cluster made it for this account and our audience, and it has not expired.
    Account(String),
    Elsewhere,
    /// We lack the keys to tell.
    Unknown,
}

enum Key {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    Ecdsa(UnparsedPublicKey<Vec<u8>>),
}

/// The public keys of the cluster's ServiceAccount tokens, each with its id.
#[derive(Default)]
pub(crate) struct SigningKeys(Vec<(Value, Key)>);

impl SigningKeys {
    /// Reads a JSON Web Key Set. One key that we cannot use makes it empty, or that key's tokens
    /// would look made up.
    pub fn of(set: &Value) -> Self {
        let keys = set["keys"].as_array().into_iter().flatten();
        let keys = keys.map(|key| Some((key["kid"].clone(), Key::of(key)?)));
        Self(keys.collect::<Option<_>>().unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn origin(&self, token: &str, audience: &str, now: SystemTime) -> Origin {
        if self.0.is_empty() {
            return Origin::Unknown;
        }
        self.account(token, audience, now)
            .map_or(Origin::Elsewhere, Origin::Account)
    }

    fn account(&self, token: &str, audience: &str, now: SystemTime) -> Option<String> {
        let json = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let (header, claims) = (json(header)?, json(claims)?);
        let (_, key) = self.0.iter().find(|(id, _)| *id == header["kid"])?;
        let is_valid = claims["aud"].as_array()?.iter().any(|one| one == audience)
            && claims["exp"].as_u64()? >= now.duration_since(UNIX_EPOCH).ok()?.as_secs()
            && key.has_signed(signed.as_bytes(), &decode(signature)?);
        Some(claims["sub"].as_str().filter(|_| is_valid)?.to_owned())
    }
}

impl Key {
    fn of(key: &Value) -> Option<Self> {
        let field = |name| decode(key[name].as_str()?);
        let curve = match (key["kty"].as_str()?, key["crv"].as_str()) {
            ("RSA", _) => {
                let (n, e) = (field("n")?, field("e")?);
                return Some(Self::Rsa(RsaPublicKeyComponents { n, e }));
            }
            ("EC", Some("P-256")) => &ECDSA_P256_SHA256_FIXED,
            ("EC", Some("P-384")) => &ECDSA_P384_SHA384_FIXED,
            _ => return None,
        };
        let uncompressed_point = [vec![4], field("x")?, field("y")?].concat();
        Some(Self::Ecdsa(UnparsedPublicKey::new(
            curve,
            uncompressed_point,
        )))
    }

    fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Rsa(key) => key.verify(&RSA_PKCS1_2048_8192_SHA256, message, signature),
            Self::Ecdsa(key) => key.verify(message, signature),
        }
        .is_ok()
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use aws_lc_rs::{
        rand::SystemRandom,
        signature::{ECDSA_P256_SHA256_FIXED_SIGNING as SIGNING, EcdsaKeyPair, KeyPair},
    };
    use serde_json::json;

    use super::*;

    fn encode(bytes: impl AsRef<[u8]>) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    fn key_pair() -> EcdsaKeyPair {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&SIGNING, &random).unwrap();
        EcdsaKeyPair::from_pkcs8(&SIGNING, document.as_ref()).unwrap()
    }

    fn token(pair: &EcdsaKeyPair, audience: &str, expires: u64) -> String {
        let claims = json!({"sub": "alice", "aud": [audience], "exp": expires});
        let signed = [json!({"kid": "1"}), claims].map(|part| encode(part.to_string()));
        let signed = signed.join(".");
        let signature = pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", encode(signature))
    }

    #[test]
    fn only_a_current_token_of_the_cluster_for_our_audience_names_its_account() {
        let (ours, now) = (key_pair(), UNIX_EPOCH + Duration::from_secs(100));
        let (x, y) = ours.public_key().as_ref()[1..].split_at(32);
        let key = json!({"kid": "1", "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)});
        let keys = SigningKeys::of(&json!({"keys": [key]}));
        let good = token(&ours, "us", 200);
        assert_eq!(
            keys.origin(&good, "us", now),
            Origin::Account("alice".into())
        );
        for wrong in [
            token(&key_pair(), "us", 200),
            token(&ours, "them", 200),
            token(&ours, "us", 99),
            format!("{good}="),
            "a.b.c".to_owned(),
        ] {
            assert_eq!(keys.origin(&wrong, "us", now), Origin::Elsewhere);
        }
        let partly_usable = SigningKeys::of(&json!({"keys": [key, {"kty": "EC", "crv": "P-521"}]}));
        assert_eq!(partly_usable.origin(&good, "us", now), Origin::Unknown);
    }
}
