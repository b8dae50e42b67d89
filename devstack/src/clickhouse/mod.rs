//! ClickHouse's own server, a database and a user for each test, and a proxy that injects faults.

mod database;
mod http;
mod proxy;
mod server;
mod user;

pub use database::{Database, Version};
pub use proxy::{Exception, Faults, Proxy, Traffic};
pub use server::Server;
pub use user::User;
