//! The commands that need nothing installed, driven through the built program.

mod audit;
mod broken_files;
mod explain;
mod formats;
mod hidden_values;
mod manifests;
mod repository;
mod support;
