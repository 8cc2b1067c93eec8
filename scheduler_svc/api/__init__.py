"""The service over HTTP and NATS."""
