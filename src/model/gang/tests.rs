use super::*;

fn parse(annotations: &[(&str, &str)]) -> (Result<GangRequest, GangError>, Vec<String>) {
    let annotations = annotations.iter().map(|(key, value)| ((*key).into(), (*value).into()));
    let metadata = Metadata { annotations: annotations.collect(), ..Metadata::default() };
    let mut warnings = Vec::new();
    (GangRequest::parse(&metadata, &mut warnings), warnings)
}

fn refusal(groups: &str) -> String {
    parse(&[(keys::TASK_GROUPS, groups)]).0.unwrap_err().problem
}

#[test]
fn keys_in_any_case_and_bare_numbers_are_read() {
    let json = r#"[{"Name": "w", "minmember": 3, "MinResource": {"cpu": 0.5, "memory": "1Gi"}, "labels": null}]"#;
    let group = &GangSpec::parse(json, &mut Vec::new()).unwrap().groups[0];
    assert_eq!((group.name.as_str(), group.min_member), ("w", 3));
    assert_eq!(group.shape.requests.to_string(), "500m cpu, 1Gi memory");
}

#[test]
fn a_written_annotation_reads_back_the_same() {
    let json = r#"[{"name": "w", "minMember": 2, "minResource": {"cpu": "1", "nvidia.com/gpu": 1},
        "nodeSelector": {"pool": "spot"}, "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
            [{"labelSelector": {}, "topologyKey": "zone"}]}}}]"#;
    let spec = GangSpec::parse(json, &mut Vec::new()).unwrap();
    assert_eq!(GangSpec::parse(&spec.to_annotation(), &mut Vec::new()).unwrap(), spec);
}

#[test]
fn a_refusal_names_the_field() {
    let group = |fields: &str| format!(r#"[{{"name": "w", {fields}}}]"#);
    assert_eq!(refusal(&group(r#""minMember": 1"#)), "[0].minResource is missing");
    assert!(refusal(&group(r#""minMember": -1"#)).starts_with("[0].minMember: "));
    let sized = |resources: &str| group(&format!(r#""minMember": 1, "minResource": {resources}"#));
    assert!(refusal(&sized(r#"{"memory": "1GB"}"#)).starts_with("[0].minResource.memory: \"1GB\""));
    assert!(refusal(&sized(r#"{"vcore": 1}"#)).contains("\"vcore\" is not a resource"));
    assert!(refusal("[{]").contains("line 1 column 3"));
}

#[test]
fn gangs_past_the_limits_are_refused() {
    let groups = |count: usize, members: u32| {
        let group =
            |n: usize| json!({"name": format!("g{n}"), "minMember": members, "minResource": {}});
        Value::from_iter((0..count).map(group)).to_string()
    };
    assert!(parse(&[(keys::TASK_GROUPS, &groups(64, 1))]).0.is_ok());
    assert!(refusal(&groups(65, 1)).contains("at most 64 groups"));
    assert!(parse(&[(keys::TASK_GROUPS, &groups(2, 10_000))]).0.is_ok());
    assert!(refusal(&groups(2, u32::MAX)).contains("at most 20000 members"));
    for count in ["0", "20001", "many"] {
        assert!(parse(&[(keys::GANG, count)]).0.is_err());
    }
}

#[test]
fn a_misspelt_timeout_is_a_warning_and_not_a_timeout() {
    let parameters = "placeholderTimeoutSeconds=30 gangSchedulingStyle=Hard";
    let (request, warnings) = parse(&[(keys::GANG, "2"), (keys::POLICY_PARAMETERS, parameters)]);
    let policy = TimeoutPolicy { timeout: None, style: Some(GangStyle::Hard) };
    assert_eq!(request, Ok(GangRequest::Gang(GangSize::Like(2), policy)));
    assert!(warnings[0].contains("placeholderTimeoutInSeconds"));
}

#[test]
fn a_null_list_of_groups_is_no_gang() {
    assert_eq!(parse(&[(keys::TASK_GROUPS, " null")]).0, Ok(GangRequest::Unstated));
}
