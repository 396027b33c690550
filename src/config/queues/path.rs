//! Queue names and the dotted paths made of them. Both are kept in lower case.

pub const ROOT: &str = "root";
/// The most names in a path, root included.
pub const MAX_DEPTH: usize = 32;
pub const NAME_RULE: &str = "1 to 64 letters, digits and _ - : # / @";

pub fn is_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-:#/@".contains(&byte))
}

pub fn is_path(path: &str) -> bool {
    depth(path) <= MAX_DEPTH && path.split('.').all(is_name)
}

pub fn depth(path: &str) -> usize {
    path.split('.').count()
}

pub fn is_qualified(path: &str) -> bool {
    path.starts_with("root.")
}

/// The path itself, then each of its ancestors up to the root.
pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0))
}

/// A path as someone has typed it: `ETL` and `root.etl` are the same.
pub fn full_queue_path(typed: &str) -> crate::model::Text {
    match typed.trim().to_lowercase() {
        path if path == ROOT || is_qualified(&path) => path.into(),
        path => format!("{ROOT}.{path}").into(),
    }
}

/// Whether `path` is `ancestor` or below it.
pub fn is_within_queue(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
