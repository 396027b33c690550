//! What the webhook reports at `/metrics`.

use std::time::Duration;

use prometheus::{
    Histogram, IntCounterVec, IntGauge, Registry, exponential_buckets,
    register_histogram_with_registry, register_int_counter_vec_with_registry,
    register_int_gauge_with_registry,
};

use super::review::{Objection, Verdict};

pub struct Metrics {
    pub registry: Registry,
    pub certificate_expiry: IntGauge,
    reviews: IntCounterVec,
    duration: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        Ok(Self {
            certificate_expiry: register_int_gauge_with_registry!(
                "muster_webhook_certificate_expiry_timestamp_seconds",
                "When the certificate in service expires.",
                registry
            )?,
            reviews: register_int_counter_vec_with_registry!(
                "muster_webhook_reviews_total",
                "Admission reviews answered.",
                &["subject", "outcome"],
                registry
            )?,
            duration: register_histogram_with_registry!(
                "muster_webhook_review_duration_seconds",
                "Time taken to answer a review.",
                exponential_buckets(0.000_156_25, 2.0, 16)?,
                registry
            )?,
            registry,
        })
    }

    pub fn observe(&self, subject: &'static str, verdict: &Verdict, took: Duration) {
        let outcome = match verdict {
            Ok(admitted) if admitted.patch.is_empty() => "allowed",
            Ok(_) => "changed",
            Err(Objection::Invalid(_) | Objection::Forbidden(_)) => "refused",
            Err(Objection::Unreadable(_)) => "unreadable",
        };
        self.reviews.with_label_values(&[subject, outcome]).inc();
        self.duration.observe(took.as_secs_f64());
    }
}
