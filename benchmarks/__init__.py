"""Speed, memory and quality, as ratios from one run. `make bench` runs them; docs/performance.md has the figures."""
