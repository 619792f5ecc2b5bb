"""One package for each question about a run: its figures, its charts and its sentences."""
