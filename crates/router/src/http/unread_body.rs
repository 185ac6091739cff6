//! Telling a client that its connection ends, where its request is answered before it was read.
//!
//! hyper skips an unread body only if all of it has arrived. Otherwise it closes the connection, but
//! it decides that after it has written the answer's head, which then lacks `Connection: close`.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use hyper::Response;
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use hyper::header::{CONNECTION, HeaderValue};

/// A body up to this size nearly always arrives with its head, so refusing it ends no connection.
const SMALL_BYTES: u64 = 4 << 10;

/// Knows whether a large body has been read to its end.
pub struct BodyWatch(Option<Arc<AtomicBool>>);

impl BodyWatch {
    pub fn new(body: Incoming) -> (Self, Body) {
        // A visit has no body, and `Body::empty` is the one body that is not allocated.
        if body.is_end_stream() {
            return (Self(None), Body::empty());
        }
        if body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BYTES) {
            return (Self(None), Body::new(body));
        }
        let is_read = Arc::<AtomicBool>::default();
        (Self(Some(is_read.clone())), Body::new(Watched { body, is_read }))
    }

    pub fn close_if_unread(self, mut response: Response<Body>) -> Response<Body> {
        if self.0.is_some_and(|is_read| !is_read.load(Ordering::Relaxed)) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

struct Watched {
    body: Incoming,
    is_read: Arc<AtomicBool>,
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.is_read.store(frame.is_none() || self.body.is_end_stream(), Ordering::Relaxed);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
