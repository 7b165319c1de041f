"""What cells mean: gaps, numbers, dates, labels and ids."""
