//! TLS settings. kube's own would install a crypto provider for the whole process.

use std::sync::Arc;

use http::Uri;
use kube::config::Cluster;
use rustls::{
    ClientConfig, ConfigBuilder,
    client::WantsClientCert,
    crypto::{CryptoProvider, aws_lc_rs::default_provider},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{
    config::Target,
    credentials::{
        Identity, {self},
    },
    verifier::{Authority, Trust, Verifier},
};

const AUTHORITY: &str = "certificate-authority";

/// Reads the authority's file, so a client built later trusts a renewed one.
pub(super) fn config(target: &Target, identity: Option<&Identity>) -> Result<ClientConfig, String> {
    let is_insecure = target.cluster.insecure_skip_tls_verify == Some(true);
    let trust = match (authorities(&target.cluster)?, is_insecure) {
        (Some(authorities), false) => Trust::Authorities(authorities),
        (None, false) => system_trust(
            &target.config.cluster_url,
            "give the cluster a certificate-authority",
        )?,
        (None, true) => Trust::AnyServer,
        (Some(_), true) => {
            return Err(format!(
                "both a {AUTHORITY} and insecure-skip-tls-verify are set: remove one"
            ));
        }
    };
    let builder = builder(trust)?;
    let Some(identity) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let certified = certified_key(builder.crypto_provider(), identity)?;
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

/// For a server that is not the cluster's, and is trusted by the system's authorities.
pub fn config_for(url: &Uri) -> Result<ClientConfig, String> {
    let trust = system_trust(url, "point SSL_CERT_FILE at a file of them")?;
    Ok(builder(trust)?.with_no_client_auth())
}

/// For a server that these authorities, or else the system's, vouch for.
pub(super) fn config_trusting(pem: Option<&str>) -> Result<ClientConfig, String> {
    let Some(pem) = pem else {
        return config_for(&Uri::from_static("https://any"));
    };
    Ok(builder(Trust::Authorities(parse_authorities(
        "ca.crt",
        pem.as_bytes(),
    )?))?
    .with_no_client_auth())
}

fn builder(trust: Trust) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, String> {
    let provider = default_provider();
    let algorithms = provider.signature_verification_algorithms;
    Ok(ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier { trust, algorithms })))
}

/// rustls' `with_client_auth_cert` would refuse the version 1 certificates that
/// `openssl x509 -req` makes.
fn certified_key(
    provider: &CryptoProvider,
    (chain, key): &Identity,
) -> Result<CertifiedKey, String> {
    // As in Go, the key's own bytes say which format it has, whatever its PEM header claims.
    let key = PrivateKeyDer::from_pem_slice(without_bom(key))
        .ok()
        .and_then(|key| PrivateKeyDer::try_from(key.secret_der().to_vec()).ok())
        .and_then(|key| provider.key_provider.load_private_key(key).ok())
        .ok_or("client-key is not an unencrypted PEM key of RSA (2048 bits or more), P-256, P-384, P-521 or Ed25519")?;
    Ok(CertifiedKey::new(
        certificates("client-certificate", chain)?,
        key,
    ))
}

/// As in Go, a damaged block is skipped.
fn certificates(field: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = Vec::from_iter(CertificateDer::pem_slice_iter(without_bom(pem)).flatten());
    if found.is_empty() {
        return Err(format!("{field} holds no PEM certificate"));
    }
    Ok(found)
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Authority>>, String> {
    let data = cluster.certificate_authority_data.as_deref();
    let path = cluster.certificate_authority.as_deref();
    let pem = credentials::read(AUTHORITY, data, path)?;
    pem.map(|pem| parse_authorities(AUTHORITY, &pem))
        .transpose()
}

fn parse_authorities(field: &str, pem: &[u8]) -> Result<Vec<Authority>, String> {
    let found = certificates(field, pem)?;
    let valid = Vec::from_iter(found.into_iter().filter_map(Authority::parse));
    if valid.is_empty() {
        return Err(format!("{field} holds no valid certificate"));
    }
    Ok(valid)
}

fn system_trust(url: &Uri, fix: &str) -> Result<Trust, String> {
    if url.scheme_str() != Some("https") {
        return Ok(Trust::Authorities(Vec::new()));
    }
    let found = rustls_native_certs::load_native_certs().certs;
    let valid = Vec::from_iter(found.into_iter().filter_map(Authority::parse));
    if valid.is_empty() {
        return Err(format!("this system has no certificate authorities: {fix}"));
    }
    Ok(Trust::Authorities(valid))
}
