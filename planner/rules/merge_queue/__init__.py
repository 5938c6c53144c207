"""The merge queue's decisions: which changes the gate runs on next, what lands, and who is blamed.

`rules` is what the scheduler calls. A batch (`batching`) that fails is searched (`plan`): by
running only the tests that failed (`probing`), or else the whole gate on parts of it (`splitting`).
What those find is only suspected until `blame` has confirmed it. All of this is pure.
"""
