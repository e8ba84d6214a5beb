"""`train.start_from`: going on from a trained model, with more data or new labels."""
