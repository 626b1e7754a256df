"""Content-addressed storage of the large parts of JSON columns, once for each owner."""
