"""OpenAPI, AsyncAPI and JSON Schemas, generated from the routes and the structs."""
