"""How to start another nightcrew process."""

import os
import sys

# By its file, and with -P, so that no repository's own `common` or `worker` can be imported.
COMMAND = (sys.executable, "-P", os.path.join(os.path.dirname(__file__), "__main__.py"))
