//! Arroyo.
