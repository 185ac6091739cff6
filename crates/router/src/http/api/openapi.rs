//! What the OpenAPI document says of every call alike: the key, the errors, the idempotency key
//! and the limits on fields.

use linkraft_core::limits;
use linkraft_core::problem::Problem;
use serde_json::{Value, json};
use utoipa::openapi::OpenApi;
use utoipa::{PartialSchema, ToSchema};

const FAILURES: [(&str, &str); 3] = [
    ("4XX", "The request is refused, and nothing has changed"),
    ("503", "Nothing was applied; try again. The code `disk_full` lasts until there is room"),
    ("504", "The write may have been applied; try again with the same Idempotency-Key"),
];

const REQUESTS: [&str; 6] =
    ["NewLink", "LinkPatch", "NewDomain", "DomainPatch", "ImportedHosts", "NewKey"];

/// What a field's Rust type does not say. A name means the same in each of [`REQUESTS`].
fn limits_of(field: &str) -> Value {
    let text = |most: usize| json!({"minLength": 1, "maxLength": most});
    let number = |least: u64, most: u64| json!({"minimum": least, "maximum": most});
    match field {
        "name" => text(limits::NAME_CHARS),
        "idempotency_key" => text(limits::IDEMPOTENCY_KEY_BYTES),
        "code" | "domain" | "host" | "base_url" | "alphabet" => json!({"minLength": 1}),
        "redirect_status" => json!({"enum": [301, 302, 307, 308, null]}),
        "max_visits" => number(1, limits::COUNT),
        "clicks" | "visits" | "version" => number(0, limits::COUNT),
        "length" | "drawn_length" => number(1, limits::GENERATED_CODE_CHARS.into()),
        "miss_limit" | "serve_stale_secs" => json!({"format": "int64", "maximum": u32::MAX}),
        "url" => json!({"examples": ["https://example.com/a/long/page"]}),
        "aliases" => json!({"maxItems": limits::DOMAIN_ALIASES}),
        "hosts" => json!({"maxItems": limits::DOMAIN_IMPORTED_HOSTS}),
        "schemes" => json!({"maxItems": limits::DOMAIN_SCHEMES}),
        _ => Value::Null,
    }
}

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
    for request in REQUESTS {
        let fields = document["components"]["schemas"][request]["properties"].as_object_mut();
        for (field, schema) in fields.into_iter().flatten() {
            for (keyword, limit) in limits_of(field).as_object().into_iter().flatten() {
                schema[keyword] = limit.clone();
            }
        }
    }

    let item = &mut document["components"]["schemas"]["Batch"]["properties"]["links"]["items"];
    let other = json!({"description": "Any other item gets an error as its own result, and the rest are made."});
    *item = json!({"anyOf": [item, other]});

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
                "schema": {"type": "string", "minLength": 1, "maxLength": limits::IDEMPOTENCY_KEY_BYTES},
            }));
            call["parameters"] = parameters.into();
        }
    }
    document
}
