//! Completing a multipart upload: check the chosen parts, join them, and commit like any write.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;

use fast_md5::Md5;

use super::assembly;
use crate::handles::Files;
use crate::index::unsaved::Kept;
use crate::index::upload_rows;
use crate::limits::MIN_PART_BYTES;
use crate::objects::commit::Attempt;
use crate::state::Core;
use crate::{
    Attributes, BucketName, Checksum, Context, Error, ObjectInfo, Objects, PartInfo, Precondition,
    Result, Staged, Upload, UploadChecksum, Uploads, Versions,
};
use mini_util::fail;
use mini_util::task::in_background;

/// A part as the client remembers it.
#[derive(Clone, Debug)]
pub struct ChosenPart {
    pub number: u32,
    pub etag: String,
    pub checksum: Option<Checksum>,
}

#[derive(Debug, Default)]
pub struct Completion {
    pub parts: Vec<ChosenPart>,
    pub expected_size: Option<u64>,
    pub expected_checksum: Option<Checksum>,
    pub precondition: Precondition,
}

impl Uploads<'_> {
    /// Repeating a completion succeeds for as long as the object that it made is there.
    pub fn complete(
        &self,
        bucket: &BucketName,
        key: &str,
        id: &str,
        completion: &Completion,
    ) -> Result<ObjectInfo> {
        self.join_and_commit(bucket, key, id, completion).or_else(|error| {
            let etag = multipart_etag(&completion.parts);
            let made_by_this = |info: &ObjectInfo| {
                info.attributes.upload_id.as_deref() == Some(id) && info.etag == etag
            };
            Versions(self.0)
                .get(bucket, key, None)
                .wait()
                .ok()
                .map(|object| object.info)
                .filter(made_by_this)
                .ok_or(error)
        })
    }

    fn join_and_commit(
        &self,
        bucket: &BucketName,
        key: &str,
        id: &str,
        completion: &Completion,
    ) -> Result<ObjectInfo> {
        let upload = self.get(bucket, key, id)?;
        let (parts, files) = choose(self.parts_with_files(id, 0, usize::MAX)?, &completion.parts)?;
        let checksum = check_totals(&upload, &parts, completion)?;
        // Spare a loser the join. The check that counts comes with the commit.
        let current = Objects(self.0).get(bucket, key).wait().ok().map(|object| object.info);
        completion.precondition.check(key, current.as_ref())?;

        let joined = self.join(&upload, &parts, &files)?;
        let attributes = Attributes {
            checksum,
            upload_id: Some(id.into()),
            is_by_guest: false,
            ..upload.attributes
        };
        let etag = multipart_etag(&completion.parts);
        let version = Objects(self.0).new_version(joined, Some(etag), attributes)?;

        let info = Objects(self.0).commit_with(bucket, key, version, |locked, version| {
            locked.read(|view| upload_rows::find(view, bucket, key, id))?;
            let attempt = Objects(self.0).commit_locked(
                locked,
                bucket,
                key,
                version,
                &completion.precondition,
            )?;
            if matches!(attempt, Attempt::Done(_)) {
                let chosen = Kept::Only(parts.clone());
                locked.note(|unsaved| drop(unsaved.ended_uploads.insert(id.to_owned(), chosen)));
                locked.save_if_possible();
            }
            Ok(attempt)
        })?;
        let files = PartFiles(self.0.clone(), upload.id);
        in_background(move || drop(files));
        Ok(info)
    }

    fn join(&self, upload: &Upload, parts: &[PartInfo], files: &[PathBuf]) -> Result<Staged> {
        fail::point("complete.join").context("join", "the parts")?;
        let is_shared = |path: &PathBuf| path.ends_with(assembly::FILE_NAME);
        let mut size = 0;
        let mut pieces = Vec::new();
        for (part, path) in parts.iter().zip(files) {
            let from = if is_shared(path) { assembly::offset(part.number, part.size) } else { 0 };
            pieces.push(Piece { part, path, from, to: size });
            size += part.size;
        }
        // The shared file can become the object if all that was ever written to it is a chosen part
        // in its place. The rows cannot tell: parts may have been sent again since they were read.
        let is_in_place = |piece: &Piece<'_>| is_shared(piece.path) && piece.from == piece.to;
        let in_place = || pieces.iter().filter(|piece| is_in_place(piece));
        let linked = match in_place().next() {
            Some(first)
                if Files(self.0).mount_for(&upload.bucket, &upload.key).is_none()
                    && self.0.assemblies.close(&upload.id).is_some_and(|written| {
                        written.into_iter().eq(in_place().map(|piece| piece.part.number))
                    }) =>
            {
                self.stage_link(first.path)?
            }
            _ => None,
        };
        if linked.is_some() {
            pieces.retain(|piece| !is_in_place(piece));
        }
        let mut staged =
            linked.map_or_else(|| Objects(self.0).stage(&upload.bucket, &upload.key), Ok)?;
        pieces.iter().try_for_each(|piece| piece.copy_into(&mut staged))?;
        staged.file.set_len(size).context("finish", "the joined file")?;
        Ok(staged)
    }
}

/// A part's bytes: where they are in their file, and where they go in the object.
struct Piece<'a> {
    part: &'a PartInfo,
    path: &'a PathBuf,
    from: u64,
    to: u64,
}

impl Piece<'_> {
    fn copy_into(&self, staged: &mut Staged) -> Result<()> {
        let open = || {
            File::open(self.path)
                .and_then(|mut file| file.seek(SeekFrom::Start(self.from)).map(|_| file))
        };
        let copied = match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            file => Some(staged.copy_to(
                self.to,
                file.context("open", self.path.display())?.take(self.part.size),
            )?),
        };
        if copied == Some(self.part.size) {
            return Ok(());
        }
        Err(Error::InvalidPart(format!(
            "part {} changed or was lost; upload it again",
            self.part.number
        )))
    }
}

/// Removes a finished upload's files when dropped. What it misses goes at the next start.
struct PartFiles(Core, String);

impl Drop for PartFiles {
    fn drop(&mut self) {
        if let Err(error) = Uploads(&self.0).remove_part_files(&self.1) {
            tracing::warn!("{error}");
        }
    }
}

fn choose(
    stored: Vec<(PartInfo, PathBuf)>,
    chosen: &[ChosenPart],
) -> Result<(Vec<PartInfo>, Vec<PathBuf>)> {
    if !chosen.is_sorted_by(|a, b| a.number < b.number) {
        return Err(Error::InvalidPartOrder);
    }
    let mut stored = stored.into_iter();
    let pick = |wanted: &ChosenPart| {
        let (part, file) =
            stored.find(|(part, _)| part.number == wanted.number).ok_or_else(|| {
                Error::InvalidPart(format!("part {} was never uploaded", wanted.number))
            })?;
        if part.etag != wanted.etag || wanted.checksum.is_some() && wanted.checksum != part.checksum
        {
            return Err(Error::InvalidPart(format!(
                "part {} has another ETag or checksum; use those of its latest upload",
                wanted.number
            )));
        }
        Ok((part, file))
    };
    let (parts, files): (Vec<_>, Vec<_>) = chosen.iter().map(pick).collect::<Result<_>>()?;
    match parts.iter().rev().skip(1).rfind(|part| part.size < MIN_PART_BYTES) {
        Some(small) => Err(Error::PartTooSmall(small.number)),
        None => Ok((parts, files)),
    }
}

/// Holds the parts against what the client expects of the whole, and returns the whole's checksum.
fn check_totals(
    upload: &Upload,
    parts: &[PartInfo],
    completion: &Completion,
) -> Result<Option<Checksum>> {
    let size: u64 = parts.iter().map(|part| part.size).sum();
    if let Some(expected) = completion.expected_size.filter(|expected| *expected != size) {
        return Err(Error::InvalidPart(format!("the parts hold {size} bytes, not {expected}")));
    }
    let expected = completion.expected_checksum.as_ref();
    let implied = expected.map(|it| UploadChecksum {
        algorithm: it.algorithm,
        full_object: it.algorithm.is_crc() && !it.is_composite(),
    });
    let Some(UploadChecksum { algorithm, full_object }) = upload.checksum.or(implied) else {
        return Ok(None);
    };
    let of_parts: Option<Vec<_>> = parts
        .iter()
        .map(|part| {
            Some((part.checksum.as_ref().filter(|it| it.algorithm == algorithm)?, part.size))
        })
        .collect();
    let actual = of_parts.map(|parts| Checksum::of_parts(algorithm, full_object, &parts));
    // Clients send a composite checksum with or without its count of parts.
    let agrees = |expected: &Checksum, actual: &Checksum| {
        expected == actual
            || actual.value.split_once('-').is_some_and(|(it, _)| it == expected.value)
    };
    match expected {
        Some(expected) if !actual.as_ref().is_some_and(|actual| agrees(expected, actual)) => {
            Err(Error::BadDigest(format!(
                "the {} of the object does not follow from those of its parts; name the algorithm \
                 when the upload is created",
                expected.algorithm.name()
            )))
        }
        _ => Ok(actual),
    }
}

fn multipart_etag(parts: &[ChosenPart]) -> String {
    let mut md5 = Md5::new();
    parts.iter().for_each(|part| md5.update(&hex::decode(&part.etag).unwrap_or_default()));
    format!("{}-{}", hex::encode(md5.finalize()), parts.len())
}
