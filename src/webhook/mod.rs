//! Admission: routes pods to Muster and refuses malformed settings.
