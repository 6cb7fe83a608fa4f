//! Watches the hub, and keeps only the slim facts that rules need.
//!
//! Memory follows the number of clusters: no credential and no unrelated Secret is kept.

pub mod audit;
pub mod follow;
mod index;
pub mod kinds;
pub mod list;
pub mod prober;
pub mod watch;

pub use follow::{follow, has_project};
pub use index::{Entry, Fleet, SecretChange};
pub use watch::{Key, Scope};
