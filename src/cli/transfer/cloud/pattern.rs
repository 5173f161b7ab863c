//! A glob in an `s3://` URL, matched as one of paths would be.

use glob::{MatchOptions, Pattern};

use super::entry::Entry;
use super::error::Result;
use super::flags::Url;
use super::place::Place;

const SPECIAL: [char; 3] = ['*', '?', '['];
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub(super) struct Glob {
    /// The directory above the first name that is a pattern.
    pub(super) dir: Url,
    /// From there.
    pub(super) pattern: Pattern,
}

impl Glob {
    /// `None` if the URL has no pattern, or if keys really begin so. `top` is its bucket.
    pub(super) async fn of(top: &Place, url: &Url) -> Result<Option<Self>> {
        let Some(first) = url.path.find(SPECIAL) else { return Ok(None) };
        if !top.list_some(&url.path, 1).await.is_ok_and(|it| it.is_empty()) {
            return Ok(None);
        }
        let (dir, rest) = url.path.split_at(url.path[..first].rfind('/').map_or(0, |at| at + 1));
        let pattern = Pattern::new(rest.trim_end_matches('/'));
        let pattern = pattern.map_err(|it| format!("{url} is no glob: {}", it.msg))?;
        Ok(Some(Self { dir: Url { bucket: url.bucket.clone(), path: dir.to_owned() }, pattern }))
    }

    /// Those that match, and those in folders that do. `from` is [`Self::dir`].
    pub(super) async fn files(&self, from: &Place) -> Result<Vec<Entry>> {
        let text = self.pattern.as_str();
        let mut files = from.list(text.split(SPECIAL).next().unwrap_or_default()).await?;
        files.retain(|Entry { name, .. }| {
            self.matches(name) || name.match_indices('/').any(|(at, _)| self.matches(&name[..at]))
        });
        match files.is_empty() {
            true => Err(format!("nothing matches {from}/{text}").into()),
            false => Ok(files),
        }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.pattern.matches_with(name, OPTIONS)
    }
}
