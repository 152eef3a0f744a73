"""Models run by transformers. Importing from here takes seconds, so callers do it late."""
