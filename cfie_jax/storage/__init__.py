"""A model on disk: its folder, exports, the hub and pickles."""
