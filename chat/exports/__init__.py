"""Conversations out of the store, and back in."""
