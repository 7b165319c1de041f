"""What cells mean: missing values, numbers, dates, labels and ids."""
