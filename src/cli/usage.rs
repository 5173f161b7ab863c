//! `mini usage`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::address::Address;
use super::admin_api::AdminApi;
use super::go_flags::Switch;
use super::output::{Failure, printable, say};
use super::remote::Remote;
use mini_http::usage::{Report, Sum};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum By {
    Operation,
    Bucket,
    Table,
}

#[derive(Args)]
pub(super) struct Flags {
    /// Only the requests for this bucket, namespace or table
    #[arg(value_name = "BUCKET[/NAMESPACE[/TABLE]]")]
    id: Option<String>,

    /// What each row is for
    #[arg(long, default_value = "operation")]
    by: By,

    /// s3, s3-express, or dollars as in get=0.0004,put=0.005,download=0.09 [default: the server's -usage.prices]
    #[arg(long, value_name = "LIST")]
    prices: Option<String>,

    /// Then start all counts again
    #[arg(long, switch())]
    reset: Option<bool>,

    /// Print JSON, with all three groupings
    #[arg(long, switch())]
    json: Option<bool>,

    #[command(flatten)]
    address: Address,
}

pub(super) fn run(flags: &Flags) -> Result<ExitCode, Failure> {
    let api = AdminApi::of(&Remote::find(&flags.address)?)?;
    let [id, prices] = [&flags.id, &flags.prices].map(|it| it.as_deref().unwrap_or_default());
    let report: Report = match flags.reset {
        Some(true) => api.post("/usage/reset", &json!({ "id": id, "prices": prices }))?,
        _ => api.get("/usage", &[("id", id), ("prices", prices)])?,
    };
    Ok(say(&match flags.json {
        Some(true) => serde_json::to_string_pretty(&report)?,
        _ => table(&report, flags.by),
    }))
}

pub(super) fn table(report: &Report, by: By) -> String {
    let (first, sums) = match by {
        By::Operation => ("Operation", &report.operations),
        By::Bucket => ("Bucket", &report.buckets),
        By::Table => ("Table", &report.tables),
    };
    let mut rows = vec![(first.to_owned(), Sum::HEADINGS.map(str::to_owned))];
    rows.extend(sums.iter().map(|(name, sum)| (printable(name), sum.cells())));
    rows.push(("All requests".to_owned(), report.total.cells()));
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let line = |(name, cells): &(String, [String; 4])| {
        format!("{name:width$}{}\n", cells.each_ref().map(|it| format!("{it:>12}")).concat())
    };
    format!(
        "{}{}Since {:.19}Z. The cost is that of S3's requests, without storage.",
        rows.iter().map(line).collect::<String>(),
        mounts(report),
        report.since
    )
}

fn mounts(report: &Report) -> String {
    let Some(cache) = report.cache_sentence() else { return String::new() };
    let width = report.mounts.keys().map(String::len).fold("Mount".len(), usize::max);
    let line = |name: &str, cells: [String; 6]| {
        format!("{name:width$}{}\n", cells.map(|it| format!("{it:>12}")).concat())
    };
    let rows: String = report.mount_rows().map(|(name, cells)| line(name, cells)).collect();
    format!("\n{}{rows}{cache}\n\n", line("Mount", Report::MOUNT_HEADINGS.map(str::to_owned)))
}
