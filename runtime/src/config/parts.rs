//! The settings that a crate takes from several sections of the config.

use bytesize::ByteSize;
use rowmill_clickhouse::{CatalogSettings, Rules};
use rowmill_engine::budget::Budget;
use rowmill_rows::mapping::Mapping;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::{Config, SPARE_TABLE};

impl Config {
    pub fn mapping(&self) -> Mapping {
        Mapping { fields: self.fields.clone(), columns: self.columns.clone() }
    }

    pub fn rules(&self) -> Rules {
        Rules {
            tables: self.tables.clone(),
            database: self.clickhouse.database.clone(),
            default: self.clickhouse.table.clone(),
            dead_letter_table: self.dead_letter.table.clone().or_else(|| Some(SPARE_TABLE.into())),
        }
    }

    pub fn catalog(&self) -> CatalogSettings {
        CatalogSettings {
            patterns: self.clickhouse.table_patterns(),
            mapping: self.mapping(),
            rules: self.rules(),
            delivery: self.delivery,
        }
    }

    /// By default four batches' worth, or a third of the container's memory if that is less.
    pub fn budget(&self) -> Budget {
        let ram = MemoryRefreshKind::nothing().with_ram();
        let system = System::new_with_specifics(RefreshKind::nothing().with_memory(ram));
        let available =
            system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        let batches = self.flush.max_bytes.max(ByteSize::mib(32)).as_u64().saturating_mul(4);
        let limit = self.memory.map_or(batches.min(available / 3), |memory| memory.as_u64());
        Budget::new(limit as usize)
    }
}
