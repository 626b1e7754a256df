"""Outbound HTTP to providers: transport, retries, timeouts, signing, redaction and costs."""
