//! TLS settings. kube's own would install a crypto provider for the whole process.

use std::sync::Arc;

use http::Uri;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
    WantsVerifier,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::{
    config::Target,
    credentials::{self, Identity},
};

/// Reads the authority's file, so a client built later trusts a renewed one.
pub(super) fn config(target: &Target, identity: Option<&Identity>) -> Result<ClientConfig, String> {
    let (provider, builder) = builder()?;
    let builder = match (
        target.cluster.insecure_skip_tls_verify == Some(true),
        authorities(target)?,
    ) {
        (false, roots) => {
            let fix = "give the cluster a certificate-authority";
            let system = || system_authorities(&target.config.cluster_url, fix);
            builder.with_root_certificates(roots.map_or_else(system, Ok)?)
        }
        (true, None) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyServer(
                provider.signature_verification_algorithms,
            ))),
        (true, Some(_)) => {
            return Err(
                "both a certificate-authority and insecure-skip-tls-verify are set: remove one"
                    .to_owned(),
            );
        }
    };
    let Some((chain, key)) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key)
        .ok()
        .and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key =
        key.ok_or("client-key is not an unencrypted PEM key of RSA (2048 bits or more), P-256, P-384 or Ed25519")?;
    // Not `with_client_auth_cert`, which refuses the version 1 certificates that `openssl x509
    // -req` makes.
    let certified = CertifiedKey::new(certificates("client-certificate", chain)?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

/// For a server that is not the cluster's, and is trusted by the system's authorities.
pub(super) fn config_for(url: &Uri) -> Result<ClientConfig, String> {
    let fix = "point SSL_CERT_FILE at a file of them";
    let roots = system_authorities(url, fix)?;
    Ok(builder()?
        .1
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn builder() -> Result<
    (
        Arc<CryptoProvider>,
        ConfigBuilder<ClientConfig, WantsVerifier>,
    ),
    String,
> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is smaller than aws-lc and needs only cc"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    Ok((provider, builder.map_err(|error| error.to_string())?))
}

fn certificates(field: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found =
        CertificateDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem))
            .collect::<Result<Vec<_>, _>>();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("{field} holds no PEM certificate"))
}

fn authorities(target: &Target) -> Result<Option<RootCertStore>, String> {
    const FIELD: &str = "certificate-authority";
    let (data, path) = (
        &target.cluster.certificate_authority_data,
        &target.cluster.certificate_authority,
    );
    let Some(pem) = credentials::read(FIELD, data.as_deref(), path.as_deref())? else {
        return Ok(None);
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(FIELD, &pem)?);
    if roots.is_empty() {
        Err(format!("{FIELD} holds no valid certificate"))
    } else {
        Ok(Some(roots))
    }
}

fn system_authorities(url: &Uri, fix: &str) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    if url.scheme_str() == Some("http") {
        return Ok(roots);
    }
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(format!("this system has no certificate authorities: {fix}"));
    }
    Ok(roots)
}

/// For `insecure-skip-tls-verify`.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

type Signature = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        crypto::verify_tls12_signature(message, cert, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        crypto::verify_tls13_signature(message, cert, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
