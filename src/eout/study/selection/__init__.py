"""From candidates to one model: the race, the choice, the refit, and where the fits run."""
