//! How close together an application's pods must be.

use super::{Labels, Text, keys};

/// Node labels, of which all the pods that state them must, or would rather, share one value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Topology {
    pub within: Option<Text>,
    pub prefer_within: Option<Text>,
}

/// The nodes that have a label with one of these values, or with any if none is listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Domain {
    pub key: Text,
    pub values: Vec<Text>,
}

impl Topology {
    pub fn of(annotations: &Labels) -> Self {
        let [within, prefer_within] = [keys::WITHIN, keys::PREFER_WITHIN].map(|spellings| {
            let stated = spellings.into_iter().filter_map(|key| annotations.get(key));
            stated.map(|label| label.trim()).find(|label| !label.is_empty()).map(Text::from)
        });
        Self { within, prefer_within }
    }

    pub fn is_stated(&self) -> bool {
        self.within.is_some() || self.prefer_within.is_some()
    }

    /// The reverse of [`Self::of`].
    pub fn annotations(&self) -> impl Iterator<Item = (Text, Text)> {
        let stated = [(keys::WITHIN, &self.within), (keys::PREFER_WITHIN, &self.prefer_within)];
        stated.into_iter().filter_map(|([key, _], label)| Some((key.into(), label.clone()?)))
    }
}

impl Domain {
    /// Whether its value is still to be chosen.
    pub fn is_open(&self) -> bool {
        self.values.is_empty()
    }
}
