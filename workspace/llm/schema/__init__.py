"""JSON Schema traversal, validation and provider-specific rewriting passes."""
