//! Judges a server's certificate as Go's `crypto/x509` does.
//!
//! rustls alone differs in three ways. It refuses a certificate that is itself a configured
//! authority. And it lets any configured certificate sign, even one that has expired or is no CA.
//! Nor can it read the key of a version 1 certificate, which `insecure-skip-tls-verify` admits.

use std::ops::RangeInclusive;

use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, {self},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{parse_x509_certificate, x509::X509Version};

/// A certificate that the user or the system trusts.
#[derive(Debug)]
pub(super) struct Authority {
    certificate: CertificateDer<'static>,
    /// In seconds since 1970.
    validity: RangeInclusive<i64>,
    may_sign: bool,
    may_serve: bool,
}

impl Authority {
    pub fn parse(certificate: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(&certificate).ok()?;
        let validity = parsed.validity();
        let validity = validity.not_before.timestamp()..=validity.not_after.timestamp();
        // Before version 3, a certificate could not say that it is a CA.
        let is_ca = parsed.is_ca() || parsed.version() != X509Version::V3;
        let key_usage = parsed.key_usage().ok()?;
        let purposes = parsed.extended_key_usage().ok()?;
        let may_sign = is_ca && key_usage.is_none_or(|usage| usage.value.key_cert_sign());
        let may_serve = purposes.is_none_or(|it| it.value.server_auth || it.value.any);
        Some(Self {
            certificate,
            validity,
            may_sign,
            may_serve,
        })
    }

    fn check(&self, now: UnixTime) -> Result<(), CertificateError> {
        match now.as_secs().cast_signed() {
            now if now < *self.validity.start() => Err(CertificateError::NotValidYet),
            now if now > *self.validity.end() => Err(CertificateError::Expired),
            _ if !self.may_serve => Err(CertificateError::InvalidPurpose),
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(super) enum Trust {
    Authorities(Vec<Authority>),
    /// For `insecure-skip-tls-verify`.
    AnyServer,
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub trust: Trust,
    pub algorithms: WebPkiSupportedAlgorithms,
}

type Signature = Result<HandshakeSignatureValid, rustls::Error>;

impl Verifier {
    /// `None` for a certificate that rustls can read.
    fn verify_with_old_certificate(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Option<Signature> {
        let (_, parsed) = parse_x509_certificate(certificate).ok()?;
        let key = &parsed.public_key().subject_public_key.data;
        let mapped = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = mapped.flat_map(|(_, algorithms)| *algorithms);
        (parsed.version() != X509Version::V3).then(|| {
            let is_valid = algorithms.any(|it| {
                it.verify_signature(key, message, signed.signature())
                    .is_ok()
            });
            is_valid
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into())
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Trust::Authorities(authorities) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        if parse_x509_certificate(certificate).is_ok_and(|(_, it)| it.version() != X509Version::V3)
        {
            let cause = "its certificate is of X.509 version 1, which can name no host: issue one with a subjectAltName";
            return Err(rustls::Error::General(cause.to_owned()));
        }
        let parsed = ParsedCertificate::try_from(certificate)?;
        if let Some(itself) = authorities.iter().find(|it| it.certificate == *certificate) {
            itself.check(now)?;
        } else {
            let signers = authorities
                .iter()
                .filter(|it| it.may_sign && it.check(now).is_ok());
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(signers.map(|it| it.certificate.clone()));
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_with_old_certificate(message, certificate, signed)
            .unwrap_or_else(|| {
                crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
            })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signature {
        self.verify_with_old_certificate(message, certificate, signed)
            .unwrap_or_else(|| {
                crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
            })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
