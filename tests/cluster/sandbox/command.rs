//! `muster sandbox` as its user runs it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::harness::*;

fn sandbox() -> Command {
    let mut command = Command::new(muster_binary());
    command.arg("sandbox").kill_on_drop(true);
    command
}

fn all_output(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}

/// The ids of the processes that are alive, each with its parent's.
async fn living_processes() -> Vec<(u32, u32)> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().await.must();
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [pid, parent, state] if !state.starts_with('Z') => {
            pid.parse().ok().zip(parent.parse().ok())
        }
        _ => None,
    };
    all_output(&listing).lines().filter_map(parse).collect()
}

#[tokio::test]
async fn the_demo_passes_its_own_checks() {
    let output = sandbox().arg("--demo").output().await.must();
    let shown = all_output(&output);
    assert!(output.status.success() && shown.contains("Every check passed"), "{shown}");
}

#[tokio::test]
async fn nothing_is_left_after_ctrl_c_or_kill_9() {
    for signal in [Signal::INT, Signal::KILL] {
        let mut sandbox = sandbox().stdout(Stdio::piped()).spawn().must();
        let mut lines = BufReader::new(sandbox.stdout.take().unwrap()).lines();
        let kubeconfig = loop {
            let line = lines.next_line().await.must().expect("a line that names the kubeconfig");
            if let Some(quoted) = line.trim().strip_prefix("export KUBECONFIG=") {
                break quoted.trim_matches('\'').to_owned();
            }
        };
        let directory = Path::new(&kubeconfig).parent().unwrap();
        assert_eq!(directory.metadata().must().permissions().mode() & 0o777, 0o700);
        let pid = sandbox.id().unwrap();
        let children = living_processes().await.into_iter().filter(|(_, parent)| *parent == pid);
        let children: Vec<_> = children.map(|(child, _)| child).collect();
        assert!(children.len() >= 6, "four parts of Kubernetes and two of Muster: {children:?}");

        kill_process(Pid::from_raw(pid as i32).unwrap(), signal).must();
        assert_eq!(sandbox.wait().await.must().success(), signal == Signal::INT);
        eventually("everything to go", async || {
            let left = living_processes().await.into_iter().find(|(it, _)| children.contains(it));
            ensure(left.is_none(), format!("{left:?} still runs"))?;
            ensure(!directory.exists(), "the directory is still there")
        })
        .await;
    }
}

#[tokio::test]
async fn an_installation_that_broke_off_is_begun_again() {
    let home = tempfile::tempdir().must();
    let attempt = async || {
        let mut command = sandbox();
        command.env_clear().env("HOME", home.path()).env("PATH", home.path());
        let output = command.output().await.must();
        assert_eq!(output.status.code(), Some(1));
        all_output(&output)
    };
    let shown = attempt().await;
    assert!(shown.contains("no micromamba, mamba or conda"), "{shown}");

    // Its seventh argument is the prefix. It leaves a broken etcd there, and fails.
    let script = r#"#!/bin/sh
        [ -e "$7" ] && echo found leftovers
        /bin/mkdir -p "$7/bin" && : > "$7/bin/etcd" && echo "asked to $*" && exit 3"#;
    let draft = home.path().join("draft");
    fs::write(&draft, script).must();
    // Copied by another process: a file that this one has had open for writing may be "busy".
    let installer = home.path().join("micromamba");
    Command::new("install").args([&draft, &installer]).status().await.must();
    for _ in 0..2 {
        let shown = attempt().await;
        assert!(shown.contains("asked to create --yes --override-channels --channel conda-forge"));
        assert!(shown.contains("could not install") && !shown.contains("leftovers"), "{shown}");
    }
}
