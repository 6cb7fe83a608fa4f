//! The image and the chart under a real kubelet. `hack/node` runs each test on a node of its own.
//!
//! The lines that the tests print are the figures in docs/reliability.md.

mod availability;
mod earlier_release;
mod install;
mod node;
mod policy;
mod split;
mod traffic;
mod tutorial;
