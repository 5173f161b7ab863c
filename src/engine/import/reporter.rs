//! Progress and notes for whoever started an import.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Fields};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::data::{Error, Result};
use crate::threads;
use mini_formats::import::Report;

/// Thousands of files, or of columns, may each have the same to say.
const MAX_NOTES: usize = 100;
const MAX_LISTED_COLUMNS: usize = 40;

pub(super) struct Reporter {
    reports: UnboundedSender<Report>,
    noted: Mutex<HashSet<String>>,
    /// False if the table has its types already, so that those found in the files say nothing.
    pub(super) chooses_types: bool,
}

impl Reporter {
    pub(super) fn new(reports: UnboundedSender<Report>, chooses_types: bool) -> Self {
        Self { reports, noted: Mutex::default(), chooses_types }
    }

    /// Says it once, however often the files are read.
    pub(super) fn note(&self, text: String) {
        let mut noted = self.noted.lock();
        if noted.len() <= MAX_NOTES && noted.insert(text.clone()) {
            let text =
                if noted.len() > MAX_NOTES { "further notes are left out".into() } else { text };
            let _ = self.reports.send(Report::Note(text));
        }
    }

    pub(super) fn columns(&self, fields: &Fields) {
        if self.chooses_types {
            let _ = self.reports.send(Report::Note(format!("the columns are {}", listed(fields))));
        }
    }

    pub(super) fn progress(&self, text: String) {
        let _ = self.reports.send(Report::Progress(text));
    }

    pub(super) fn require_listener(&self) -> Result<()> {
        match self.reports.is_closed() || threads::is_abandoned() {
            true => Err(Error::invalid("the import was given up")),
            false => Ok(()),
        }
    }
}

fn listed(fields: &Fields) -> String {
    let first = fields.iter().take(MAX_LISTED_COLUMNS);
    let mut all: Vec<_> =
        first.map(|it| format!("{}: {}", it.name(), type_name(it.data_type()))).collect();
    if fields.len() > all.len() {
        all.push(format!("and {} more", fields.len() - all.len()));
    }
    all.join(", ")
}

pub(super) fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Utf8 | DataType::LargeUtf8 => "string".to_owned(),
        DataType::Date32 => "date".to_owned(),
        DataType::Timestamp(_, None) => "timestamp".to_owned(),
        DataType::Timestamp(_, Some(zone)) => format!("timestamp ({zone})"),
        DataType::FixedSizeList(item, size) => format!("{}[{size}]", type_name(item.data_type())),
        DataType::List(item) | DataType::LargeList(item) => {
            format!("list<{}>", type_name(item.data_type()))
        }
        DataType::Struct(fields) => format!("struct<{}>", listed(fields)),
        DataType::Map(..) => "map".to_owned(),
        other => other.to_string().to_lowercase(),
    }
}
