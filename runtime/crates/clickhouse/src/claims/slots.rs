//! Writes one process's slots in the table of claims, and reads the claims that overlap them.

use std::time::Duration;

use rowmill_engine::failure::Failure;
use rowmill_engine::store::{Claim, ClaimsSeen, OwnClaim, Rival, Unsettled};
use rowmill_rows::columns::frames;
use rowmill_rows::protobuf::write_varint;
use serde::Deserialize;
use uuid::Uuid;

use super::table::ClaimsTable;
use crate::requests::Server;

#[derive(Deserialize)]
struct Seen {
    now: u64,
    is_own: bool,
    slot: u32,
    sequence: u64,
    expires: u64,
    server: String,
    query_id: String,
    longest_insert: u64,
    shared: Vec<u64>,
}

impl ClaimsTable {
    pub(crate) async fn write(
        &self,
        server: Server<'_>,
        process: Uuid,
        sequence: u64,
        claims: &[(u32, Option<Claim>)],
    ) -> Result<(), Failure> {
        let statement = format!(
            "INSERT INTO {} (process, slot, sequence, hashes, table_name, server, query_id, life, longest_insert) FORMAT RowBinary",
            self.sql_name
        );
        let (mut rows, released) = (Vec::new(), Claim::default());
        for (slot, claim) in claims {
            let Claim { table, hashes, server_name, query_id, life } =
                claim.as_ref().unwrap_or(&released);
            let (high, low) = process.as_u64_pair();
            rows.extend([high, low].map(u64::to_le_bytes).as_flattened());
            rows.extend(slot.to_le_bytes());
            rows.extend(sequence.to_le_bytes());
            write_varint(hashes.len() as u64, &mut rows);
            rows.extend(hashes.iter().flat_map(|hash| hash.to_le_bytes()));
            for text in [&**table, server_name, query_id] {
                write_varint(text.len() as u64, &mut rows);
                rows.extend(text.as_bytes());
            }
            for time in [*life, server.client.longest_insert()] {
                rows.extend((time.as_secs_f64().ceil() as u32).to_le_bytes());
            }
        }
        server.insert_block(&statement, frames::compress(&rows, &mut Vec::new())).await
    }

    /// The hashes are intersected on the server, so only contested ones come back.
    pub(crate) async fn read(
        &self,
        server: Server<'_>,
        process: Uuid,
        slots: &[u32],
    ) -> Result<ClaimsSeen, Failure> {
        let Self { sql_name, engine } = self;
        let query = format!(
            "SELECT toUnixTimestamp(now()) AS now, toBool(process = '{process}') AS is_own, slot, sequence,
                toUnixTimestamp(written) + life AS expires, server, query_id, longest_insert,
                arrayFilter(hash -> hash IN (
                    SELECT arrayJoin(hashes) FROM {sql_name} FINAL
                    WHERE process = '{process}' AND has({slots:?}, slot)
                ), if(is_own, [], hashes)) AS shared
            FROM {sql_name} FINAL
            WHERE if(is_own, has({slots:?}, slot) AND notEmpty(hashes), notEmpty(shared))"
        );
        let rows: Vec<Seen> = server.fetch_current(&[(engine, sql_name)], query, &[]).await?;
        let now = rows.first().map_or(0, |row| row.now);
        let (own, rivals): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.is_own);
        let own = own.into_iter().map(|Seen { slot, sequence, expires, .. }| OwnClaim {
            slot,
            sequence,
            expires,
        });
        let rivals = rivals.into_iter().map(|row| Rival {
            hashes: row.shared,
            insert: Unsettled {
                server_name: row.server,
                query_id: row.query_id,
                deadline: row.expires,
                longest: Duration::from_secs(row.longest_insert),
            },
        });
        Ok(ClaimsSeen { now, own: own.collect(), rivals: rivals.collect() })
    }
}
