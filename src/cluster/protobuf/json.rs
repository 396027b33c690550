//! From protobuf to the JSON that the API server would have sent, less the fields that nobody
//! reads. So one decoder serves both encodings.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::MAGIC;
use super::fields::{Field, Fields, Form, LIST_METADATA, STATUS};
use crate::model::Time;

#[derive(Debug, thiserror::Error)]
#[error("malformed protobuf")]
pub struct Malformed;

type Result<T> = std::result::Result<T, Malformed>;

/// A page of a list whose items have these fields.
pub fn list(body: &[u8], item: Fields) -> Result<Vec<u8>> {
    let fields = [
        Field(1, "metadata", Form::Message(LIST_METADATA)),
        Field(2, "items", Form::Messages(item)),
    ];
    let mut json = Json(Vec::new());
    json.object(unwrapped(body)?, &fields)?;
    Ok(json.0)
}

/// One event of a watch of objects that have these fields.
pub fn watch_event(frame: &[u8], fields: Fields) -> Result<Vec<u8>> {
    let verb = entry(frame, 1)?.bytes;
    let object = unwrapped(entry(entry(frame, 2)?.bytes, 1)?.bytes)?;
    let mut json = Json(Vec::with_capacity(frame.len()));
    json.0.extend(br#"{"type":"#);
    json.text(verb);
    json.0.extend(br#","object":"#);
    json.object(object, if verb == b"ERROR" { STATUS } else { fields })?;
    json.0.push(b'}');
    Ok(json.0)
}

/// The object in Kubernetes' envelope.
fn unwrapped(body: &[u8]) -> Result<&[u8]> {
    Ok(entry(body.strip_prefix(MAGIC).ok_or(Malformed)?, 2)?.bytes)
}

/// One value of a message, which is either a number or bytes.
#[derive(Default)]
struct Entry<'a> {
    tag: u32,
    number: u64,
    bytes: &'a [u8],
}

fn next_entry<'a>(rest: &mut &'a [u8]) -> Result<Entry<'a>> {
    let (tag, wire_type) = decode_key(rest).or(Err(Malformed))?;
    let mut varint = || decode_varint(rest).or(Err(Malformed));
    let (number, length) = match wire_type {
        WireType::Varint => (varint()?, 0),
        WireType::LengthDelimited => (0, varint()? as usize),
        WireType::SixtyFourBit => (0, 8),
        WireType::ThirtyTwoBit => (0, 4),
        WireType::StartGroup | WireType::EndGroup => return Err(Malformed),
    };
    Ok(Entry { tag, number, bytes: rest.split_off(..length).ok_or(Malformed)? })
}

/// An absent one is empty.
fn entry(mut message: &[u8], tag: u32) -> Result<Entry<'_>> {
    while !message.is_empty() {
        let entry = next_entry(&mut message)?;
        if entry.tag == tag {
            return Ok(entry);
        }
    }
    Ok(Entry::default())
}

struct Json(Vec<u8>);

impl Json {
    fn object(&mut self, message: &[u8], fields: &[Field]) -> Result<()> {
        self.0.push(b'{');
        self.members(message, fields)?;
        self.close(b'}');
        Ok(())
    }

    /// The API server writes the values of a list or a map next to each other.
    fn members(&mut self, mut message: &[u8], fields: &[Field]) -> Result<()> {
        while !message.is_empty() {
            let first = next_entry(&mut message)?;
            let Some(Field(tag, name, form)) = fields.iter().find(|it| it.0 == first.tag) else {
                continue;
            };
            match form {
                Form::Text | Form::Time if first.bytes.is_empty() => continue,
                Form::Inline(fields) => {
                    self.members(first.bytes, fields)?;
                    continue;
                }
                _ => self.key(name.as_bytes()),
            }
            let brackets = match form {
                Form::Texts | Form::Messages(_) => Some(b"[]"),
                Form::TextMap | Form::Quantities => Some(b"{}"),
                _ => None,
            };
            self.0.extend(brackets.map(|it| it[0]));
            self.value(&first, form)?;
            if let Some(brackets) = brackets {
                while decode_key(&mut { message }).is_ok_and(|(next, _)| next == *tag) {
                    self.0.push(b',');
                    self.value(&next_entry(&mut message)?, form)?;
                }
                self.0.push(brackets[1]);
            }
            self.0.push(b',');
        }
        Ok(())
    }

    fn value(&mut self, Entry { number, bytes, .. }: &Entry, form: &Form) -> Result<()> {
        match form {
            Form::Text | Form::Texts => self.text(bytes),
            Form::Number => self.write(&number.cast_signed()),
            Form::Flag => self.write(&(*number != 0)),
            Form::Time => {
                self.write(&Time(entry(bytes, 1)?.number.cast_signed().saturating_mul(1000)));
            }
            Form::Message(fields) | Form::Messages(fields) | Form::Inline(fields) => {
                self.object(bytes, fields)?;
            }
            Form::TextMap => {
                self.key(entry(bytes, 1)?.bytes);
                self.text(entry(bytes, 2)?.bytes);
            }
            Form::Quantities => {
                self.key(entry(bytes, 1)?.bytes);
                self.text(entry(entry(bytes, 2)?.bytes, 1)?.bytes);
            }
        }
        Ok(())
    }

    fn key(&mut self, name: &[u8]) {
        self.text(name);
        self.0.push(b':');
    }

    /// A container's last words may be any bytes.
    fn text(&mut self, bytes: &[u8]) {
        self.write(&String::from_utf8_lossy(bytes));
    }

    fn write(&mut self, value: &impl serde::Serialize) {
        serde_json::to_writer(&mut self.0, value).expect("plain data goes into memory");
    }

    fn close(&mut self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}
