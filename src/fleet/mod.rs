//! Watches the hub, and keeps only the slim facts that rules need.

pub mod list;
