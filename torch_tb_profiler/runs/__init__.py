"""Finding traces, and loading them in other processes through a cache."""
