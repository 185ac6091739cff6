//! The OpenAPI document, held against the server that serves it.

use linkraft_tests::links::url;
use serde_json::json;

use crate::single;

#[tokio::test]
async fn each_documented_call_exists_and_each_reference_resolves() {
    let server = single().await;
    let served = server.http.get("/-/openapi.json").await.is(200);
    let document = served.json();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/api/v1/links/{code}/undelete"));
    for (path, calls) in paths {
        for method in calls.as_object().unwrap().keys() {
            let call = server.http.request(&method.to_uppercase(), &path.replace(['{', '}'], ""));
            call.await.is_problem(401, "unauthorized");
        }
    }
    for rest in served.text().split(r##""$ref":"#"##).skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn the_documented_range_of_a_number_is_the_one_that_is_enforced() {
    let server = single().await;
    let document = server.http.get("/-/openapi.json").await.json();
    let fields = &document["components"]["schemas"]["NewLink"]["properties"];
    for field in ["max_visits", "clicks", "visits", "version"] {
        let [least, most] = ["minimum", "maximum"].map(|end| fields[field][end].as_i64().unwrap());
        for number in [least - 1, least, most, most + 1] {
            let request = json!({"url": url("page"), "dedupe": false, field: number});
            let answer = server.http.create(request).await;
            assert_eq!(answer.status == 201, (least..=most).contains(&number), "{answer:?}");
        }
    }
}
