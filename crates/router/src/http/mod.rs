//! Everything that speaks HTTP.
//!
//! The `listener` accepts connections. Each `connection` starts on the `fast_path`, which answers
//! plain visits by itself, and moves to hyper at its first other request. From there `dispatch`
//! sends each request to the redirector, the `api`, the `console` or a fixed page.
//!
//! These modules only translate. What a visitor gets is decided in [`crate::redirect`], and what a
//! caller may do in [`crate::service`].

mod activity;
mod api;
mod connection;
mod console;
mod dispatch;
mod fast_path;
mod host;
mod listener;
mod pages;
mod readiness;
mod response;
mod startup_gate;
mod stream;
mod tls;
mod unread_body;
mod visit_headers;

pub use dispatch::Dispatcher;
pub use listener::Server;
pub use readiness::Readiness;
pub use startup_gate::StartupGate;
pub use tls::Tls;
