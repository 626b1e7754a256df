"""The program that hosts an environment, in the interpreter that the operator configured.

Sidecall need not be installed there. This package therefore supports Python 3.9, and uses only
relative imports and the standard library. It imports Pydantic only for code that uses it.
"""
