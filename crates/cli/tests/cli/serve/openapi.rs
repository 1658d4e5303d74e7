//! Checks real responses against the served OpenAPI document.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;

/// Follows `$ref`, and merges the object schemas of `allOf`.
fn resolve_schema(document: &Value, schema: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return resolve_schema(document, document.pointer(&reference[1..]).expect(reference));
    }
    let Some(members) = schema["allOf"].as_array() else { return schema.clone() };
    let members: Vec<_> = members.iter().map(|member| resolve_schema(document, member)).collect();
    let properties: Value =
        members.iter().flat_map(|member| member["properties"].as_object().unwrap().clone()).collect();
    let required: Value = members.iter().flat_map(|member| member["required"].as_array().unwrap().clone()).collect();
    json!({"type": "object", "properties": properties, "required": required})
}

/// Stricter than JSON Schema: a key that the schema does not list is an error.
fn assert_conforms(document: &Value, schema: &Value, value: &Value) {
    let schema = resolve_schema(document, schema);
    let type_name = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    assert!(schema["type"].to_string().contains(type_name), "{value} does not match {schema}");
    assert!(schema["enum"].as_array().is_none_or(|values| values.contains(value)), "{value} is not in {schema}");
    for key in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(key.as_str().unwrap()).is_some(), "{value} lacks {key}");
    }
    for item in value.as_array().into_iter().flatten() {
        assert_conforms(document, &schema["items"], item);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let field_schema = schema["properties"].get(key).or(schema.get("additionalProperties"));
        assert_conforms(document, field_schema.unwrap_or_else(|| panic!("{key} is not in {schema}")), field);
    }
}

#[test]
fn responses_of_every_operation_match_document() {
    let directory = create_directory();
    let server = ServerProcess::start(&directory, "");
    let document = server.get("openapi.json");
    let mut untested = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert_eq!(operation["security"] == json!([]), path.contains("health"), "{path}");
            untested.insert(format!("{} {path}", method.to_uppercase()));
        }
    }
    assert_eq!(document["security"], json!([{"token": []}]));
    assert_eq!(document["components"]["securitySchemes"], json!({"token": {"type": "http", "scheme": "bearer"}}));

    let event = r#"{"step":1,"node":"web","sensor":"ids","rule":"a","severity":"low","source":"10.9.9.9"}"#;
    let batch = format!("{event}\n{}{{\"step\":2,\"node\":\"web\",\"event\":\"oops\"}}\n", format_alerts(2..=4));
    let mut entry_id = String::new();
    for (route, query, body, expected_status) in [
        ("POST /api/v1/events", "", &*batch, 200),
        ("POST /api/v1/events", "", r#"{"step":"soon","node":"web"}"#, 422),
        ("POST /api/v1/events", "source=", "", 400),
        ("GET /api/v1/events", "", "", 200),
        ("GET /api/v1/state", "revision=1000", "", 200),
        ("GET /api/v1/status", "", "", 200),
        ("GET /api/v1/set-aside", "", "", 200),
        ("GET /api/v1/entries", "kind=sensors", "", 200),
        ("POST /api/v1/verdicts", "", r#"{"node":"web","verdict":"dismiss"}"#, 200),
        ("GET /api/v1/entries", "", "", 200),
        ("POST /api/v1/entries/{id}/withdraw", "", "", 200),
        ("POST /api/v1/flags/close", "", r#"{"node":"web"}"#, 409),
        ("POST /api/v1/entries/{id}/restore", "", "", 200),
        ("POST /api/v1/sources/forget", "", r#"{"name":"api"}"#, 200),
        ("POST /api/v1/replay", "", "", 200),
        ("POST /api/v1/compact", "", "", 200),
        ("POST /api/v1/backup", "", "", 200),
        ("GET /metrics", "", "", 200),
        ("GET /health", "", "", 200),
        ("GET /healthz", "", "", 200),
        ("GET /api/v1/health", "", "", 200),
        ("GET /openapi.json", "", "", 200),
        ("GET /api/v1/openapi.json", "", "", 200),
    ] {
        untested.remove(route);
        let response = server.send(&format!("{}?{query}", route.replace("{id}", &entry_id)), TOKEN, body);
        assert_eq!(response.status, expected_status, "{route}: {}", response.body);
        let (method, path) = route.split_once(' ').unwrap();
        let responses = &document["paths"][path][method.to_lowercase()]["responses"];
        let documented = responses.get(expected_status.to_string()).unwrap_or(&responses["default"]);
        let content = resolve_schema(&document, documented)["content"].take();
        let (content_type, media) = content.as_object().unwrap().iter().next().unwrap();
        assert!(response.head.contains(&format!("content-type: {content_type}")), "{route}: {}", response.head);
        for header in documented["headers"].as_object().into_iter().flat_map(|headers| headers.keys()) {
            assert!(response.head.contains(&header.to_lowercase()), "{route} lacks {header}");
        }
        if path.ends_with("openapi.json") {
            assert_eq!(response.json(), document);
        } else if content_type == "application/json" {
            assert_conforms(&document, &media["schema"], &response.json());
            entry_id = response.json()["id"].as_str().map_or(entry_id, str::to_owned);
        }
    }
    assert_eq!(untested, BTreeSet::new());
}
