//! The WebSocket. Each topic is read and encoded once, however many clients follow it.

mod book;
mod channels;
mod depth;
mod hub;
mod socket;

pub use hub::Hub;
pub use socket::connect;
