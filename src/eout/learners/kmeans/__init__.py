"""k-means: Lloyd's iteration from k-means++ starts, on dense or sparse rows."""
