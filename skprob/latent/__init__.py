"""Models whose label is hidden."""
