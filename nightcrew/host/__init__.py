"""This machine: its processes, its state folder, its terminal and its ports."""
