//! A serving certificate with a CA of its own, and the bundle that lets it replace another.

use std::collections::BTreeSet;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::ServerName;
use rustls::server::ParsedCertificate;
use time::OffsetDateTime;

use super::{Validity, certified_key};

/// How far an API server's clock may be behind, in seconds.
const BACKDATED: i64 = 600;
/// How long earlier CAs stay trusted after a renewal, in seconds.
const OVERLAP: i64 = 3600;
const END: &str = "-----END CERTIFICATE-----";

/// All in PEM. The CA's key is dropped once it has signed, so it can never sign anything else.
pub struct Issued {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    validity: Validity,
}

impl Issued {
    pub fn new(
        names: &BTreeSet<String>,
        now: OffsetDateTime,
        lifetime: Duration,
    ) -> Result<Self, rcgen::Error> {
        let (from, until) = (now - time::Duration::seconds(BACKDATED), now + lifetime);
        let params = |subject: String, names: Vec<String>| {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name.push(DnType::CommonName, subject);
            (params.not_before, params.not_after) = (from, until);
            Ok::<_, rcgen::Error>(params)
        };
        let mut ca = params(format!("muster-webhook-ca-{}", now.unix_timestamp()), Vec::new())?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = params("muster-webhook".into(), names.iter().cloned().collect())?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self {
            certificate: leaf.signed_by(&key, &ca)?.pem(),
            key: key.serialize_pem(),
            ca: ca.pem(),
            validity: Validity { from: from.unix_timestamp(), until: until.unix_timestamp() },
        })
    }

    /// What was stored, if it can serve all of `names`.
    pub fn read([ca, certificate, key]: [String; 3], names: &BTreeSet<String>) -> Option<Self> {
        Validity::of(&ca)?;
        let pair = certified_key(&certificate, &key).ok()?;
        let leaf = ParsedCertificate::try_from(pair.end_entity_cert().ok()?).ok()?;
        let serves = |name: &String| {
            ServerName::try_from(name.as_str())
                .is_ok_and(|name| rustls::client::verify_server_name(&leaf, &name).is_ok())
        };
        let validity = Validity::of(&certificate)?;
        names.iter().all(serves).then_some(Self { ca, certificate, key, validity })
    }

    fn issued_at(&self) -> i64 {
        self.validity.from + BACKDATED
    }

    /// Halfway through its life, in Unix time.
    pub fn renew_at(&self) -> i64 {
        self.issued_at().midpoint(self.validity.until)
    }

    /// This CA, and those `published` ones that a replica may still be serving under.
    pub fn bundle(&self, published: &[String], now: i64) -> String {
        let overlapping = now < self.issued_at() + OVERLAP;
        let earlier = published.iter().flat_map(|bundle| bundle.split_inclusive(END));
        let earlier =
            earlier.filter(|ca| overlapping && Validity::of(ca).is_some_and(|it| now < it.until));
        let all: BTreeSet<_> = earlier.chain([self.ca.as_str()]).map(str::trim).collect();
        all.into_iter().flat_map(|ca| [ca, "\n"]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn names(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| name.to_string()).collect()
    }

    fn issued(at: OffsetDateTime) -> Issued {
        Issued::new(&names(&["hook.ops.svc", "127.0.0.1"]), at, 10 * DAY).unwrap()
    }

    #[test]
    fn what_is_stored_is_used_only_if_whole_and_for_the_right_names() {
        let now = OffsetDateTime::now_utc();
        let (first, other) = (issued(now), issued(now));
        let stored = |key: &str| [first.ca.clone(), first.certificate.clone(), key.into()];
        let read = Issued::read(stored(&first.key), &names(&["127.0.0.1"])).unwrap();
        assert_eq!(read.renew_at(), (now + 5 * DAY).unix_timestamp());
        assert!(Issued::read(stored(&first.key), &names(&["hook.dev.svc"])).is_none());
        assert!(Issued::read(stored(&other.key), &names(&["127.0.0.1"])).is_none());
        assert!(Issued::read(stored(""), &names(&["127.0.0.1"])).is_none());
    }

    #[test]
    fn an_earlier_ca_stays_in_the_bundle_for_an_hour_unless_it_has_expired() {
        let now = OffsetDateTime::now_utc();
        let (expired, old, new) = (issued(now - 11 * DAY), issued(now - 5 * DAY), issued(now));
        let now = now.unix_timestamp();
        let both = new.bundle(&[expired.ca + &old.ca, "junk".into()], now);
        assert_eq!(both.len(), old.ca.len() + new.ca.len());
        assert!(both.contains(&old.ca) && both.contains(&new.ca));
        let published = [both];
        assert_eq!(new.bundle(&published, now + OVERLAP - 1), published[0]);
        assert_eq!(new.bundle(&published, now + OVERLAP), new.ca);
    }
}
