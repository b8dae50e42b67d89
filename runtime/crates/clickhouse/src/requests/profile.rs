//! The settings that one server has, and what the user's profile makes of them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings;

/// One row, as the profile may limit their number.
pub const QUERY: &str = "SELECT groupArray([name, value,
        toString(readonly OR min IS NOT NULL OR max IS NOT NULL), toString(is_obsolete)]) AS rows
    FROM system.settings";

/// The limits that can stop [`QUERY`], by the code that they stop it with.
pub const OBSTACLES: [(u16, &str); 6] = [
    (158, "max_rows_to_read"),
    (161, "max_columns_to_read"),
    (165, "max_temporary_columns"),
    (166, "max_temporary_non_const_columns"),
    (307, "max_bytes_to_read"),
    (396, "max_result_bytes"),
];
/// Not 0, or the answer would show a profile without the limit, and later requests would leave it.
pub const OUT_OF_THE_WAY: &str = "1000000000";

#[derive(Deserialize)]
pub struct Answer {
    rows: Vec<[String; 4]>,
}

pub struct Profile(BTreeMap<String, Setting>);

struct Setting {
    value: String,
    is_constrained: bool,
    is_obsolete: bool,
}

impl From<Answer> for Profile {
    fn from(answer: Answer) -> Self {
        let setting = |[name, value, constrained, obsolete]: [String; 4]| {
            let (is_constrained, is_obsolete) = (constrained != "0", obsolete != "0");
            (name, Setting { value, is_constrained, is_obsolete })
        };
        Self(answer.rows.into_iter().map(setting).collect())
    }
}

impl Profile {
    /// A server refuses a request that names a setting which it does not know.
    pub fn knows(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn heeds(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|setting| !setting.is_obsolete)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|setting| setting.value.as_str())
    }

    /// What rowmill's own statements need in place of this profile's settings.
    pub fn for_own_sql(&self) -> Vec<(&'static str, &'static str)> {
        let wanted = [settings::PARSING, settings::OWN_SQL, settings::LIMITS];
        let mut all: BTreeMap<_, _> = wanted.into_iter().flat_map(|it| self.changes(it)).collect();
        // The server cannot parse this list once it is emptied, but ignores it without skip indexes.
        if self.value("force_data_skipping_indices").is_some_and(|list| !list.is_empty()) {
            all.insert("use_skip_indexes", "0");
        }
        all.into_iter().collect()
    }

    /// Those of `wanted` that would change something, and that the user is free to set.
    pub fn changes<'a>(
        &self,
        wanted: &'a [(&str, &str)],
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        wanted.iter().copied().filter(|(name, value)| {
            let setting = self.0.get(*name);
            setting.is_some_and(|it| !it.is_obsolete && !it.is_constrained && it.value != *value)
        })
    }
}
