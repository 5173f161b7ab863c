//! Numbers and times, for people to read.

use maud::{Markup, html};
use time::OffsetDateTime;
use time::macros::format_description;

/// `1,234,567`.
pub(in crate::doors::admin) fn count(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A count that the files may not record.
pub(in crate::doors::admin) fn known(number: Option<u64>) -> String {
    number.map_or_else(|| "unknown".to_owned(), count)
}

/// `1.5 MiB`.
pub(in crate::doors::admin) fn bytes(size: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match size.checked_ilog(1024).unwrap_or(0) {
        0 => format!("{size} B"),
        power => {
            format!("{:.1} {}", size as f64 / 1024f64.powi(power as i32), UNITS[power as usize])
        }
    }
}

/// A time in milliseconds since 1970. It is sent as UTC, and the script makes it local.
pub(in crate::doors::admin) fn moment(millis: i64) -> Markup {
    let format = format_description!("[year]-[month]-[day] [hour]:[minute]:[second]");
    let time = OffsetDateTime::from_unix_timestamp(millis.div_euclid(1000)).ok();
    html! {
        @match time.and_then(|time| time.format(format).ok()) {
            Some(text) => time datetime={ (text.replace(' ', "T")) "Z" } { (text) " UTC" },
            None => "unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well_at_their_edges() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_234_567].map(count).join(" "),
            "0 999 1,000 123,456 1,234,567"
        );
        assert_eq!([0, 1023, 1536, u64::MAX].map(bytes), ["0 B", "1023 B", "1.5 KiB", "16.0 EiB"]);
        assert_eq!(moment(i64::MAX).into_string(), "unknown");
    }
}
