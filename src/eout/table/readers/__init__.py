"""From files and frames to raw cells. Nothing here decides what a column is."""
