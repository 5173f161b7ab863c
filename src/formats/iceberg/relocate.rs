//! Rewrites the absolute paths in a table's files, for a copy at another location. All else stays
//! as it is, fields that we do not know among it.

use std::collections::HashMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::DeflateEncoder;
use serde_json::Value;

use super::avro::{Container, DAMAGED, DELETED, Input, MAX_DEPTH, Type, decompress};

/// The id of the column `file_path` in a file of position deletes.
const DELETED_FILE_COLUMN: i64 = 2_147_483_546;
/// Begins and ends a Puffin file.
const PUFFIN: &[u8] = b"PFA1";
const POSITION_DELETES: i64 = 1;
const MAX_METADATA_BYTES: u64 = 256 << 20;
/// They would have the copy's writers go on writing at the source.
const PATH_PROPERTIES: [&str; 4] = [
    "write.data.path",
    "write.metadata.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// The folder of a copy for the files that lay outside its source's location.
pub const OUTSIDE: &str = "outside/";

/// A table's location and its copy's, without final slashes.
pub struct Move {
    pub from: String,
    pub to: String,
}

/// A file that a manifest or a manifest list needs.
pub struct Named {
    pub url: String,
    /// It holds position deletes or deletion vectors, which name data files.
    pub has_paths: bool,
}

impl Move {
    /// The path of `url` in the table, however its scheme is spelt.
    pub fn inside<'a>(&self, url: &'a str) -> Option<&'a str> {
        let bare = |it: &str| it.find("://").map_or(0, |at| at + 3);
        url[bare(url)..].strip_prefix(&self.from[bare(&self.from)..])?.strip_prefix('/')
    }

    /// Its path in the copy. One from another place in a bucket gets `outside/<bucket>/<key>`.
    pub fn path_of(&self, url: &str) -> Option<String> {
        let outside = || {
            let (scheme, rest) = url.split_once("://")?;
            matches!(scheme, "s3" | "s3a" | "s3n").then(|| format!("{OUTSIDE}{rest}"))
        };
        self.inside(url).map(str::to_owned).or_else(outside)
    }

    /// One that has no path in the copy stays as it is.
    pub fn moved(&self, url: &str) -> String {
        self.path_of(url).map_or_else(|| url.to_owned(), |path| format!("{}/{path}", self.to))
    }

    /// A manifest or a manifest list, and what it needs. `sizes` has, by their paths in the table,
    /// the files whose size is another in the copy.
    pub fn avro(
        &self,
        file: &[u8],
        sizes: &HashMap<String, u64>,
    ) -> Result<(Vec<u8>, Vec<Named>), String> {
        let Container { mut input, schema, codec, sync } = Container::open(file)?;
        let (mut out, mut named) = (file[..file.len() - input.rest.len()].to_vec(), Vec::new());
        while !input.rest.is_empty() {
            let (count, block) = input.number().zip(input.bytes()).ok_or(DAMAGED)?;
            input.take(sync.len()).filter(|it| *it == sync).ok_or(DAMAGED)?;
            let block = decompress(&codec, block)?;
            let (mut records, mut plain) = (Input::of(&block), Vec::new());
            for _ in 0..count {
                let mut record = Record::new(self, sizes, &mut plain);
                record.copy(&mut records, &schema, "", 0).ok_or(DAMAGED)?;
                if record.status != DELETED {
                    let has_paths = record.content == POSITION_DELETES;
                    named.push(Named { url: record.url.ok_or(DAMAGED)?, has_paths });
                }
            }
            records.rest.is_empty().then_some(()).ok_or(DAMAGED)?;
            put_number(&mut out, count);
            put_bytes(&mut out, &compress(&codec, plain)?);
            out.extend(sync);
        }
        Ok((out, named))
    }

    /// A Puffin file of deletion vectors. Only its footer changes, so its blobs keep their offsets.
    pub fn puffin(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        let split = || {
            let (rest, flags) = file.strip_suffix(PUFFIN)?.split_last_chunk::<4>()?;
            let (rest, length) = rest.split_last_chunk::<4>()?;
            let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
            Some((rest.split_at(start), flags))
        };
        let ((blobs, footer), flags) = split().ok_or("it is damaged, or is not a Puffin file")?;
        let footer = serde_json::from_slice(footer);
        let mut footer: Value = footer.map_err(|_| "its footer is compressed or damaged")?;
        for blob in footer.get_mut("blobs").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::String(url)) = blob.pointer_mut("/properties/referenced-data-file") {
                *url = self.moved(url);
            }
        }
        let footer = footer.to_string().into_bytes();
        let length = (footer.len() as u32).to_le_bytes();
        Ok([blobs, &footer[..], &length[..], &flags[..], PUFFIN].concat())
    }

    /// Returns the URLs that it had for its manifest lists, and for its statistics. Of earlier
    /// metadata files it keeps those that the copy `has`.
    pub fn metadata(
        &self,
        json: &mut Value,
        has: impl Fn(&str) -> bool,
    ) -> Result<(Vec<String>, Vec<String>), String> {
        json["location"] = self.to.clone().into();
        if let Some(properties) = json.get_mut("properties").and_then(Value::as_object_mut) {
            properties.retain(|name, _| !PATH_PROPERTIES.contains(&name.as_str()));
        }
        retain(json, "metadata-log", |it| {
            it["metadata-file"].as_str().and_then(|it| self.inside(it)).is_some_and(&has)
        });
        let mut move_all = |list: &str, field: &str| {
            let mut urls = Vec::new();
            for item in json.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                let url =
                    item[field].as_str().ok_or(format!("one of its {list} has no {field}"))?;
                let url = url.to_owned();
                item[field] = self.moved(&url).into();
                urls.push(url);
            }
            Ok::<_, String>(urls)
        };
        move_all("metadata-log", "metadata-file")?;
        let mut statistics = move_all("statistics", "statistics-path")?;
        statistics.extend(move_all("partition-statistics", "statistics-path")?);
        Ok((move_all("snapshots", "manifest-list")?, statistics))
    }
}

/// A table's metadata file, compressed or not, and the location that it states.
pub fn read_metadata(file: &[u8]) -> Result<(Value, String), String> {
    let mut plain = Vec::new();
    if file.starts_with(&[0x1f, 0x8b]) {
        let read = MultiGzDecoder::new(file).take(MAX_METADATA_BYTES).read_to_end(&mut plain);
        read.map_err(|it| it.to_string())?;
    }
    let json = serde_json::from_slice(if plain.is_empty() { file } else { &plain });
    let json: Value = json.map_err(|it| format!("it is not JSON: {it}"))?;
    let location = json["location"].as_str().filter(|_| json.get("last-column-id").is_some());
    let location = location.ok_or("it is not a table's metadata")?.trim_end_matches('/').to_owned();
    Ok((json, location))
}

/// Leaves the current snapshot alone.
pub fn keep_latest(json: &mut Value) {
    let current = json["current-snapshot-id"].clone();
    for list in ["snapshots", "snapshot-log", "statistics", "partition-statistics"] {
        retain(json, list, |it| it["snapshot-id"] == current);
    }
    if let Some(refs) = json.get_mut("refs").and_then(Value::as_object_mut) {
        refs.retain(|name, _| name == "main");
    }
}

fn retain(json: &mut Value, list: &str, is_kept: impl FnMut(&Value) -> bool) {
    if let Some(items) = json.get_mut(list).and_then(Value::as_array_mut) {
        items.retain(is_kept);
    }
}

/// One record on its way. The spec puts a file's path before its size, and a key before its value.
struct Record<'a> {
    change: &'a Move,
    sizes: &'a HashMap<String, u64>,
    out: &'a mut Vec<u8>,
    url: Option<String>,
    status: i64,
    content: i64,
    /// Inside a map of bounds, what stands for no bound.
    widest: Option<&'static str>,
    is_unbounded: bool,
    key: i64,
}

impl<'a> Record<'a> {
    fn new(change: &'a Move, sizes: &'a HashMap<String, u64>, out: &'a mut Vec<u8>) -> Self {
        let (status, content, key) = (0, 0, 0);
        Self {
            change,
            sizes,
            out,
            url: None,
            status,
            content,
            widest: None,
            is_unbounded: false,
            key,
        }
    }

    /// `depth` is as in [`Input`].
    fn copy(&mut self, input: &mut Input<'_>, of: &Type, name: &str, depth: usize) -> Option<()> {
        input.values_left = input.values_left.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
        match of {
            Type::Fixed(length) => self.out.extend(input.take(*length)?),
            Type::Number => {
                let number = self.number(input.number()?, name, depth);
                put_number(self.out, number);
            }
            Type::Bytes => {
                let bytes = input.bytes()?;
                let changed = self.text(&String::from_utf8_lossy(bytes), name, depth);
                put_bytes(self.out, changed.as_ref().map_or(bytes, |it| it.as_bytes()));
            }
            Type::Array(item) | Type::Map(item) => {
                self.widest = match name {
                    "lower_bounds" => Some(""),
                    "upper_bounds" => Some("\u{10FFFF}"),
                    _ => None,
                };
                let (start, mut count) = (self.out.len(), 0);
                input.items(|input| {
                    count += 1;
                    if matches!(of, Type::Map(_)) {
                        put_bytes(self.out, input.bytes()?);
                    }
                    self.copy(input, item, "", depth + 2)
                })?;
                // As one block.
                let items = self.out.split_off(start);
                if count > 0 {
                    put_number(self.out, count);
                }
                self.out.extend(items);
                put_number(self.out, 0);
            }
            Type::Union(all) => {
                let chosen = input.number()?;
                put_number(self.out, chosen);
                self.copy(input, all.get(usize::try_from(chosen).ok()?)?, name, depth)?;
            }
            Type::Record(fields) => {
                fields.iter().try_for_each(|(name, of)| self.copy(input, of, name, depth + 1))?;
            }
        }
        Some(())
    }

    fn number(&mut self, number: i64, name: &str, depth: usize) -> i64 {
        match (name, depth) {
            ("status", 1) => self.status = number,
            ("content", 2) => self.content = number,
            ("key", 5) => self.key = number,
            ("manifest_length", 1) | ("file_size_in_bytes", 2) => {
                let path = self.url.as_deref().and_then(|it| self.change.path_of(it));
                return path
                    .and_then(|it| self.sizes.get(&it))
                    .map_or(number, |it| it.cast_signed());
            }
            _ => {}
        }
        number
    }

    /// `None` if it stays.
    fn text(&mut self, text: &str, name: &str, depth: usize) -> Option<String> {
        match (name, depth) {
            ("manifest_path", 1) | ("file_path", 2) => {
                Some(self.change.moved(self.url.insert(text.to_owned())))
            }
            ("referenced_data_file", 2) => Some(self.change.moved(text)),
            // Readers match deletes to data files by these, which may have been cut short.
            // Files from outside sort anew, so bounds hold only for what comes before them.
            ("value", 5) if self.key == DELETED_FILE_COLUMN => {
                self.is_unbounded |= self.change.inside(text).is_none_or(|it| it >= OUTSIDE);
                match self.is_unbounded {
                    false => Some(self.change.moved(text)),
                    true => self.widest.map(str::to_owned),
                }
            }
            _ => None,
        }
    }
}

fn put_number(out: &mut Vec<u8>, number: i64) {
    prost::encoding::encode_varint(((number << 1) ^ (number >> 63)).cast_unsigned(), out);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.extend(bytes);
}

fn compress(codec: &str, plain: Vec<u8>) -> Result<Vec<u8>, String> {
    match codec {
        "deflate" => {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(&plain).and_then(|()| encoder.finish()).map_err(|it| it.to_string())
        }
        #[cfg(feature = "engine")]
        "snappy" | "zstandard" => {
            let codec: apache_avro::Codec = codec.parse().map_err(|_| "its codec is unknown")?;
            let mut block = plain;
            codec.compress(&mut block).map(|()| block).map_err(|error| error.to_string())
        }
        _ => Ok(plain),
    }
}
