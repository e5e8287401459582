"""Feature extraction from raw images and texts."""
