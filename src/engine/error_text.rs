//! The only decisions that read an error's text, each where a library leaves nothing else to go by.
//! Check them when Lance or DataFusion is upgraded.

use crate::memory::FLAG;

/// Lance turns the errors of its own temporary files into text as it wraps them.
pub(crate) fn is_disk_full(message: &str) -> bool {
    let no_space = std::io::Error::from(rustix::io::Errno::NOSPC);
    message.contains(&no_space.to_string()) || message.contains("kind: StorageFull")
}

/// Lance has no variant for DataFusion's `ResourcesExhausted`, and not all of its wrappers keep
/// their source.
pub(crate) fn is_pool_exhausted(message: &str) -> bool {
    message.contains("Resources exhausted")
}

/// Whether Lance reached for a file that is not the table's. A scan keeps only the text of the
/// scope's refusal, and a URL that the session has no store for is invalid input like any other.
pub(crate) fn is_outside_the_table(message: &str) -> bool {
    let signs = ["table's own files", "Unknown scheme", "No object store provider found"];
    signs.iter().any(|it| message.contains(it))
}

/// A remote mount's failure, without what Lance has put before it. A scan keeps only the text.
pub(crate) fn of_a_mount(message: &str) -> Option<&str> {
    let start = message.find("the far side of the mount ");
    let refused = || message[..message.find(" is mounted from another service")?].rfind("bucket ");
    Some(&message[start.or_else(refused)?..])
}

/// Lance's `RefNotFound` is for tags and branches alike, and holds only a message.
pub(crate) fn is_about_a_tag(message: &str) -> bool {
    message.starts_with("tag")
}

/// Lance's `Index` is for whatever goes wrong with an index, and holds only a message.
pub(crate) fn is_index_name_taken(message: &str) -> bool {
    message.contains("already exists")
}

/// Lance's errors of a tokenizer's dictionary have no variant of their own.
pub(crate) fn is_about_a_dictionary(message: &str) -> bool {
    ["Failed to load Jieba", "Failed to load tokenizer config"]
        .iter()
        .any(|it| message.contains(it))
}

/// Whether an SQL function found no room. It fails with DataFusion's `Execution`, of which Lance
/// keeps only the message.
pub(crate) fn is_function_over_budget(error: &lance::Error) -> bool {
    error.to_string().contains(FLAG)
}
