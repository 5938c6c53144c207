"""What a run is, with no I/O: its mission, its messages, its state, and the fold between them."""
