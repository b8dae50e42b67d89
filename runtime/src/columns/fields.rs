//! Which columns each field of a document feeds, at any depth.

use foldhash::HashMap;

/// Its first node is the document itself.
#[derive(Debug)]
pub struct FieldTree(Vec<Field>);

#[derive(Debug, Default)]
pub struct Field {
    pub name: String,
    /// From the document's top, with dots.
    pub path: String,
    pub columns: Vec<usize>,
    /// The type of a column that this field names, but which cannot be written.
    pub unwritable: Option<String>,
    /// The fields inside it that feed columns.
    pub children: Vec<usize>,
    by_name: HashMap<String, usize>,
    /// `None` where several children differ only in case.
    by_lowercase: HashMap<String, Option<usize>>,
}

/// How well a key fits a field. A better fit for a column displaces a worse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    None,
    IgnoringCase,
    Exact,
}

impl FieldTree {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        Self(vec![Field::default()])
    }

    pub fn all(&self) -> &[Field] {
        &self.0
    }

    /// The field at `path`, added if it is new.
    pub fn at(&mut self, path: &[&str]) -> &mut Field {
        let mut parent = Self::ROOT;
        for (depth, name) in path.iter().enumerate() {
            let new = self.0.len();
            let node = &mut self.0[parent];
            parent = *node.by_name.entry((*name).to_owned()).or_insert(new);
            if parent == new {
                node.children.push(new);
                let lowercase = node.by_lowercase.entry(name.to_lowercase());
                lowercase.and_modify(|taken| *taken = None).or_insert(Some(new));
                let (name, path) = ((*name).to_owned(), path[..=depth].join("."));
                self.0.push(Field { name, path, ..Field::default() });
            }
        }
        &mut self.0[parent]
    }
}

impl Field {
    /// Most names are so short that comparing both ends is quicker than a call to `memcmp`.
    #[inline(always)]
    pub fn is_named(&self, key: &str) -> bool {
        fn ends<const N: usize>(text: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
            (text.first_chunk(), text.last_chunk())
        }
        let (name, key) = (self.name.as_bytes(), key.as_bytes());
        name.len() == key.len()
            && match name.len() {
                2..4 => ends::<2>(name) == ends(key),
                4..8 => ends::<4>(name) == ends(key),
                8..=16 => ends::<8>(name) == ends(key),
                _ => name == key,
            }
    }

    /// The child that `key` names: exactly, else ignoring case where only one fits.
    pub fn find(&self, key: &str) -> Option<(usize, Match)> {
        if let Some(child) = self.by_name.get(key) {
            return Some((*child, Match::Exact));
        }
        let is_lowercase = key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        let child = if is_lowercase {
            self.by_lowercase.get(key)
        } else {
            self.by_lowercase.get(&key.to_lowercase())
        };
        Some(((*child?)?, Match::IgnoringCase))
    }
}
