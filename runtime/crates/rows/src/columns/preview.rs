//! Rows as text, to show what would be stored.

use super::metadata::Metadata;
use super::plan::ServerDefault;
use super::rows::Rows;

/// Each column's name and its value as JSON. Columns that are left to their DEFAULT are absent.
pub type ShownRow = Vec<(String, String)>;

pub fn is_metadata(column: &str) -> bool {
    Metadata::for_column(column).is_some()
}

impl Rows {
    pub fn show(&self) -> Vec<ShownRow> {
        (0..self.count()).map(|row| self.show_row(row)).collect()
    }

    fn show_row(&self, row: usize) -> ShownRow {
        let columns = self.plan().targets.iter().zip(&self.filler.columns).enumerate();
        let shown = columns.filter_map(|(index, (target, column))| {
            let mut json = Vec::new();
            column.render(row, &mut json);
            let is_default = match target.default {
                ServerDefault::None => false,
                ServerDefault::ByNull => json == b"null",
                ServerDefault::ByOmission => {
                    self.filler.omitted.binary_search(&(row, index)).is_ok()
                }
            };
            (!is_default)
                .then(|| (target.name.clone(), String::from_utf8_lossy(&json).into_owned()))
        });
        shown.collect()
    }
}
