"""From logits to spans: rules, the best valid sequence, confidences and counts."""
