//! What the OpenAPI document says of every call alike: the key, the errors and the idempotency key.

use linkraft_core::problem::Problem;
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use utoipa::{PartialSchema, ToSchema};

const FAILURES: [(&str, &str); 3] = [
    ("4XX", "The request is refused, and nothing has changed"),
    ("503", "Nothing was applied; try again"),
    ("504", "The write may have been applied; try again with the same Idempotency-Key"),
];

pub fn completed(generated: OpenApi) -> Value {
    let mut document = json!(generated);
    document["info"] = json!({
        "title": "Linkraft",
        "description": "A distributed, sharded link store and URL shortener.",
        "version": env!("CARGO_PKG_VERSION"),
        "license": {"name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE")},
    });
    document["security"] = json!([{"key": []}]);
    document["components"]["securitySchemes"] =
        json!({"key": {"type": "http", "scheme": "bearer"}});
    document["components"]["schemas"][&*Problem::name()] = json!(Problem::schema());

    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for (method, call) in paths.filter_map(Value::as_object_mut).flatten() {
        for (status, description) in FAILURES {
            let content = json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
            call["responses"][status] = json!({"description": description, "content": content});
        }
        if method != "get" {
            let mut parameters = call["parameters"].as_array().cloned().unwrap_or_default();
            parameters.push(json!({
                "name": "Idempotency-Key",
                "in": "header",
                "description": "Makes the write take effect once, however often it is sent within 24 hours.",
                "schema": {"type": "string", "minLength": 1, "maxLength": linkraft_core::limits::IDEMPOTENCY_KEY_BYTES},
            }));
            call["parameters"] = parameters.into();
        }
    }
    document
}
