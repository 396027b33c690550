//! Sizes a Spark application's gang from Spark's own settings.
