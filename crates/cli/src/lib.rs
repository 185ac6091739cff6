//! A distributed, sharded link store and URL shortener.
