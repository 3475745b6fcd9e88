//! Weir's read side: API, WebSocket, console and cache warmer. It keeps no state of its own.

mod api;
mod app;
mod checks;
mod config;
mod console;
mod error;
mod guard;
mod http;
mod listener;
mod permission;
mod push;
mod restore;
mod server;
mod store;
mod threads;
mod time;
mod warmer;

pub use api::pipelines::ask as ask_pipelines;
pub use app::NetworkRule;
pub use checks::REWARD;
pub use config::Config;
pub use error::StartError;
pub use server::{Backend, Policy, Server};
pub use store::{Memory, Row};
