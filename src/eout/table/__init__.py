"""Reading tables, and what their cells mean."""
