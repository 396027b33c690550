//! Files named on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The text of a file of at most `limit` bytes. `-` is standard input.
pub fn read(path: &Path, limit: usize) -> Result<String, String> {
    let read = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut input = input.take(limit as u64 + 1);
        let text = io::read_to_string(&mut input);
        if input.limit() == 0 {
            return Err(io::Error::other(format!("it is over {} MiB", limit >> 20)));
        }
        text
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()))
}
