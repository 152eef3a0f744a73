"""Models that are not loaded: the recommended ones, those on the disk and those on the Hub. Only `fit` needs torch."""
