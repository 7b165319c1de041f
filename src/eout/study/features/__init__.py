"""The features that each family learns from. None looks at the target, so all folds share them."""
