"""Runs the operator's Python classes as stateful tools, in a bounded pool of child processes.

`pool` is the entry point. `host` is the program that the child processes run.
"""
