"""The loss, the update, the loop and its checkpoints."""
