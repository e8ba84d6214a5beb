"""From the `data` settings to train, dev and test splits that share no text."""
