"""Deliver lane patches to websocket subscribers."""
