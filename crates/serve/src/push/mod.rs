//! What WebSockets follow. Each topic is read and encoded once, however many clients follow it.

mod book;
mod channels;
mod depth;
mod hub;

pub use channels::Topic;
pub use hub::{Client, Hub};
