//! The parsers that Muster has of its own, on arbitrary input. `PROPTEST_CASES` runs more.

use muster::model::{GangRequest, GangSpec, Quantity, Resource, keys, wire};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn any_json() -> impl Strategy<Value = Value> {
    let words = [
        "name",
        "minMember",
        "minResource",
        "cpu",
        "memory",
        "affinity",
        "nodeAffinity",
        "tolerations",
        "labels",
        "1Gi",
        "",
    ];
    let word = move || prop::sample::select(words.to_vec()).prop_map(String::from);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word().prop_map(Value::from),
        "\\PC{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(word(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_a_quantity_in_range_or_an_error(text in "[-+ ]?[0-9.]{0,45}(\\PC{0,2}|[eE][-+]?[0-9]{1,12}|[KMGTPE]i)") {
        if let Ok(quantity) = Quantity::parse(&text) {
            prop_assert!((0..=i64::MAX.into()).contains(&quantity.units()));
        }
    }

    #[test]
    fn a_quantity_agrees_with_whole_number_arithmetic(digits in 0..1_000_000_000_i128, places in 0..9_u32, power in 0..4_u32) {
        let (whole, fraction) = (digits / 10_i128.pow(places), digits % 10_i128.pow(places));
        let text = format!("{whole}.{fraction:0width$}{}", ["", "Ki", "Mi", "Gi"][power as usize], width = places as usize);
        let millis = ((digits << (10 * power)) * 1000 + 10_i128.pow(places) - 1) / 10_i128.pow(places);
        prop_assert_eq!(Quantity::parse(&text).unwrap().millis(), millis);
    }

    #[test]
    fn a_shown_amount_reads_back_the_same(base in 0..1_000_000_i128, twos in 0..40_u32) {
        for resource in [Resource::Cpu, Resource::Memory] {
            let amount = base << twos;
            prop_assert_eq!(resource.amount(Quantity::parse(&resource.show(amount)).unwrap()), amount);
        }
    }

    #[test]
    fn a_damaged_task_group_is_refused_briefly_or_reads_back_the_same(damage in any_json()) {
        let mut group = json!({"name": "w", "minMember": 2, "minResource": {"cpu": 1}});
        json_patch::merge(&mut group, &damage);
        match GangSpec::parse(&json!([group]).to_string(), &mut Vec::new()) {
            Ok(spec) => prop_assert_eq!(GangSpec::parse(&spec.to_annotation(), &mut Vec::new()), Ok(spec)),
            Err(error) => prop_assert!(error.to_string().len() < 2000),
        }
    }

    #[test]
    fn any_gang_annotations_give_a_request_or_name_one_of_them(count in "\\PC{0,6}", parameters in "([a-zA-Z]{0,4}|gangSchedulingStyle|placeholderTimeoutInSeconds|[=, ]|-?[0-9]{1,22}){0,6}") {
        let annotations = [(keys::GANG, count), (keys::POLICY_PARAMETERS, parameters)];
        let annotations = annotations.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        if let Err(error) = GangRequest::parse(&wire::Metadata { annotations, ..Default::default() }, &mut Vec::new()) {
            prop_assert!([keys::GANG, keys::POLICY_PARAMETERS].contains(&error.annotation));
        }
    }
}
