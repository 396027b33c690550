//! One consistent list, a page at a time. The API server makes each while the last is decoded.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use tokio_util::task::AbortOnDropHandle;

use super::decode::ListMetadata;
use super::encoding::Encoding;
use crate::cluster::transport::{Call, Failure, Transport};
use crate::model::Text;

/// Each page costs the API server a count of all that is left, and this process its size in memory.
/// So pages are a share of what is known, within bounds.
const PAGES_PER_COLLECTION: usize = 8;
const SMALLEST_PAGE: usize = 250;
const LARGEST_PAGE: usize = 4000;
const LARGEST_PAGE_BYTES: usize = 12 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// Decoding takes the only thread, so the next request is given this long to leave first.
const HEAD_START: Duration = Duration::from_millis(1);

pub(super) struct Pages {
    /// Names the page after `arrived`. It is empty for the first.
    cursor: Text,
    /// How many objects that page is to hold.
    size: usize,
    request: Option<AbortOnDropHandle<Result<Bytes, Failure>>>,
    arrived: Option<Bytes>,
}

impl Default for Pages {
    fn default() -> Self {
        Self { cursor: Text::default(), size: SMALLEST_PAGE, request: None, arrived: None }
    }
}

impl Pages {
    /// `query` ends in `?` or `&`, and `known` is how many objects there are thought to be.
    /// Cancelling loses nothing, and after a failure the same page is asked for again.
    pub async fn next(
        &mut self,
        transport: &Transport,
        query: &str,
        encoding: Encoding,
        known: usize,
    ) -> Result<Bytes, Failure> {
        let ask = |cursor: &str, size: usize| {
            let call = Call::get(format!("{query}limit={size}&continue={cursor}"));
            let transport = transport.clone();
            let page =
                async move { transport.exchange(&call, encoding.media_type(), PAGE_TIMEOUT).await };
            AbortOnDropHandle::new(tokio::spawn(page))
        };
        if self.arrived.is_none() {
            let page = self.request.get_or_insert_with(|| ask(&self.cursor, self.size)).await;
            self.request = None;
            let page = page.map_err(Failure::no_reply)??;
            let bytes_each = page.len().div_ceil(self.size);
            let page = encoding.page(page)?;
            self.cursor = cursor_of(&page)?;
            self.size = page_size(known, bytes_each);
            self.arrived = Some(page);
            if !self.cursor.is_empty() {
                self.request = Some(ask(&self.cursor, self.size));
                tokio::time::sleep(HEAD_START).await;
            }
        }
        Ok(self.arrived.take().unwrap_or_default())
    }
}

fn page_size(known: usize, bytes_each: usize) -> usize {
    let share = (known / PAGES_PER_COLLECTION).min(LARGEST_PAGE_BYTES / bytes_each);
    share.clamp(SMALLEST_PAGE, LARGEST_PAGE)
}

/// Reads no further than the list's metadata, which comes before its items.
fn cursor_of(page: &[u8]) -> Result<Text, Failure> {
    struct Head<'a>(&'a mut Option<ListMetadata>);
    impl<'de> Visitor<'de> for Head<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list")
        }
        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
            while fields.next_key::<&str>()?.is_some_and(|key| key != "metadata") {
                fields.next_value::<IgnoredAny>()?;
            }
            fields.next_value().map(|metadata| *self.0 = metadata)
        }
    }
    let mut metadata = None;
    // Stopping early is an error to the parser.
    let _ = serde_json::Deserializer::from_slice(page).deserialize_map(Head(&mut metadata));
    metadata.map(|it| it.cursor).ok_or_else(|| Failure::no_reply("a list has no metadata"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_grow_with_the_collection_and_shrink_for_large_objects() {
        assert_eq!(page_size(0, 2000), SMALLEST_PAGE);
        assert_eq!(page_size(16_000, 2000), 2000);
        assert_eq!(page_size(1_000_000, 2000), LARGEST_PAGE);
        assert_eq!(page_size(1_000_000, 16 << 10), 768);
    }

    #[test]
    fn the_cursor_is_found_before_or_after_the_items_and_nowhere_else() {
        let metadata = r#""metadata":{"resourceVersion":"5","continue":"next"}"#;
        let items = r#""items":[{"metadata":{"resourceVersion":"4","continue":"wrong"}}]"#;
        for page in [format!("{{{metadata},{items}}}"), format!("{{{items},{metadata}}}")] {
            assert_eq!(cursor_of(page.as_bytes()).unwrap(), "next");
        }
        assert!(cursor_of(format!("{{{items}}}").as_bytes()).is_err());
        assert!(cursor_of(b"<html>").is_err());
    }
}
