//! The commands that need nothing installed, driven through the built program.

mod audit;
mod broken_files;
mod cases;
mod exclude;
mod explain;
mod formats;
mod hidden_values;
mod manifests;
mod policy_tests;
mod registrations;
mod repository;
mod sources;
mod support;
