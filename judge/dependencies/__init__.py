"""Whether the gate would test a change with the dependencies that the change declares.

`manifests` reads what files declare, `installed` what a carried folder holds, and `comparison`
holds the two against each other.
"""
