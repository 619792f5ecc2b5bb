"""Functions of earlier releases, as thin callers of today's code. `moved` serves them under their old names."""
