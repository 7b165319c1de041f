"""Classification and regression trees, and forests of them."""
