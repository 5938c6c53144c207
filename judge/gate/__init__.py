"""Runs the gate and its probes for the merge queue. Start at `gate_job.py`."""
