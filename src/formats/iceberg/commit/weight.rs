//! The memory that a JSON text takes on its way through a commit, found without taking it.
//!
//! An object is taken apart once for each object around it, and a schema indexes each field under
//! its full name. The factors are upper bounds, which `limits_bodies.py` holds against the server's
//! real peak.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// A member of an object or a list, whose lists have room for at least four.
const SLOT_BYTES: usize = 32;
/// A field with its entries in a schema's indexes, and their copies.
const OBJECT_BYTES: usize = 1200;
/// An entry of a typed list or map.
const ITEM_BYTES: usize = 64;
const TEXT_COPIES: usize = 6;
/// Properties go straight to the new file.
const PROPERTY_COPIES: usize = 2;
const NAME_COPIES: usize = 24;

pub(super) fn of(text: &[u8]) -> serde_json::Result<usize> {
    let mut json = serde_json::Deserializer::from_slice(text);
    let weight =
        Scale { depth: 0, copies: TEXT_COPIES, are_properties: false }.deserialize(&mut json)?;
    json.end().map(|()| weight.bytes)
}

#[derive(Clone, Copy)]
struct Scale {
    /// How many objects are around the value.
    depth: usize,
    /// Of a string here.
    copies: usize,
    /// Whether an object here maps the names of properties to their values.
    are_properties: bool,
}

#[derive(Default)]
struct Weight {
    bytes: usize,
    /// Objects and lists, any of which may be a field: serde also reads a struct from a list.
    containers: usize,
    /// Of a string.
    length: usize,
    role: Role,
}

/// What a string means as a key.
#[derive(Default, PartialEq)]
enum Role {
    Name,
    Properties,
    #[default]
    Other,
}

impl Scale {
    fn text(text: &str, copies: usize) -> Weight {
        // An error may quote the text, with an escape for each of these.
        let escaped = text.bytes().filter(|byte| *byte >= 0x7f).count();
        let role = match text {
            "name" => Role::Name,
            "properties" | "updates" => Role::Properties,
            _ => Role::Other,
        };
        Weight {
            bytes: text.len() * copies + escaped * 16,
            containers: 0,
            length: text.len(),
            role,
        }
    }

    fn container(self, inside: Weight, slots: usize, name_length: usize) -> Weight {
        let containers = inside.containers + 1;
        let trees = slots.next_power_of_two() * SLOT_BYTES * (self.depth + 1);
        let names = name_length.saturating_mul(containers * NAME_COPIES);
        Weight {
            bytes: names.saturating_add(inside.bytes + trees),
            containers,
            ..Weight::default()
        }
    }
}

impl Weight {
    fn add(&mut self, item: &Self) {
        self.bytes = self.bytes.saturating_add(item.bytes + ITEM_BYTES);
        self.containers += item.containers;
    }
}

impl<'de> DeserializeSeed<'de> for Scale {
    type Value = Weight;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Weight, D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scale {
    type Value = Weight;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Weight, E> {
        Ok(Weight::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Weight, E> {
        Ok(Weight::default())
    }

    fn visit_i64<E>(self, _: i64) -> Result<Weight, E> {
        Ok(Weight::default())
    }

    fn visit_u64<E>(self, _: u64) -> Result<Weight, E> {
        Ok(Weight::default())
    }

    fn visit_f64<E>(self, _: f64) -> Result<Weight, E> {
        Ok(Weight::default())
    }

    fn visit_borrowed_str<E>(self, text: &str) -> Result<Weight, E> {
        Ok(Self::text(text, self.copies))
    }

    /// A string with escapes cannot be borrowed, so each tree has a copy.
    fn visit_str<E>(self, text: &str) -> Result<Weight, E> {
        Ok(Self::text(text, self.copies + self.depth))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Weight, A::Error> {
        let (mut inside, mut items, mut longest) = (Weight::default(), 0, 0);
        let within = Self { copies: TEXT_COPIES, are_properties: false, ..self };
        while let Some(item) = list.next_element_seed(within)? {
            inside.add(&item);
            (items, longest) = (items + 1, longest.max(item.length));
        }
        Ok(self.container(inside, items.max(4), longest))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Weight, A::Error> {
        let copies = if self.are_properties { PROPERTY_COPIES } else { TEXT_COPIES };
        let within = Self { depth: self.depth + 1, copies, are_properties: false };
        let mut inside = Weight { bytes: OBJECT_BYTES, ..Weight::default() };
        let (mut members, mut name_length) = (0, 0);
        while let Some(key) = object.next_key_seed(within)? {
            let are_properties = key.role == Role::Properties;
            let mut value = object.next_value_seed(Self { are_properties, ..within })?;
            // At the top it is the table's name.
            if key.role == Role::Name && self.depth > 0 {
                name_length = name_length.max(value.length);
            }
            value.bytes += key.bytes;
            inside.add(&value);
            members += 1;
        }
        Ok(within.container(inside, 2 * members.max(4), name_length))
    }
}
