//! Admission, placeholders, swaps and timeouts.
