#!/usr/bin/env python
"""In a checkout, `python manage.py X` is `sidecall X`."""

from workspace.cli.main import main

if __name__ == "__main__":
    main()
