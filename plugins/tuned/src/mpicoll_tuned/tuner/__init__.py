"""Finding the fastest algorithm for each collective and size by measurement, and writing that as rules."""
