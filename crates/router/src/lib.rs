//! Linkraft's HTTP front-end: redirects, API and console.
