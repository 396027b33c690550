//! The two files of the ConfigMap: `queues.yaml` and `settings.yaml`.
