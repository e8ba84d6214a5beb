"""Counterfactual inference: masks, and the steps that apply them."""
