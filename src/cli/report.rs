//! Printing the scheduler's answer, once or as it changes.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Outcome;
use super::remote::RemoteArgs;
use super::table::printable;
use crate::model::{Command, Text};
use crate::remote::{Remote, RemoteError};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// For `apps --ended` and `usage`.
    Jsonl,
    /// For `apps --ended` and `usage`.
    Csv,
}

#[derive(clap::Args)]
pub struct ReportArgs {
    /// The namespace. A tenant's default is that of the kubeconfig's context, and so is everyone's
    /// for one application. Lists otherwise have all.
    #[arg(short, long, global = true)]
    pub namespace: Option<Text>,
    /// The form of the answer.
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    pub output: Format,
    /// Ask again every two seconds, until interrupted.
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, RemoteError> {
    serde_json::from_slice(body).map_err(|error| RemoteError::Stranger(error.to_string()))
}

impl ReportArgs {
    /// `path` is given the namespace of one application.
    pub fn show<T: DeserializeOwned>(
        &self,
        path: impl Fn(&str) -> String,
        text: impl Fn(T) -> String,
    ) -> Outcome {
        if matches!(self.output, Format::Jsonl | Format::Csv) {
            return Err("only `apps --ended` and `usage` have that form; use -o json".into());
        }
        self.follow(async |remote| {
            let body = remote.get(&path(remote.namespace())).await?;
            match self.output {
                Format::Json => decode(&body).map(|it: serde_json::Value| json(&it)),
                _ => decode(&body).map(&text),
            }
        })
    }

    /// Has a command carried out. `command` is given the namespace of one application.
    pub fn command(&self, command: impl Fn(Text) -> Command) -> Outcome {
        runtime()?.block_on(async {
            let remote = self.remote.connect(self.namespace.as_ref()).await?;
            println!("{}", printable(&remote.command(command(remote.namespace().clone())).await?));
            Ok(())
        })
    }

    /// Prints what `answer` gives, and under `--watch` each change of that.
    pub fn follow(&self, answer: impl AsyncFn(&Remote) -> Result<String, RemoteError>) -> Outcome {
        runtime()?.block_on(async {
            let remote = self.remote.connect(self.namespace.as_ref()).await?;
            let answer = async || answer(&remote).await;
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

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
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
