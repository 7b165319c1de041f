"""What the chosen model has learned, and the numbers behind the charts."""
