"""Connection settings from providers.toml and environment variables."""
