"""How to start another nightcrew process."""

import os
import sys

# By its file, and with -P, so that no repository's own `common` or `worker` can be imported.
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
COMMAND = (sys.executable, "-P", os.path.join(_PACKAGE, "__main__.py"))
# Names the file that `run` and `submit` append their events to.
EVENTS_VARIABLE = "NIGHTCREW_EVENTS_FILE"
