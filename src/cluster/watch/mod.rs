//! One list and watch for every kind, which goes on through any failure.
//!
//! kube's `watcher` would not do. It fails a whole page of a list for one object that does not
//! decode, and after a new list leaves its caller to work out what was deleted. It also asks for
//! each page only once the last is used, and hands over one object at a time, not a batch.

mod decode;
mod encoding;
mod pages;
#[cfg(test)]
mod tests;

use std::time::Duration;

use foldhash::HashMap;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::{info, warn};

pub(super) use decode::{Decodable, Keyed};
use decode::{Decoded, Line, Page};
use encoding::Encoding;
use pages::Pages;

use super::metrics::METRICS;
use super::protobuf::Fields;
use super::transport::{Backoff, Call, Failure, Transport, within};
use crate::model::Text;
use crate::model::wire::Metadata;

/// The API server ends each watch after this long, so one that outlasts it is dead, even behind a
/// proxy that answers keep-alives. Resuming costs one request.
const WATCH_SPAN: Duration = Duration::from_secs(45);
/// Events have no bookmarks, so a quiet watch of them cannot be resumed for long, and a new list
/// has the API server read every event that it holds.
const EVENT_WATCH_SPAN: Duration = Duration::from_hours(1);
const WATCH_GRACE: Duration = Duration::from_secs(10);
/// An upgrade of the cluster may bring a kind that it lacked.
const UNSERVED_PAUSE: Duration = Duration::from_mins(5);

pub(super) enum Change<T> {
    Set(T),
    /// An object less some fields of its metadata or spec, which could not be read.
    Damaged(T),
    /// The key is a pod's uid, else `namespace/name` or the bare name.
    Gone(Text),
    /// Every object of one consistent moment has now been given.
    Listed,
}

enum Stage {
    Listing(Pages),
    Resuming,
    Streaming { body: Body, deadline: Instant },
}

struct Known {
    version: u64,
    /// The last list that had it, or after which it came.
    list: u32,
}

pub(super) struct Watch {
    transport: Transport,
    /// The collection's path and any parameters that narrow it, ending in `?` or `&`.
    query: String,
    resource: Text,
    encoding: Encoding,
    stage: Stage,
    /// The resource version up to which every change has been given.
    position: Text,
    known: HashMap<Text, Known>,
    /// False if nothing is kept of an object, and so its going is never reported.
    remembers: bool,
    /// A collection that the API server does not have counts as empty.
    is_optional: bool,
    span: Duration,
    lists_begun: u32,
    /// The start of an event whose end has not arrived.
    partial_event: Vec<u8>,
    backoff: Backoff,
    not_before: Option<Instant>,
}

impl Watch {
    /// Every object of the collection at `path`.
    pub fn all(transport: &Transport, path: &str) -> Self {
        Self {
            transport: transport.clone(),
            query: format!("{path}?"),
            resource: path.rsplit('/').next().unwrap_or(path).into(),
            encoding: Encoding::Json,
            stage: Stage::Listing(Pages::default()),
            position: Text::default(),
            known: HashMap::default(),
            remembers: true,
            is_optional: false,
            span: WATCH_SPAN,
            lists_begun: 0,
            partial_event: Vec::new(),
            backoff: Backoff::default(),
            not_before: None,
        }
    }

    /// Likewise, but it sees only these fields.
    pub fn in_protobuf(transport: &Transport, path: &str, fields: Fields) -> Self {
        Self { encoding: Encoding::Protobuf(fields), ..Self::all(transport, path) }
    }

    pub fn if_served(transport: &Transport, path: &str) -> Self {
        Self { is_optional: true, ..Self::all(transport, path) }
    }

    /// One object, which need not exist.
    pub fn named(transport: &Transport, path: &str, name: &str) -> Self {
        Self::selected(transport, path, "fieldSelector", &format!("metadata.name={name}"))
    }

    /// An object that loses the label is gone.
    pub fn labelled(transport: &Transport, path: &str, selector: &str) -> Self {
        Self::selected(transport, path, "labelSelector", selector)
    }

    /// Kubernetes events about pods, with this reason. Anyone can make them, so none is remembered.
    pub fn pod_events(transport: &Transport, reason: &str) -> Self {
        let selector = format!("reason={reason},involvedObject.kind=Pod");
        let watch = Self::selected(transport, "/api/v1/events", "fieldSelector", &selector);
        Self { remembers: false, span: EVENT_WATCH_SPAN, ..watch }
    }

    fn selected(transport: &Transport, path: &str, parameter: &str, selector: &str) -> Self {
        let query = format!("{path}?{parameter}={}&", selector.replace('=', "%3D"));
        Self { query, ..Self::all(transport, path) }
    }

    /// Whether the last request failed.
    pub fn is_failing(&self) -> bool {
        self.not_before.is_some()
    }

    pub fn position(&self) -> u64 {
        self.position.parse().unwrap_or_default()
    }

    /// Starts again from a consistent list. Objects that have not changed are not given again.
    pub fn relist(&mut self) {
        self.lists_begun += 1;
        self.stage = Stage::Listing(Pages::default());
    }

    /// The next changes, in order; none after a bookmark or a failure. Cancelling loses nothing.
    pub async fn next<T: Decodable>(&mut self) -> Vec<Change<T>> {
        if let Some(time) = self.not_before {
            sleep_until(time).await;
            self.not_before = None;
        }
        let mut changes = Vec::new();
        match self.advance(&mut changes).await {
            Err(failure) if self.is_optional && failure.code() == Some(404) => {
                changes.extend(self.known.drain().map(|(key, _)| Change::Gone(key)));
                changes.push(Change::Listed);
                self.relist();
                self.not_before = Some(Instant::now() + UNSERVED_PAUSE);
            }
            Err(failure) => self.recover_from(&failure),
            Ok(()) => {}
        }
        changes
    }

    async fn advance<T: Decodable>(&mut self, changes: &mut Vec<Change<T>>) -> Result<(), Failure> {
        let Self { query, encoding, position, span, .. } = self;
        match &mut self.stage {
            Stage::Listing(pages) => {
                let page = pages.next(&self.transport, query, *encoding, self.known.len()).await?;
                // A list with a page missing would take that page's objects for deleted.
                let page = Page::decode(&page).inspect_err(|_| self.relist())?;
                self.take_page(page, changes);
            }
            Stage::Resuming => {
                let call = Call::get(format!(
                    "{query}watch=true&allowWatchBookmarks=true&resourceVersion={position}\
                     &timeoutSeconds={}",
                    span.as_secs()
                ));
                let body = within(WATCH_GRACE, self.transport.stream(&call, encoding.media_type()))
                    .await?;
                let deadline = Instant::now() + *span + WATCH_GRACE;
                self.partial_event.clear();
                self.stage = Stage::Streaming { body, deadline };
            }
            Stage::Streaming { body, deadline } => {
                let frame = timeout_at(*deadline, body.frame()).await.map_err(Failure::no_reply)?;
                match frame.transpose().map_err(Failure::no_reply)? {
                    Some(frame) => {
                        self.take_bytes(&frame.into_data().unwrap_or_default(), changes)?
                    }
                    None if Instant::now() + *span / 2 > *deadline => self.stage = Stage::Resuming,
                    None => return Err(Failure::no_reply("the watch ended early")),
                }
            }
        }
        Ok(())
    }

    fn recover_from(&mut self, failure: &Failure) {
        METRICS.watch_errors.with_label_values(&[&self.resource]).inc();
        let lost_its_place = matches!(failure, Failure::Status(status)
            if status.code == 410 || status.message.contains("Too large resource version"));
        if lost_its_place {
            info!("listing {} again: {failure}", self.resource);
            self.relist();
        } else {
            warn!("cannot follow {}, and will try again: {failure}", self.resource);
            if matches!(self.stage, Stage::Streaming { .. }) {
                self.stage = Stage::Resuming;
            }
        }
        self.not_before = Some(Instant::now() + self.backoff.after(failure));
    }

    fn take_page<T: Decodable>(&mut self, page: Page<T>, changes: &mut Vec<Change<T>>) {
        changes.reserve(page.items.len());
        for object in page.items {
            self.take_object(object, changes);
        }
        if !page.metadata.cursor.is_empty() {
            return;
        }
        let vanished = self.known.extract_if(|_, known| known.list != self.lists_begun);
        changes.extend(vanished.map(|(key, _)| Change::Gone(key)));
        changes.push(Change::Listed);
        METRICS.lists.with_label_values(&[&self.resource]).inc();
        self.position = page.metadata.resource_version;
        self.stage = Stage::Resuming;
    }

    fn take_bytes<T: Decodable>(
        &mut self,
        bytes: &[u8],
        changes: &mut Vec<Change<T>>,
    ) -> Result<(), Failure> {
        let mut arrived = std::mem::take(&mut self.partial_event);
        arrived.extend_from_slice(bytes);
        let mut rest = arrived.as_slice();
        while let Some(event) = self.encoding.next_event(&mut rest) {
            self.take_line(Line::decode(&event?)?, changes);
        }
        if !rest.is_empty() {
            arrived.drain(..arrived.len() - rest.len());
            self.partial_event = arrived;
        }
        Ok(())
    }

    fn take_line<T: Decodable>(&mut self, line: Line<T>, changes: &mut Vec<Change<T>>) {
        self.backoff = Backoff::default();
        match line {
            Line::Bookmark(version) => self.position = version,
            Line::Object { object, deleted } => {
                self.position = object.metadata().resource_version.clone();
                if deleted && !self.remembers {
                    return;
                }
                let key = self.take_object(object, changes);
                if deleted {
                    self.known.remove(&key);
                    changes.push(Change::Gone(key));
                }
            }
        }
    }

    fn take_object<T: Decodable>(
        &mut self,
        object: Decoded<T>,
        changes: &mut Vec<Change<T>>,
    ) -> Text {
        let metadata = object.metadata();
        let key = if self.resource == "pods" { metadata.uid.clone() } else { full_name(metadata) };
        let version = metadata.resource_version.parse().unwrap_or_default();
        let known = Known { version, list: self.lists_begun };
        let before = if self.remembers { self.known.insert(key.clone(), known) } else { None };
        if before.is_some_and(|before| before.version == version && version != 0) {
            return key;
        }
        if let Some(problem) = object.problem() {
            METRICS.undecodable.with_label_values(&[&self.resource]).inc();
            warn!("cannot read all of {} {}: {problem:?}", self.resource, full_name(metadata));
        }
        changes.extend(match object {
            Decoded::Whole(object) | Decoded::Part { object, only_status: true, .. } => {
                Some(Change::Set(object))
            }
            Decoded::Part { object, .. } => Some(Change::Damaged(object)),
            Decoded::Unreadable { .. } => None,
        });
        key
    }
}

pub(super) fn full_name(metadata: &Metadata) -> Text {
    if metadata.namespace.is_empty() {
        return metadata.name.clone();
    }
    smol_str::format_smolstr!("{}/{}", metadata.namespace, metadata.name)
}
