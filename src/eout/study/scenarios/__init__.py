"""A number for each use: the error on new groups, and on later rows, where those are clearly harder."""
