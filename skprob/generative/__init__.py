"""Classifiers by Bayes' rule: one distribution per observed class."""
