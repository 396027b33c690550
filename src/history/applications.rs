//! The ended applications that are kept. When there are too many, the namespace that has most loses
//! its oldest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::model::{Ended, Text, Time};

pub const MOST_APPLICATIONS: usize = 100_000;
pub const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
/// In memory. It binds where names are very long.
const MOST_BYTES: usize = 36_000_000;
/// What a row and a namespace cost beyond their text.
const ROW_BYTES: usize = 64;
const NAMESPACE_BYTES: usize = 256;

pub const PAGES: usize = 12;
/// Together the pages have some room to spare, so that there is always one to add to.
pub const ROWS_PER_PAGE: usize = 9000;

/// An application in the compact form that is kept in memory.
pub struct Row {
    pub ended: Time,
    identity: u64,
    /// The stored page that has it, or is about to.
    pub page: Option<u8>,
    packed: Box<[u8]>,
}

impl Row {
    fn new(app: &Ended, page: Option<u8>) -> Self {
        let mut app = app.clone();
        super::usage::round(&mut app.resource_seconds, 5);
        let mut identity = DefaultHasher::new();
        (&app.id, &app.pod, app.submitted).hash(&mut identity);
        let packed = postcard::to_allocvec(&app).expect("it is plain data").as_slice().into();
        Self { ended: app.ended, identity: identity.finish(), page, packed }
    }

    pub fn key(&self) -> (Time, u64) {
        (self.ended, self.identity)
    }

    pub fn unpack(&self) -> Ended {
        postcard::from_bytes(&self.packed).expect("this process packed it")
    }

    /// The first fields of [`Ended`]: its namespace, id, name, pod, user and queue.
    pub fn names(&self) -> [&str; 6] {
        postcard::take_from_bytes(&self.packed).expect("this process packed it").0
    }

    pub fn bytes(&self) -> usize {
        self.packed.len() + ROW_BYTES
    }
}

/// One namespace's, oldest first.
#[derive(Default)]
struct Shelf {
    rows: VecDeque<Row>,
    bytes: usize,
}

/// The greatest is the next to lose a row.
type Rank = (usize, Reverse<Time>, Text);

impl Shelf {
    fn rank(&self, namespace: &Text) -> Option<Rank> {
        let share = self.bytes.max(self.rows.len() * (MOST_BYTES / MOST_APPLICATIONS));
        Some((share, Reverse(self.rows.front()?.ended), namespace.clone()))
    }
}

pub struct Applications {
    shelves: BTreeMap<Text, Shelf>,
    ranks: BTreeSet<Rank>,
    len: usize,
    bytes: usize,
    /// How many rows each page can take, judged by how well its last ones compressed.
    pub capacities: [usize; PAGES],
}

impl Default for Applications {
    fn default() -> Self {
        let (shelves, ranks, len, bytes) = Default::default();
        Self { shelves, ranks, len, bytes, capacities: [ROWS_PER_PAGE; PAGES] }
    }
}

impl Applications {
    pub fn add(&mut self, app: &Ended) {
        let row = Row::new(app, None);
        self.change(&app.namespace, |shelf| {
            if let Err(at) = shelf.rows.binary_search_by_key(&row.key(), Row::key) {
                shelf.bytes += row.bytes();
                shelf.rows.reserve_exact(usize::from(shelf.rows.is_empty()));
                shelf.rows.insert(at, row);
            }
        });
        self.trim();
    }

    /// For those that were stored. Of two copies of one, that in a page is kept.
    pub fn restore(&mut self, apps: impl Iterator<Item = Ended>, page: Option<u8>) {
        let mut found = BTreeMap::<Text, Vec<Row>>::new();
        apps.for_each(|app| {
            found.entry(app.namespace.clone()).or_default().push(Row::new(&app, page))
        });
        for (namespace, mut rows) in found {
            self.change(&namespace, |shelf| {
                rows.extend(shelf.rows.drain(..));
                rows.sort_by_key(|row| (row.key(), row.page.is_none()));
                rows.dedup_by_key(|row| row.key());
                rows.shrink_to_fit();
                *shelf = Shelf { bytes: rows.iter().map(Row::bytes).sum(), rows: rows.into() };
            });
        }
        self.trim();
    }

    pub fn expire(&mut self, now: Time) {
        let is_old = |ended: Time| now.since(ended) > KEPT_FOR;
        let stale = self.ranks.iter().filter(|(_, Reverse(oldest), _)| is_old(*oldest));
        for namespace in stale.map(|(.., it)| it.clone()).collect::<Vec<_>>() {
            self.change(&namespace, |shelf| {
                while let Some(row) = shelf.rows.pop_front_if(|row| is_old(row.ended)) {
                    shelf.bytes -= row.bytes();
                }
            });
        }
    }

    /// Those of one namespace, or of all.
    pub fn rows(&self, namespace: Option<&str>) -> impl DoubleEndedIterator<Item = &Row> {
        let all = self.shelves.values().filter(move |_| namespace.is_none());
        let one = namespace.and_then(|it| self.shelves.get(it));
        one.into_iter().chain(all).flat_map(|shelf| &shelf.rows)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut Row> {
        self.shelves.values_mut().flat_map(|shelf| &mut shelf.rows)
    }

    pub fn trim(&mut self) {
        let most =
            self.capacities.iter().sum::<usize>() * MOST_APPLICATIONS / (PAGES * ROWS_PER_PAGE);
        while self.len > most || self.bytes + self.shelves.len() * NAMESPACE_BYTES > MOST_BYTES {
            let Some((.., namespace)) = self.ranks.last().cloned() else { return };
            self.change(&namespace, |shelf| {
                shelf.bytes -= shelf.rows.pop_front().map_or(0, |row| row.bytes());
            });
        }
    }

    /// Keeps the totals and the ranks in step with a change to one shelf.
    fn change(&mut self, namespace: &Text, change: impl FnOnce(&mut Shelf)) {
        let shelf = self.shelves.entry(namespace.clone()).or_default();
        shelf.rank(namespace).map(|rank| self.ranks.remove(&rank));
        (self.len, self.bytes) = (self.len - shelf.rows.len(), self.bytes - shelf.bytes);
        change(shelf);
        (self.len, self.bytes) = (self.len + shelf.rows.len(), self.bytes + shelf.bytes);
        if shelf.rows.capacity() > 3 * shelf.rows.len() {
            shelf.rows.shrink_to_fit();
        }
        match shelf.rank(namespace) {
            Some(rank) => drop(self.ranks.insert(rank)),
            None => drop(self.shelves.remove(namespace)),
        }
    }
}
