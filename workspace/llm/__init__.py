"""The provider translation layer. It performs no I/O and uses neither Django nor the clock."""
