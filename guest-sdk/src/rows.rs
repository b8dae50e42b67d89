use rowmill_abi::{Format, Record};
use serde::Serialize;

use crate::declare::{Declared, Sent};
use crate::error::Result;
use crate::message::Message;
use crate::serialize::Serializer;
use crate::tree::Tree;

/// The rows that a message becomes. A message that gives none is dropped on purpose.
///
/// ```
/// # use rowmill_sdk::{Result, Rows, testing::{Tester, json}};
/// #[derive(serde::Deserialize, serde::Serialize)]
/// struct Payment {
///     cents: i64,
/// }
///
/// #[rowmill_sdk::transform]
/// fn payments(payment: Payment, out: &mut Rows) -> Result<()> {
///     match payment.cents {
///         0 => out.drop_because("card check"),
///         1.. => out.push(&payment),
///         _ => {
///             out.count("refunded_cents", payment.cents.unsigned_abs());
///             out.table("refunds").push(&payment)
///         }
///     }
/// }
/// # let output = Tester::<payments>::new().run(r#"{"cents": -5}"#).unwrap();
/// # assert_eq!(output.table("refunds"), [json!({ "cents": -5 })]);
/// ```
#[derive(Debug, Default)]
pub struct Rows {
    pub(crate) records: Vec<u8>,
    /// Where the message's next rows go. Empty for the default table.
    table: String,
    declarations: Sent,
    /// Kept apart from the rows, because they stand even if the message is rejected.
    counts: Vec<u8>,
    drop_reason: &'static str,
}

/// One table's share of [`Rows`].
#[derive(Debug)]
pub struct Table<'a>(&'a mut Vec<u8>);

impl Rows {
    /// Adds a row to `clickhouse.table`: a struct or a map, whose fields go to columns by name.
    #[inline]
    pub fn push<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<()> {
        self.table("").push(row)
    }

    /// Adds a row in which each value reaches its column as it would without a transform.
    /// [`push`](Self::push) would write a tree's numbers and times as text.
    pub fn push_tree(&mut self, row: &Tree) -> Result<()> {
        self.table("").push_tree(row)
    }

    /// Adds the rows that the message would give without a transform. No value changes.
    pub fn forward(&mut self, message: &Message) {
        self.table("").forward(message);
    }

    /// Another table, which `clickhouse.tables` must allow.
    #[inline]
    pub fn table(&mut self, name: &str) -> Table<'_> {
        if self.table != name {
            name.clone_into(&mut self.table);
            Record::Table.write(name.as_bytes(), &mut self.records);
        }
        Table(&mut self.records)
    }

    /// A table that rowmill creates and keeps in step, if `tables.create` is set.
    #[inline]
    pub fn declared(&mut self, table: &Declared) -> Table<'_> {
        // No table has this name, so the next one is named anew.
        "\0".clone_into(&mut self.table);
        self.declarations.select(table, &mut self.records);
        Table(&mut self.records)
    }

    /// Adds to the metric `rowmill.transform.count`, under the label `name`.
    pub fn count(&mut self, name: &str, amount: u64) {
        let field = [&amount.to_le_bytes(), name.as_bytes()].concat();
        Record::Count.write(&field, &mut self.counts);
    }

    /// Says why the message gives no rows, and is `Ok` so that the transform can return it.
    ///
    /// The reason labels the metric `rowmill.transform.drops`, so it must not hold the message's data.
    pub fn drop_because(&mut self, reason: &'static str) -> Result<()> {
        self.drop_reason = reason;
        Ok(())
    }

    /// Writes one message's records.
    #[inline]
    pub(crate) fn message(&mut self, transform: impl FnOnce(&mut Self) -> Result<()>) {
        let start = self.records.len();
        self.declarations.truncate(start);
        let result = transform(self).inspect_err(|_| self.records.truncate(start));
        self.declarations.truncate(self.records.len());
        self.records.append(&mut self.counts);
        match result {
            Ok(()) => Record::Accept.write(self.drop_reason.as_bytes(), &mut self.records),
            Err(error) => Record::Reject.write(error.to_string().as_bytes(), &mut self.records),
        }
        self.table.clear();
        self.drop_reason = "";
    }
}

impl Table<'_> {
    /// As [`Rows::push`].
    pub fn push<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<()> {
        self.add(|records| Ok(row.serialize(Serializer(records))?))
    }

    /// As [`Rows::push_tree`].
    pub fn push_tree(&mut self, row: &Tree) -> Result<()> {
        self.add(|records| {
            row.write(records);
            Ok(())
        })
    }

    #[inline]
    fn add(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let records = &mut *self.0;
        let start = records.len();
        Record::MessagePackRows.write(&[], records);
        let body = records.len();
        write(records).inspect_err(|_| records.truncate(start))?;
        let length = (records.len() - body) as u32;
        records[start + 1..body].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    /// As [`Rows::forward`].
    pub fn forward(&mut self, message: &Message) {
        let record = match message.0.format {
            Format::Json => Record::JsonRows,
            Format::MessagePack => Record::MessagePackRows,
        };
        record.write(message.0.body, self.0);
    }
}
