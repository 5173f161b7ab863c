//! `mini import`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;

use super::progress::Progress;
use super::source::{self, Source, SourceFile, SourceTable};
use super::{cloud, local};
use crate::cli::address::Address;
use crate::cli::admin_api::AdminApi;
use crate::cli::bucket_list;
use crate::cli::go_flags::Switch;
use crate::cli::output::{Failure, printable, say};
use crate::cli::remote::Remote;
use mini_formats::import::{
    CONTENT_TYPE, Hints, Item, Kind, Loaded, MAX_LINE_BYTES, Mode, Order, Report,
};
use mini_util::units::{count, counted};

#[derive(clap::Args)]
pub(in crate::cli) struct Flags {
    /// Lance tables or a folder of them; with the engine, also files, a glob or a folder of Parquet, Arrow, CSV or JSON. Paths, or one s3://BUCKET/PREFIX, or with -catalog an Iceberg table's name
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Where it goes. Without a table's name, the source's is used
    #[arg(value_name = "BUCKET/NAMESPACE[/TABLE]")]
    target: String,
    /// The table's name, in the bucket or the namespace that is given [default: the source's]
    #[arg(long)]
    name: Option<String>,
    /// Load rows into a table that is there: append, overwrite, or merge:KEY to update rows by key and add the rest [default: refuse it]
    #[arg(long, value_parser = mode)]
    mode: Option<Mode>,
    /// Make one table of a data set's splits, such as train and test [default: a table each]
    #[arg(long, switch())]
    mix: Option<bool>,
    /// CSV: the character between values, or tab [default: found out]
    #[arg(long, value_name = "CHARACTER", value_parser = separator)]
    separator: Option<char>,
    /// CSV: false if a quote is a character like any other [default: true]
    #[arg(long, switch())]
    quotes: Option<bool>,
    /// CSV: the number of lines above the header [default: found out]
    #[arg(long, value_name = "LINES")]
    skip: Option<u64>,
    /// CSV: the decimal sign, . or , [default: found out]
    #[arg(long, value_name = "SIGN", value_parser = decimal)]
    decimal: Option<char>,
    /// CSV: how dates are written, such as %d/%m/%Y [default: found out]
    #[arg(long, value_name = "FORMAT")]
    dates: Option<String>,
    /// CSV and JSON: the columns to keep as text, or * for all
    #[arg(long, value_name = "LIST")]
    text: Option<String>,
    #[command(flatten)]
    cloud: cloud::Flags,
    #[command(flatten)]
    catalog: cloud::Catalog,
    #[command(flatten)]
    address: Address,
}

fn mode(text: &str) -> Result<Mode, &'static str> {
    let keys =
        text.strip_prefix("merge:").map(|it| bucket_list::items(it).map(Into::into).collect());
    match (text, keys.filter(|it: &Vec<_>| !it.is_empty())) {
        ("append", _) => Ok(Mode::Append),
        ("overwrite", _) => Ok(Mode::Overwrite),
        (_, keys) => {
            keys.map(Mode::Merge).ok_or("give append, overwrite or merge:KEY, as in merge:id")
        }
    }
}

fn separator(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        _ => (text.parse().ok().filter(|it: &char| it.is_ascii() && !"\"\r\n".contains(*it)))
            .ok_or("give one character, such as ';', or the word tab"),
    }
}

fn decimal(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|it| matches!(it, '.' | ',')).ok_or("give . or ,")
}

pub(in crate::cli) fn run(mut flags: Flags) -> Result<ExitCode, Failure> {
    if flags.name.is_some() {
        // All of the target is then a namespace.
        flags.target = format!("{}/", flags.target.trim_end_matches('/'));
    }
    let (target, name) = (flags.target.clone(), flags.name.clone());
    let reading =
        cloud::Reading { target: &target, name: name.as_deref(), has_mode: flags.mode.is_some() };
    if flags.catalog.catalog.is_some() {
        let [source] = &flags.paths[..] else {
            return Err("with -catalog, name one table or one namespace".into());
        };
        let (source, far) = (source.to_string_lossy(), (&flags.cloud, &flags.catalog));
        cloud::import_from_catalog((&source, reading), far, &Remote::find(&flags.address)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Some(url) = cloud::Url::parse(&flags.paths[0]).filter(|_| flags.paths.len() == 1) else {
        for path in &flags.paths {
            super::require_path(path, "give one s3://BUCKET/PREFIX, or copy the files here first")?;
        }
        flags.cloud.require_none()?;
        return from_disk(&flags, &flags.paths, None);
    };
    let (server, far) = (Remote::find(&flags.address)?, flags.cloud.clone());
    let read_rows =
        move |path: &Path, api: &AdminApi| from_disk(&flags, &[path.into()], Some(api)).map(drop);
    cloud::import((&url, reading), &far, &server, read_rows).map(|()| ExitCode::SUCCESS)
}

/// Without an `api`, it looks for the server once the source has been found good.
fn from_disk(
    flags: &Flags,
    paths: &[PathBuf],
    api: Option<&AdminApi>,
) -> Result<ExitCode, Failure> {
    let mut source = source::find(paths, flags.mix == Some(true))?;
    let tables = flags.ids(&source)?;
    let (hints, mode) = (flags.hints(), flags.mode.clone());
    let mut order = Order { kind: source.kind, tables, hints, loan: None, mode };
    let for_csv = flags.separator.or(flags.decimal).is_some()
        || flags.quotes.is_some()
        || flags.skip.is_some()
        || flags.dates.is_some();
    if source.kind != Kind::Csv && (for_csv || flags.text.is_some() && source.kind != Kind::Json) {
        return Err("-separator, -quotes, -skip, -decimal and -dates are for CSV, and -text also for JSON; leave them out".into());
    }
    if line(&order).len() as u64 > MAX_LINE_BYTES {
        return Err(format!(
            "{} tables are too many for one import; import their folders one by one",
            order.tables.len()
        )
        .into());
    }
    let api = match api {
        Some(api) => api,
        None => &AdminApi::of(&Remote::find(&flags.address)?)?,
    };
    // So that a name that is taken costs no upload.
    api.post::<Value>("/import/check", &serde_json::to_value(&order)?)?;
    source.notes.iter().for_each(|text| note(text));
    if flags.cloud.is_dry() {
        for (id, SourceTable { files, .. }) in order.tables.iter().zip(&source.tables) {
            let amount = super::amount(files.iter().map(|it| it.bytes));
            say(&printable(&format!("Would import {amount}, to {id}")));
        }
        return Ok(ExitCode::SUCCESS);
    }
    let _loan = local::hand_over(api, &mut order, &mut source);
    let mut upload = Upload::of(&order, source);
    let reply = api.send("/import", CONTENT_TYPE, &mut upload);
    match upload.failure.take() {
        Some(failure) => Err(format!("{failure}. Nothing was imported").into()),
        None => follow(reply?, &mut upload.progress),
    }
}

impl Flags {
    fn ids(&self, source: &Source) -> Result<Vec<String>, &'static str> {
        if self.name.is_some() && source.is_folder {
            return Err(super::NAME_IS_FOR_ONE);
        }
        let id = |table: &SourceTable| {
            let names = self.name.clone().map_or_else(|| table.names.clone(), |it| vec![it]);
            super::table_ids(&self.target, source.is_folder, [&names]).concat() + &table.split
        };
        Ok(source.tables.iter().map(id).collect())
    }

    fn hints(&self) -> Hints {
        let text = bucket_list::items(self.text.as_deref().unwrap_or_default());
        let Self { separator, quotes, skip, decimal, .. } = *self;
        Hints {
            separator,
            quotes,
            skip,
            decimal,
            dates: self.dates.clone(),
            text: text.map(Into::into).collect(),
        }
    }
}

fn follow(reply: impl Read, progress: &mut Progress) -> Result<ExitCode, Failure> {
    for line in BufReader::new(reply).lines().map_while(Result::ok) {
        let report = serde_json::from_str(&line)?;
        if !matches!(report, Report::Progress(_)) {
            progress.clear();
        }
        match report {
            Report::Progress(text) => progress.show(|| text),
            Report::Note(text) => note(&text),
            Report::Table { id, location, rows } => {
                let rows = rows.map(|it| format!("{}, ", counted(it, "row"))).unwrap_or_default();
                say(&printable(&format!("Imported {id}: {rows}at {location}")));
            }
            Report::Loaded(id, Loaded { rows, updated, commit }) => {
                let updated =
                    updated.map(|it| format!(" ({} updated)", count(it))).unwrap_or_default();
                let rows = counted(rows, "row");
                say(&printable(&format!("Imported into {id}: {rows}{updated}, as {commit}")));
            }
            Report::Done => return Ok(ExitCode::SUCCESS),
            Report::Error(message) => return Err(printable(&message).into()),
        }
    }
    Err("the server stopped answering. Each table is there whole or not at all; look, and import again".into())
}

fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", printable(text));
}

fn line(value: &impl Serialize) -> Vec<u8> {
    [serde_json::to_vec(value).unwrap_or_default(), b"\n".to_vec()].concat()
}

enum Piece {
    Line(io::Cursor<Vec<u8>>),
    Unopened(SourceFile),
    Open(PathBuf, io::Take<File>),
}

/// The request's body. It holds one file open at a time.
struct Upload {
    pieces: VecDeque<Piece>,
    sent_bytes: u64,
    total_bytes: u64,
    progress: Progress,
    /// The HTTP client would report it as the connection's.
    failure: Option<String>,
}

impl Upload {
    fn of(order: &Order, source: Source) -> Self {
        let piece = |line| Piece::Line(io::Cursor::new(line));
        let (mut pieces, mut total_bytes) = (VecDeque::from([piece(line(order))]), 0);
        for table in source.tables {
            for file in table.files {
                total_bytes += file.bytes;
                pieces.push_back(piece(line(&Item::File {
                    path: file.name.clone(),
                    bytes: file.bytes,
                })));
                pieces.push_back(Piece::Unopened(file));
            }
            pieces.push_back(piece(line(&Item::End)));
        }
        Self { pieces, sent_bytes: 0, total_bytes, progress: Progress::new(), failure: None }
    }

    fn next(&mut self, buffer: &mut [u8]) -> Result<usize, String> {
        while let Some(piece) = self.pieces.front_mut() {
            let count = match piece {
                Piece::Line(line) => line.read(buffer).unwrap_or(0),
                Piece::Unopened(SourceFile { path, bytes, .. }) => {
                    let file =
                        File::open(&path).map_err(|error| source::unreadable(path, &error))?;
                    *piece = Piece::Open(path.clone(), file.take(*bytes));
                    continue;
                }
                Piece::Open(path, file) => {
                    let count =
                        file.read(buffer).map_err(|error| source::unreadable(path, &error))?;
                    if count == 0
                        && (file.limit() > 0
                            || file.get_mut().read(&mut [0]).is_ok_and(|it| it > 0))
                    {
                        return Err(format!("{} changed while it was being read", path.display()));
                    }
                    self.sent_bytes += count as u64;
                    self.progress.show_bytes("Sent", self.sent_bytes, self.total_bytes);
                    count
                }
            };
            if count > 0 {
                return Ok(count);
            }
            self.pieces.pop_front();
        }
        Ok(0)
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.next(buffer).map_err(|failure| io::Error::other(self.failure.insert(failure).clone()))
    }
}
