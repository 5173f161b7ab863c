//! A value as text for people to read.

use std::fmt::{self, Write};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use uuid::Uuid;

use mini_formats::image;

/// A vector's plot has at most so many bars.
const MAX_BARS: usize = 64;
/// Pictures are looked for among so many of a value's pieces.
const MAX_PIECES: usize = 1000;

/// Which columns of 16 bytes hold UUIDs. Each format says so in its own way.
pub(super) type IsUuid<'a> = &'a dyn Fn(&Field) -> bool;

#[derive(Clone, Copy)]
struct Limits {
    /// Of each text, and of the whole.
    characters: (usize, usize),
    items: usize,
    bytes: usize,
    images: usize,
}

const BRIEF: Limits = Limits { characters: (80, 400), items: 4, bytes: 8, images: 4 };
const FULL: Limits =
    Limits { characters: (1 << 20, 1 << 20), items: usize::MAX, bytes: 4096, images: 100 };

#[derive(Default)]
pub struct Cell {
    pub text: String,
    /// Something of the value is left out.
    pub is_cut: bool,
    /// It is a number or a time, and reads badly across two lines.
    pub is_one_word: bool,
    /// Which of its pieces are pictures. Those are the values of bytes in it, at any depth.
    pub images: Vec<usize>,
    /// A vector's values. Of neighbours that share a bar, the one furthest from zero.
    pub bars: Vec<f32>,
}

impl Cell {
    /// `None` for a null.
    pub(super) fn of(
        is_uuid: IsUuid,
        field: &Field,
        array: &dyn Array,
        row: usize,
    ) -> Option<Self> {
        Self::within((BRIEF, is_uuid), field, array, row)
    }

    fn within(
        (limits, is_uuid): (Limits, IsUuid),
        field: &Field,
        array: &dyn Array,
        row: usize,
    ) -> Option<Self> {
        if is_null(array, row) {
            return None;
        }
        let mut page =
            Page { text: String::new(), room: limits.characters.1, is_cut: false, limits, is_uuid };
        if page.value(field, array, row, false).is_err() {
            page.text.push('…');
            page.is_cut = true;
        }
        let (kind, mut images, mut at) = (array.data_type(), Vec::new(), 0);
        each_piece(array, row, &mut |piece| {
            images.extend(image::media_type(piece).map(|_| at));
            at += 1;
            at < MAX_PIECES && images.len() < limits.images
        });
        Some(Self {
            text: page.text,
            is_cut: page.is_cut,
            is_one_word: kind.is_numeric()
                || kind.is_temporal()
                || *kind == DataType::Boolean
                || is_uuid(field),
            images,
            bars: items(array, row)
                .and_then(|(item, values)| bars(&item, &values))
                .unwrap_or_default(),
        })
    }
}

/// One value in full.
pub struct Value {
    /// `None` for a null.
    pub cell: Option<Cell>,
    /// The piece that was asked for, if it has that.
    pub bytes: Option<Bytes>,
    pub pieces: usize,
}

impl Value {
    pub(super) fn of(
        is_uuid: IsUuid,
        (field, array, row): (&Field, &dyn Array, usize),
        wanted: usize,
    ) -> Self {
        let (mut bytes, mut pieces) = (None, 0);
        each_piece(array, row, &mut |piece| {
            if pieces == wanted {
                bytes = Some(Bytes::copy_from_slice(piece));
            }
            pieces += 1;
            pieces < MAX_PIECES
        });
        Self { cell: Cell::within((FULL, is_uuid), field, array, row), bytes, pieces }
    }
}

/// Goes on while `take` returns true, and returns whether it always did.
fn each_piece(array: &dyn Array, row: usize, take: &mut dyn FnMut(&[u8]) -> bool) -> bool {
    if is_null(array, row) {
        true
    } else if let Some(record) = array.as_struct_opt() {
        record.columns().iter().all(|it| each_piece(it, row, take))
    } else if let Some((_, values)) = items(array, row) {
        values.data_type().is_numeric() || (0..values.len()).all(|at| each_piece(&values, at, take))
    } else {
        bytes_in(array, row).is_none_or(take)
    }
}

fn bytes_in(array: &dyn Array, row: usize) -> Option<&[u8]> {
    match array.data_type() {
        _ if is_null(array, row) => None,
        DataType::Binary => Some(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Some(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Some(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Some(array.as_fixed_size_binary().value(row)),
        _ => None,
    }
}

fn is_null(array: &dyn Array, row: usize) -> bool {
    *array.data_type() == DataType::Null || array.is_null(row)
}

pub(super) fn items(array: &dyn Array, row: usize) -> Option<(FieldRef, ArrayRef)> {
    Some(match array.data_type() {
        DataType::FixedSizeList(item, _) => (item.clone(), array.as_fixed_size_list().value(row)),
        DataType::List(item) => (item.clone(), array.as_list::<i32>().value(row)),
        DataType::LargeList(item) => (item.clone(), array.as_list::<i64>().value(row)),
        _ => return None,
    })
}

/// Arrow has no such type, so Lance keeps the upper half of a float as two bytes.
fn bfloat16(field: &Field, array: &dyn Array, row: usize) -> Option<f32> {
    field.extension_type_name().filter(|name| *name == "lance.bfloat16")?;
    let &[low, high] = array.as_fixed_size_binary_opt()?.value(row) else { return None };
    Some(f32::from_le_bytes([0, 0, low, high]))
}

/// `None` unless they are numbers. A null counts as zero.
pub(super) fn floats(item: &Field, values: &dyn Array) -> Option<Vec<f32>> {
    if !values.data_type().is_numeric() {
        return (0..values.len()).map(|at| bfloat16(item, values, at)).collect();
    }
    let values = arrow::compute::cast(values, &DataType::Float32).ok()?;
    Some(values.as_primitive::<Float32Type>().iter().map(Option::unwrap_or_default).collect())
}

fn bars(item: &Field, values: &dyn Array) -> Option<Vec<f32>> {
    let values =
        floats(item, values).filter(|it| it.len() > 1 && !values.data_type().is_integer())?;
    let furthest = |part: &[f32]| {
        let finite = part.iter().copied().filter(|it| it.is_finite());
        finite.max_by(|one, other| one.abs().total_cmp(&other.abs())).unwrap_or(0.0)
    };
    Some(values.chunks(values.len().div_ceil(MAX_BARS)).map(furthest).collect())
}

/// Stops formatting at its limit, however large the value.
struct Page<'a> {
    is_uuid: IsUuid<'a>,
    text: String,
    room: usize,
    is_cut: bool,
    limits: Limits,
}

impl Write for Page<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            self.room = self.room.checked_sub(1).ok_or(fmt::Error)?;
            self.text.push(character);
        }
        Ok(())
    }
}

impl Page<'_> {
    fn value(
        &mut self,
        field: &Field,
        array: &dyn Array,
        row: usize,
        is_nested: bool,
    ) -> fmt::Result {
        if is_null(array, row) {
            self.write_str("null")
        } else if let Some(number) = bfloat16(field, array, row) {
            write!(self, "{number:?}")
        } else if let Some((item, values)) = items(array, row) {
            self.list(&item, &values)
        } else if let Some(record) = array.as_struct_opt() {
            self.write_char('{')?;
            for (at, (field, column)) in record.fields().iter().zip(record.columns()).enumerate() {
                write!(self, "{}{}: ", if at == 0 { "" } else { ", " }, field.name())?;
                self.value(field, column, row, true)?;
            }
            self.write_char('}')
        } else if let Some(bytes) = bytes_in(array, row) {
            if let Some(id) = Uuid::from_slice(bytes).ok().filter(|_| (self.is_uuid)(field)) {
                return write!(self, "{id}");
            }
            if let Some(media_type) = image::media_type(bytes) {
                self.is_cut |= self.limits.bytes < FULL.bytes;
                return write!(self, "{media_type} ({} bytes)", bytes.len());
            }
            let shown = &bytes[..bytes.len().min(self.limits.bytes)];
            write!(self, "0x{}", hex::encode(shown))?;
            self.is_cut |= shown.len() < bytes.len();
            if shown.len() < bytes.len() {
                write!(self, "… ({} bytes)", bytes.len())
            } else {
                Ok(())
            }
        } else {
            self.scalar(array, row, is_nested)
        }
    }

    fn list(&mut self, item: &Field, values: &dyn Array) -> fmt::Result {
        let shown = values.len().min(self.limits.items);
        self.write_char('[')?;
        for at in 0..shown {
            self.write_str(if at == 0 { "" } else { ", " })?;
            self.value(item, values, at, true)?;
        }
        self.is_cut |= shown < values.len();
        match values.len() {
            count if shown < count => write!(self, ", …] ({count} values)"),
            count @ 2.. if is_text(values.data_type()) => write!(self, "] ({count} values)"),
            _ => self.write_char(']'),
        }
    }

    fn scalar(&mut self, array: &dyn Array, row: usize, is_nested: bool) -> fmt::Result {
        let Ok(formatter) = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("null"))
        else {
            return write!(self, "({})", array.data_type());
        };
        let mut own = Self { text: String::new(), room: self.limits.characters.0, ..*self };
        if write!(own, "{}", formatter.value(row)).is_err() {
            own.text.push('…');
            self.is_cut = true;
        }
        match is_nested && is_text(array.data_type()) {
            true => write!(self, "{}", serde_json::Value::from(own.text)),
            false => self.write_str(&own.text),
        }
    }
}

pub(super) fn is_text(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => is_text(values),
        _ => matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View),
    }
}
