"""AdaBoost and its textbook weak learner, the decision stump."""
