//! Finds and decodes the protobuf sections of a manifest file, in bounded memory.
//!
//! The file is a run of sections, each a little-endian `u32` length and a message. The last is the
//! manifest proper. A footer follows: that section's offset (8 bytes), a version (4) and `LANC`.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::error::Limit;
use super::features::BASE_PATHS;
use super::files::read_exact;
use super::proto::{BasePath, Bases, Manifest, Origin, Timestamp, tag};
use super::{Cause, TableFiles, VersionFile};

/// A fragment takes about 100 bytes, so this is room for hundreds of thousands.
pub(super) const SECTION_BYTES: Limit = Limit(64 << 20, "bytes of metadata");
/// An entry can be two bytes on the wire and a hundred in memory, so bytes alone bound too little.
const SECTION_ENTRIES: Limit = Limit(1_000_000, "fragments, files and other entries");

const LENGTH_BYTES: u64 = 4;
const FOOTER_BYTES: u64 = 16;
const MAGIC: &[u8] = b"LANC";
const READER_FLAGS_TAG: u32 = 9;

/// The tags at which decoding a message allocates per occurrence, each with those nested in it.
pub(super) struct Entries(pub(super) &'static [(u32, Entries)]);

/// A message that is decoded from a file on its own.
pub(super) trait Section: Message + Default {
    const ENTRIES: Entries;
}

pub(super) fn decode<M: Section>(bytes: Bytes) -> Result<M, Cause> {
    SECTION_ENTRIES.check(count_entries(&bytes, &M::ENTRIES)?)?;
    Ok(M::decode(bytes)?)
}

fn count_entries(mut message: &[u8], entries: &Entries) -> Result<u64, Cause> {
    let mut count = 0;
    while !message.is_empty() && !entries.0.is_empty() {
        let (tag, wire_type) = decode_key(&mut message)?;
        match entries.0.iter().find(|(counted, _)| *counted == tag) {
            Some((_, nested)) if wire_type == WireType::LengthDelimited => {
                let len = usize::try_from(decode_varint(&mut message)?).unwrap_or(usize::MAX);
                let entry = message.split_off(..len);
                let entry = entry.ok_or_else(|| Cause::damaged("an entry is cut short"))?;
                count += 1 + count_entries(entry, nested)?;
            }
            _ => skip_field(wire_type, tag, &mut message, DecodeContext::default())?,
        }
    }
    Ok(count)
}

/// Reads the section that the footer points to.
pub(super) fn read_last_section<M: Section>(
    files: &dyn TableFiles,
    file: &VersionFile,
) -> Result<M, Cause> {
    let footer_start = file.size.checked_sub(FOOTER_BYTES);
    let footer_start = footer_start.ok_or_else(|| Cause::damaged("too short for a manifest"))?;
    let mut footer = read_exact(files, &file.path, file.size, footer_start, FOOTER_BYTES)?;
    if !footer.ends_with(MAGIC) {
        return Err(Cause::damaged("it doesn't end with Lance's signature"));
    }
    let offset = footer.get_u64_le();
    let (start, len) = locate(files, file, offset)?;
    if start + len != footer_start {
        return Err(Cause::damaged("its recorded length doesn't match its size"));
    }
    read_message(files, &file.path, file.size, start, len)
}

pub(super) fn read_section<M: Section>(
    files: &dyn TableFiles,
    file: &VersionFile,
    offset: u64,
) -> Result<M, Cause> {
    let (start, len) = locate(files, file, offset)?;
    read_message(files, &file.path, file.size, start, len)
}

pub(super) fn read_message<M: Section>(
    files: &dyn TableFiles,
    path: &str,
    size: u64,
    start: u64,
    len: u64,
) -> Result<M, Cause> {
    SECTION_BYTES.check(len)?;
    decode(read_exact(files, path, size, start, len)?)
}

/// A manifest file with each base path replaced by what `moved` gives for it, if anything. All
/// other bytes stay, fields that we don't know among them, and so do the offsets of the other
/// sections.
pub(super) fn with_bases(
    file: &[u8],
    moved: impl Fn(&str) -> Option<String>,
) -> Result<Vec<u8>, Cause> {
    let [before, message, footer] = split(file)?;
    let message = with_field(message, Bases::TAG, |base| {
        with_field(base, BasePath::PATH_TAG, |path| {
            let moved = str::from_utf8(path).ok().and_then(&moved);
            Ok(moved.map_or_else(|| path.to_vec(), String::into_bytes))
        })
    })?;
    Ok([before, &section(&message)?, footer].concat())
}

/// The files that a clone goes on reading where they are.
#[derive(Default)]
pub(super) struct Lent {
    /// Their bases in the clone, by those in the original. `None` is the original's own directory.
    pub(super) ids: BTreeMap<Option<u32>, u32>,
    /// The base that that directory becomes.
    pub(super) added: Option<BasePath>,
}

/// A manifest file of the main branch, made at `nanos`, that finds every file in its own table but
/// those that are `lent`. Fields that we don't know stay.
pub(super) fn cloned(
    file: &[u8],
    keeps_bases: bool,
    lent: &Lent,
    nanos: i64,
) -> Result<Vec<u8>, Cause> {
    let rebased = |message: &[u8], tag| {
        with_number(message, tag, |id| lent.ids.get(&id.map(|it| it as u32)).map(|it| (*it).into()))
    };
    let [before, message, footer] = split(file)?;
    let (mut before, mut index_section) = (before.to_vec(), None);
    // The old section stays where it is, unread, so that the offsets of the others hold.
    if let Some(offset) = Origin::decode(message)?.index_section {
        let indices = usize::try_from(offset).ok().and_then(|at| {
            let (length, rest) = before.get(at..)?.split_first_chunk()?;
            rest.get(..u32::from_le_bytes(*length) as usize)
        });
        let indices = indices.ok_or_else(|| Cause::damaged("its indices are cut short"))?;
        let own = with_field(indices, tag::SEGMENTS, |it| rebased(it, tag::BASE_OF_SEGMENT))?;
        index_section = Some(before.len() as u64);
        before.extend(section(&own)?);
    }
    let own_file = |file: &[u8]| rebased(file, tag::BASE_OF_FILE);
    let message = with_field(message, tag::FRAGMENTS, |fragment| {
        with_field(&with_field(fragment, tag::DATA_FILES, own_file)?, tag::DELETION_FILE, own_file)
    })?;
    let mut message = without(&message, &tag::OF_THE_ORIGINAL)?;
    if !lent.ids.is_empty() {
        let added = lent.added.as_ref().map(|it| BasePath { path: it.path.clone(), ..*it });
        message.extend(Bases { bases: Vec::from_iter(added) }.encode_to_vec());
        for tag in [READER_FLAGS_TAG, Manifest::WRITER_FLAGS_TAG] {
            message = with_number(&message, tag, |flags| Some(flags.unwrap_or(0) | BASE_PATHS))?;
        }
    } else if !keeps_bases {
        message = without(&message, &[Bases::TAG])?;
    }
    let (seconds, nanos) = (nanos / 1_000_000_000, (nanos % 1_000_000_000) as i32);
    let timestamp = Some(Timestamp { seconds, nanos });
    message.extend(Origin { index_section, timestamp, ..Origin::default() }.encode_to_vec());
    let offset = (before.len() as u64).to_le_bytes();
    Ok([&before[..], &section(&message)?, &offset, &footer[offset.len()..]].concat())
}

/// All that precedes the last section, that section's message, and the footer.
pub(super) fn split(file: &[u8]) -> Result<[&[u8]; 3], Cause> {
    let split = || {
        let (body, footer) = file.split_at(file.len().checked_sub(FOOTER_BYTES as usize)?);
        let (before, last) = body.split_at_checked((&footer[..]).get_u64_le().try_into().ok()?)?;
        Some([before, last.get(LENGTH_BYTES as usize..)?, footer])
    };
    split().ok_or_else(|| Cause::damaged("its footer is wrong"))
}

pub(super) fn section(message: &[u8]) -> Result<Vec<u8>, Cause> {
    let length = u32::try_from(message.len()).map_err(Cause::damaged)?;
    Ok([&length.to_le_bytes(), message].concat())
}

pub(super) fn without(mut message: &[u8], unwanted: &[u32]) -> Result<Vec<u8>, Cause> {
    let mut out = Vec::with_capacity(message.len());
    while !message.is_empty() {
        let start = message;
        let (tag, wire_type) = decode_key(&mut message)?;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        if !unwanted.contains(&tag) {
            out.extend(&start[..start.len() - message.len()]);
        }
    }
    Ok(out)
}

/// `message` with what `edit` makes of the number in the field `wanted`.
fn with_number(
    message: &[u8],
    wanted: u32,
    edit: impl Fn(Option<u64>) -> Option<u64>,
) -> Result<Vec<u8>, Cause> {
    let (mut rest, mut found) = (message, None);
    while !rest.is_empty() {
        match decode_key(&mut rest)? {
            (tag, WireType::Varint) if tag == wanted => found = Some(decode_varint(&mut rest)?),
            (tag, wire_type) => skip_field(wire_type, tag, &mut rest, DecodeContext::default())?,
        }
    }
    let mut out = without(message, &[wanted])?;
    if let Some(number) = edit(found) {
        prost::encoding::uint64::encode(wanted, &number, &mut out);
    }
    Ok(out)
}

/// Takes `flags` out of a manifest file's writer flags, and moves no byte. A file that does not
/// parse stays as it is.
pub fn clear_writer_flags(file: &mut [u8], flags: u64) {
    let locate = || {
        let [_, mut message, footer] = split(file).ok()?;
        loop {
            let (tag, wire_type) = decode_key(&mut message).ok()?;
            let start = file.len() - footer.len() - message.len();
            skip_field(wire_type, tag, &mut message, DecodeContext::default()).ok()?;
            if (tag, wire_type) == (Manifest::WRITER_FLAGS_TAG, WireType::Varint) {
                return Some(start..file.len() - footer.len() - message.len());
            }
        }
    };
    // Each byte of a varint holds seven bits, the lowest first. It may end in zeros.
    let varint = locate().unwrap_or_default();
    for (byte, shift) in file[varint].iter_mut().zip((0..u64::BITS).step_by(7)) {
        *byte &= !((flags >> shift) as u8 & 0x7f);
    }
}

/// `message` with each value of the length-delimited field `wanted` passed through `edit`.
fn with_field(
    mut message: &[u8],
    wanted: u32,
    edit: impl Fn(&[u8]) -> Result<Vec<u8>, Cause>,
) -> Result<Vec<u8>, Cause> {
    let mut out = Vec::with_capacity(message.len());
    while !message.is_empty() {
        let start = message;
        let (tag, wire_type) = decode_key(&mut message)?;
        if tag == wanted {
            let mut value = Vec::new();
            prost::encoding::bytes::merge(wire_type, &mut value, &mut message, Default::default())?;
            prost::encoding::bytes::encode(tag, &edit(&value)?, &mut out);
        } else {
            skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
            out.extend(&start[..start.len() - message.len()]);
        }
    }
    Ok(out)
}

/// The start and length of the message in the section at `offset`.
fn locate(files: &dyn TableFiles, file: &VersionFile, offset: u64) -> Result<(u64, u64), Cause> {
    let len = read_exact(files, &file.path, file.size, offset, LENGTH_BYTES)?.get_u32_le();
    Ok((offset + LENGTH_BYTES, len.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// With another section before it, and a field that we don't know on each side of the bases.
    fn manifest(paths: &[String], unknown: &Vec<u8>) -> Vec<u8> {
        let base =
            |(id, path): (u32, &String)| BasePath { id, is_dataset_root: true, path: path.clone() };
        let mut message = Vec::new();
        prost::encoding::bytes::encode(99, unknown, &mut message);
        Bases { bases: (0..).zip(paths).map(base).collect() }.encode(&mut message).unwrap();
        prost::encoding::bytes::encode(98, unknown, &mut message);
        let (length, offset) = (message.len() as u32, unknown.len() as u64);
        [&unknown[..], &length.to_le_bytes(), &message, &offset.to_le_bytes(), &[0; 4], MAGIC]
            .concat()
    }

    proptest! {
        #![proptest_config(mini_util::testing::seeded(256))]

        #[test]
        fn clearing_flags_changes_nothing_else(flags: u64, cleared: u64, mut junk: Vec<u8>) {
            let message = Manifest { writer_flags: flags, reader_flags: flags, ..Default::default() };
            let mut file = [&[0; 4][..], &message.encode_to_vec(), &[0; 12], MAGIC].concat();
            clear_writer_flags(&mut file, cleared);
            let read = Manifest::decode(split(&file).unwrap()[1]).unwrap();
            prop_assert_eq!((read.reader_flags, read.writer_flags), (flags, flags & !cleared));
            clear_writer_flags(&mut junk, cleared);
        }

        #[test]
        fn moving_bases_changes_nothing_else(
            paths in prop::collection::vec("[ab]/.{0,150}", 0..4),
            unknown: Vec<u8>,
            to in ".{1,150}",
        ) {
            let moved = |path: &str| Some(format!("{to}{}", path.strip_prefix('a')?));
            let expected: Vec<_> = paths.iter().map(|it| moved(it).unwrap_or(it.clone())).collect();
            let rewritten = with_bases(&manifest(&paths, &unknown), moved).unwrap();
            prop_assert_eq!(rewritten, manifest(&expected, &unknown));
            prop_assert!(with_bases(&unknown[..unknown.len().min(19)], moved).is_err());
        }

        #[test]
        fn a_clone_s_manifest_keeps_what_we_do_not_know(
            paths in prop::collection::vec(".{0,150}", 0..4),
            unknown: Vec<u8>,
            keeps_bases: bool,
            nanos in 0..i64::MAX,
        ) {
            let original = manifest(&paths, &unknown);
            let alone = cloned(&original, keeps_bases, &Lent::default(), nanos).unwrap();
            let [before, message, _] = split(&alone).unwrap();
            let time = Origin::decode(message).unwrap().timestamp.unwrap();
            prop_assert_eq!(time.seconds * 1_000_000_000 + i64::from(time.nanos), nanos);
            let expected = manifest(if keeps_bases { &paths } else { &[] }, &unknown);
            let [unmoved, rest, _] = split(&expected).unwrap();
            prop_assert_eq!((before, &without(message, &[7]).unwrap()[..]), (unmoved, rest));
            // Damage is an error at worst.
            let _ = cloned(&unknown, keeps_bases, &Lent::default(), nanos);
        }
    }
}
