"""CoCo and its rivals: counterfactual training examples for relations. Models are passed in as functions."""
