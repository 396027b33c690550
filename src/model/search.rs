//! Finding applications by what someone has typed or pasted.

use std::borrow::Cow;

/// Part of an application's namespace, id, name, first pod, user or queue, in any case. It may be
/// pasted as printed: `namespace/name`, or `job/name`.
#[derive(Clone, Debug)]
pub struct Search {
    whole: String,
    /// What stands before and after a slash.
    halves: Option<(String, String)>,
}

impl Search {
    /// `None` if there is nothing to search for.
    pub fn new(text: &str) -> Option<Self> {
        let whole = text.trim().to_lowercase();
        let halves = whole.split_once('/').map(|(before, after)| (before.into(), after.into()));
        (!whole.is_empty()).then_some(Self { whole, halves })
    }

    /// The namespace comes first, and then the id, the name and the pod.
    pub fn finds(&self, names: [&str; 6]) -> bool {
        let has = |name: &&str, part: &str| lowered(name).contains(part);
        names.iter().any(|name| has(name, &self.whole))
            || self.halves.as_ref().is_some_and(|(before, after)| {
                let is_kind = before.contains('.') || KINDS.contains(&before.as_str());
                (is_kind || names[0] == before) && names[1..4].iter().any(|name| has(name, after))
            })
    }
}

/// kubectl prints other kinds with their API group, which no namespace's name looks like.
const KINDS: [&str; 3] = ["app", "pod", "job"];

fn lowered(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        true => text.to_lowercase().into(),
        false => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_as_they_are_printed() {
        let names = ["data", "spark-1f", "Überlauf", "rollup-driver", "sue", "root.etl"];
        let finds = |text| Search::new(text).unwrap().finds(names);
        for text in [" SUE ", "über", "data/spark-1f", "pod/rollup-driver", "job.batch/überlauf"]
        {
            assert!(finds(text), "{text}");
        }
        assert!(!finds("ml/spark-1f") && !finds("data/sue"));
    }
}
