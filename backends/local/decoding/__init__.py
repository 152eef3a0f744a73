"""Faster ways than the stock loop to take one token through the language model, run from inside `generate`."""
