//! How a collection is sent.

use std::borrow::Cow;

use bytes::Bytes;

use crate::cluster::protobuf::{self, Fields, json};
use crate::cluster::transport::{Failure, JSON};

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Json,
    /// For large collections. The API server encodes each change once for each encoding, and
    /// Kubernetes' own watchers have asked for this one already.
    Protobuf(Fields),
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => JSON,
            Self::Protobuf(_) => protobuf::MEDIA_TYPE,
        }
    }

    /// A page of a list, as JSON.
    pub fn page(self, body: Bytes) -> Result<Bytes, Failure> {
        match self {
            Self::Json => Ok(body),
            Self::Protobuf(fields) => {
                json::list(&body, fields).map(Bytes::from).map_err(Failure::no_reply)
            }
        }
    }

    /// Takes the first event off a watch's stream, as JSON, if all of it has arrived.
    pub fn next_event<'a>(self, stream: &mut &'a [u8]) -> Option<Result<Cow<'a, [u8]>, Failure>> {
        match self {
            Self::Json => Some(Ok(stream.split_off(..=memchr::memchr(b'\n', stream)?)?.into())),
            Self::Protobuf(fields) => {
                let (length, rest) = stream.split_first_chunk()?;
                let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
                *stream = rest;
                Some(json::watch_event(frame, fields).map(Cow::from).map_err(Failure::no_reply))
            }
        }
    }
}
