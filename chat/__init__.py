"""One turn from start to finish: who is asking, fit to the context, queue, run, record."""
