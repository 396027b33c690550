//! Printing the scheduler's answer, once or as it changes.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Outcome;
use super::remote::{Remote, RemoteArgs, RemoteError};
use super::table::printable;

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The form of the answer.
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Ask again every two seconds, until interrupted.
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

impl ReportArgs {
    /// `path` is given the caller's default namespace.
    pub fn show<T: DeserializeOwned>(
        &self,
        path: impl FnOnce(&str) -> String,
        text: impl Fn(T) -> String,
    ) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let remote = Remote::new(&self.remote).await?;
            let path = path(remote.default_namespace());
            let answer = async || {
                let body = remote.get(&path).await?;
                let shown = match self.output {
                    Format::Text => serde_json::from_slice(&body).map(&text),
                    Format::Json => {
                        serde_json::from_slice(&body).map(|it: serde_json::Value| json(&it))
                    }
                };
                shown.map_err(|error| RemoteError::Stranger(error.to_string()))
            };
            let redraws = self.watch && self.output == Format::Text && io::stdout().is_terminal();
            let prefix = if redraws { CLEAR_SCREEN } else { "" };
            let mut last = Ok(answer().await?);
            loop {
                match &last {
                    Ok(shown) if print(&format!("{prefix}{shown}"))? && self.watch => {}
                    Ok(_) => return Ok(()),
                    // A new leader takes a moment, so a watch goes on.
                    Err(error) => eprintln!("warning: {error}"),
                }
                last = loop {
                    tokio::time::sleep(WATCH_INTERVAL).await;
                    let next = answer().await.map_err(|error| error.to_string());
                    if next != last {
                        break next;
                    }
                };
            }
        })
    }
}

pub fn json(value: &impl Serialize) -> String {
    let pretty = serde_json::to_string_pretty(value).expect("answers are plain data");
    pretty.lines().map(|line| printable(line) + "\n").collect()
}

/// Returns whether anyone is still reading.
pub fn print(text: &str) -> io::Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
