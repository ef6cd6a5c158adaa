"""From a profile to the files worth staging: classes, policies, budgets, models."""
