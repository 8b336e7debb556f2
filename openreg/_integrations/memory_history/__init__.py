"""Memory snapshots, histories and summaries."""
