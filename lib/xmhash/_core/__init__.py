"""Infrastructure that every package may import: validation, parallelism, file access and escaping."""
