"""CCA-ITQ: codes learned from pairs alone."""
