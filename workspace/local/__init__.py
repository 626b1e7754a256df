"""Local Hugging Face models, served by a subprocess (the `local` extra)."""
