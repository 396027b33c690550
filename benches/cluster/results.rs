//! Medians that outlast one command, so that a long comparison can be made in parts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::report::{Figure, RATE};

/// One shape at one size.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub shape: String,
    pub nodes: usize,
    pub pods: usize,
    /// Each contender's figures, by name.
    pub contenders: Vec<(String, BTreeMap<String, f64>)>,
}

impl Comparison {
    pub fn add(&mut self, contender: &str, figures: &[Figure]) {
        let known = figures.iter().filter_map(|figure| Some((figure.name.into(), figure.value?)));
        self.contenders.push((contender.into(), known.collect()));
    }

    pub fn rates(&self) -> impl Iterator<Item = (&str, f64)> {
        let all = self.contenders.iter();
        all.filter_map(|(name, figures)| Some((name.as_str(), *figures.get(RATE)?)))
    }

    /// Adds a line of JSON to the file.
    pub fn append_to(&self, file: &Path) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(file)?;
        writeln!(file, "{}", serde_json::to_string(self)?)
    }
}

/// The latest comparison of each shape and number of nodes, in the order of their first runs.
pub fn read(file: &Path) -> io::Result<Vec<Comparison>> {
    let mut all: Vec<Comparison> = Vec::new();
    for line in fs::read_to_string(file)?.lines() {
        let next: Comparison = serde_json::from_str(line)?;
        match all.iter_mut().find(|it| (&it.shape, it.nodes) == (&next.shape, next.nodes)) {
            Some(earlier) => *earlier = next,
            None => all.push(next),
        }
    }
    Ok(all)
}
