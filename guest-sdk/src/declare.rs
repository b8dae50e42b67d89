//! Tables that a transform declares, and that rowmill creates and keeps in step.
//!
//! ```
//! use rowmill_sdk::declare::{Declaration, Declared, Mode};
//! use rowmill_sdk::testing::{Tester, Value, json};
//! use rowmill_sdk::{Result, Rows};
//!
//! fn users(_params: Value) -> Result<Declared> {
//!     let table = Declaration::new("users", Mode::Upsert).key("id", "UInt64");
//!     Ok(table.column("email", "Nullable(String)").finish())
//! }
//!
//! #[rowmill_sdk::transform(setup = users)]
//! fn copy(user: Value, out: &mut Rows, users: &Declared) -> Result<()> {
//!     out.declared(users).push(&user)
//! }
//! # let output = Tester::<copy>::new().run(r#"{"id": 1}"#).unwrap();
//! # assert_eq!(output.table("users"), [json!({ "id": 1 })]);
//! ```
//!
//! `docs/managed-tables.md` describes the modes and their columns.

use rowmill_abi::Record;
pub use rowmill_abi::declare::*;

/// The declarations in one call's output, each with the place where it stands.
#[derive(Debug, Default)]
pub(crate) struct Sent(Vec<(Declared, usize)>);

impl Sent {
    /// Sends the declaration, or only its number if this call has sent it before.
    pub fn select(&mut self, table: &Declared, records: &mut Vec<u8>) {
        let known = self.0.iter().position(|(sent, _)| std::ptr::eq(sent.json(), table.json()));
        let number = (known.unwrap_or(self.0.len()) as u32).to_le_bytes();
        if known.is_some() {
            return Record::Declare.write(&number, records);
        }
        self.0.push((table.clone(), records.len()));
        Record::Declare.write(&[&number, table.json().as_bytes()].concat(), records);
    }

    /// The output was cut to this length.
    #[inline]
    pub fn truncate(&mut self, length: usize) {
        while self.0.pop_if(|(_, place)| *place >= length).is_some() {}
    }
}
