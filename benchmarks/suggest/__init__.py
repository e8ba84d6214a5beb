"""How well `cfie suggest` chooses."""
