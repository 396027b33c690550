//! `muster validate`.

use std::io::Write;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::json;

use crate::harness::*;

const EXAMPLE: &str = include_str!("../../queues.yaml");
const MISSPELT: &str = "
partitions:
  - queues:
      - name: etl
        submitAcl: '*'
";

/// The exit status, and all that was printed.
fn validate(contents: impl AsRef<[u8]>) -> (i32, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(contents.as_ref()).unwrap();
    let mut muster = Command::new(muster_binary());
    let output = muster.arg("validate").arg(file.path()).output().unwrap();
    let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    (output.status.code().unwrap(), printed.replace(file.path().to_str().unwrap(), "FILE"))
}

#[track_caller]
fn assert_outcome(contents: impl AsRef<[u8]>, status: i32, says: &str) {
    let (actual, printed) = validate(contents);
    assert!(actual == status && printed.contains(says), "exit {actual}: {printed}");
}

/// A ConfigMap whose text for `key` starts on line 6.
fn config_map(key: &str, text: &str) -> String {
    let text: String = text.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: muster}}\ndata:\n  {key}: |\n{text}"
    )
}

/// A file as `binaryData` holds it once it is gzipped.
pub fn gzipped(text: impl AsRef<[u8]>) -> String {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_ref()).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}

#[test]
fn the_example_prints_the_tree_that_the_manual_shows() {
    let (status, printed) = validate(EXAMPLE);
    assert_eq!(status, 0);
    let session = format!("$ muster validate queues.yaml\n{printed}```");
    assert!(include_str!("../../docs/queues.md").contains(&session), "{printed}");
}

#[test]
fn the_tree_shows_the_properties_that_end_or_reorder_work() {
    let properties = "{muster.dev/max-runtime: 90m, muster.dev/usage-half-life: 24h, \
        muster.dev/preempt-lower-priority: 'true'}";
    let file = crate::queues::queues(&format!(
        "{{name: a, properties: {properties}, queues: [{{name: b}}]}}"
    ));
    assert_outcome(&file, 0, "usage-half-life 1d\n    b ");
    assert_outcome(&file, 0, " max-runtime 1h30m; preempts lower priority\n");
}

#[test]
fn a_fault_is_given_by_its_line_in_the_file() {
    let fault = "queue root.etl: unknown key \"submitAcl\"; did you mean submitacl?\n";
    assert_eq!(validate(MISSPELT), (1, format!("error: FILE, line 5, {fault}")));

    let wrapped = config_map("queues.yaml", MISSPELT);
    for text in [wrapped.clone(), format!("\u{feff}{}", wrapped.replace('\n', "\r\n"))] {
        assert_eq!(validate(text), (1, format!("error: FILE, line 10, {fault}")));
    }
    assert_outcome(format!("kind: Namespace\n---\n{wrapped}"), 1, "FILE, line 12, ");
    assert_outcome(config_map("settings.yaml", "gangs:\n  timeout: 9"), 1, "FILE, line 7: ");

    let as_json =
        json!({"kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"queues.yaml": MISSPELT}});
    assert_outcome(as_json.to_string(), 1, "FILE, queues.yaml of ConfigMap \"m\", line 5, ");
}

#[test]
fn settings_and_warnings_pass() {
    assert_outcome("gangs: {timeout: 1h}", 0, "valid: settings only");
    assert_outcome(config_map("settings.yaml", "gangs: {timeout: 1h}"), 0, "settings only");
    assert_outcome("settings.yaml: |\n  gangs: {timeout: 1h}", 0, "valid: settings only");
    assert_outcome("partitions: [{queues: [{name: a}]}]", 0, "warning: FILE, line 1: no ACL");
    let misnamed = config_map("queues.yaml", EXAMPLE) + "  setting.yaml: ''\n";
    assert_outcome(misnamed, 0, "did you mean settings.yaml?");
}

#[test]
fn gzipped_queues_are_read_unless_the_text_is_there_too() {
    let holding =
        |base64: &str| format!("kind: ConfigMap\nbinaryData: {{queues.yaml.gz: {base64}}}\n");
    let example = holding(&gzipped(EXAMPLE));
    assert_outcome(&example, 0, "valid: 6 queues");
    assert_outcome(example.clone() + "data: {queues.yaml: ''}", 0, "valid: 6 queues");
    let both = example.clone() + "data: {queues.yaml: 'partitions: [{queues: [{name: a}]}]'}";
    assert_outcome(&both, 0, "queues.yaml.gz is ignored while queues.yaml is there");
    assert_outcome(&both, 0, "valid: 2 queues");
    assert_outcome(holding(&gzipped(MISSPELT)), 1, "FILE, queues.yaml.gz, line 5, ");
    assert_outcome(holding(&gzipped(EXAMPLE)[..200]), 1, "cannot unzip it");
    assert_outcome(holding(&gzipped("#".repeat(5 << 20))), 1, "over 4 MiB");
    assert_outcome(example.replace("binaryData", "data"), 1, "put it under binaryData");
    assert_outcome(example.replace("yaml.gz", "yaml.gzip"), 1, "is not read");
}

#[test]
fn simulate_does_not_take_bad_gzipped_queues_for_none() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "kind: ConfigMap\nbinaryData: {{queues.yaml.gz: {}}}", gzipped(MISSPELT)).unwrap();
    let mut muster = Command::new(muster_binary());
    muster.args(["simulate", "--cluster=/dev/null", "--queues"]).arg(file.path());
    let said = String::from_utf8(muster.output().unwrap().stderr).unwrap();
    assert!(said.contains("queues.yaml.gz, line 5"), "{said}");
}

#[test]
fn a_file_without_a_configuration_fails() {
    assert_outcome("kind: Pod", 1, "nothing here has kind: ConfigMap");
    assert_outcome("", 1, "the file is empty");
    assert_outcome(config_map("queues.yml", EXAMPLE), 1, "did you mean queues.yaml?");
    assert_outcome(config_map("queues.yaml", MISSPELT).replace(" |", ""), 1, "starts with a |");
    assert_outcome(b"\xff\xfep\0", 1, "UTF-8");
    assert_outcome("é".repeat(3 << 20), 1, "over 4 MiB");
}

#[tokio::test]
async fn what_kubectl_gets_from_a_cluster_is_read() {
    let cluster = Cluster::start().await;
    let from_file = concat!("--from-file=", env!("CARGO_MANIFEST_DIR"), "/queues.yaml");
    cluster.kubectl(&["create", "namespace", "queues"]).await;
    cluster.kubectl(&["-n", "queues", "create", "configmap", "muster", from_file]).await;
    for query in [
        "get configmap muster -n queues -o yaml",
        "get configmap muster -n queues -o json",
        "get configmaps,namespaces -A -o yaml",
        "get --raw /api/v1/configmaps",
    ] {
        let printed = cluster.kubectl(&query.split(' ').collect::<Vec<_>>()).await;
        assert_outcome(printed, 0, "ConfigMap \"muster\" is valid: 6 queues");
    }
}

#[test]
fn yunikorns_helm_values_are_read() {
    let queues = "{partitions: [{name: default, queues: [{name: root, queues: [{name: etl}]}]}]}";
    let values = format!(
        "{{replicaCount: 1, yunikornDefaults: {{log.level: INFO, queues.yaml: '{queues}'}}}}"
    );
    assert_outcome(&values, 0, "valid: 2 queues");
    assert_outcome(format!("yunikorn: {values}"), 0, "valid: 2 queues");
}

#[test]
fn a_negated_name_in_a_filter_is_warned_of() {
    let rule = "{name: fixed, value: q, create: true, filter: {users: ['!bob']}}";
    assert_outcome(
        format!("partitions: [{{placementrules: [{rule}], queues: [{{name: root}}]}}]"),
        0,
        "use type: deny",
    );
}

#[test]
fn a_fault_in_each_queue_is_reported() {
    let (status, printed) = validate(
        "partitions:
  - queues:
      - {name: a, maxapplications: many}
      - name: b
        queues: [{name: fine}, {name: c, submitAcl: '*'}]
      - {name: d, resources: {max: {vcores: 1}}}",
    );
    let starts: Vec<_> = printed.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    let places = [
        "FILE, line 3, queue root.a",
        "FILE, line 5, queue root.b.c",
        "FILE, line 6, queue root.d",
    ];
    assert_eq!((status, starts), (1, places.into()));
}

#[test]
fn every_fault_of_both_files_is_reported_and_none_that_only_follows_from_one() {
    let manifest = "kind: ConfigMap
data:
  queues.yaml: |
    partitions:
    - placementrules:
      - {name: provded} # fault
      - {name: fixed, value: root.a.inner}
      - {name: user, create: maybe} # fault
      - provided # fault
      - name: user
        creat: true # fault
        filtr: {} # fault
      queues:
      - name: a
        submitAcl: '*' # fault
        resources:
          max:
            vcore: lots # fault
            memroy: 4Gi # fault
        properties:
          muster.dev/fifo: quick # fault
          preemption.delay: soon # fault
        limits:
        - users: [ann]
          maxresources: {vcore: -1} # fault
        - user: [bob] # fault
          maxresource: {vcore: 1} # fault
        queues:
        - {name: inner, maxapplications: few} # fault
        - bare # fault
  settings.yaml: |
    gangs:
      timeout: never # fault
      gatherfor: 1s # fault
    exclusion: {window: 0, failures: 64} # fault
";
    let (status, printed) = validate(manifest);
    let line = |error: &str| error.split([' ', ',', ':']).find_map(|it| it.parse::<usize>().ok());
    let mut reported: Vec<_> = printed.lines().filter_map(line).collect();
    reported.sort_unstable();
    let faulty = (1..).zip(manifest.lines()).filter(|(_, text)| text.ends_with("# fault"));
    assert_eq!((status, reported), (1, faulty.map(|it| it.0).collect()), "{printed}");
}
