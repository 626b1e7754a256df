"""Load Hugging Face chat templates, and render them in a sandboxed process."""
