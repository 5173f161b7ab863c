//! S3's documents as this server writes them. Their text is escaped, so each `<` begins a tag.

use quick_xml::escape::escape;

pub(super) fn element(name: &str, text: impl ToString) -> String {
    format!("<{name}>{}</{name}>", escape(text.to_string()))
}

/// Each element of that name, whole. They must not nest.
pub(super) fn elements(document: Option<&str>, name: &str) -> Vec<String> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    let pieces = document.unwrap_or_default().split_inclusive(&end);
    pieces.filter_map(|it| Some(it[it.find(&start)?..].to_owned())).collect()
}

/// `None` if there is nothing to put in it.
pub(super) fn document(root: &str, children: &[String]) -> Option<String> {
    (!children.is_empty()).then(|| format!("<{root}>{}</{root}>", children.concat()))
}

/// An element to a line, and without the declaration.
pub(super) fn indented(document: &str) -> String {
    let (mut laid_out, mut depth, mut is_in_leaf) = (String::new(), 0_usize, false);
    for piece in document.split('<').skip(1).filter(|it| !it.starts_with('?')) {
        let closes = piece.starts_with('/');
        depth = depth.saturating_sub(closes.into());
        if !(closes && is_in_leaf || laid_out.is_empty()) {
            laid_out.extend(["\n", &"  ".repeat(depth)]);
        }
        laid_out.extend(["<", piece]);
        is_in_leaf = !closes && !piece.ends_with("/>");
        depth += usize::from(is_in_leaf);
    }
    laid_out
}
