"""The words of the service as msgspec structs, with quantities, time and errors."""
