"""Real training data: gathering it from public repositories, and packing it into memory-mapped pools."""
