"""What must not be stored, whoever wrote it: a secret, or more than a change can carry."""

import os

from common.base.masking import Secrets
from common.base.text import one_line
from common.domain.mission.task import Refused, Rejection
from common.git.incoming import Incoming
from common.git.worktree import Worktree

MAX_FILE_BYTES = 64_000_000
MAX_CHANGE_BYTES = 256_000_000
MAX_FILES = 50_000

_IGNORE_IT = "If it is build output, add it to .gitignore"


def vet_files(worktree: Worktree, secrets: Secrets, incoming: list[Incoming]) -> None:
    """Raises `Refused`. `incoming` are the files that are new or edited."""
    sizes = {file.path: file.size for file in incoming}
    total, largest = sum(sizes.values()), max(sizes, key=sizes.__getitem__, default="")
    if len(sizes) > MAX_FILES or total > MAX_CHANGE_BYTES or sizes.get(largest, 0) > MAX_FILE_BYTES:
        reason = (
            f"the change is too large: {len(sizes):,} files of {total / 1e6:,.0f} MB, the largest "
            f"being {one_line(secrets.mask(largest))}. {_IGNORE_IT}"
        )
        raise Refused(Rejection("unstorable", reason))
    for path, _, contents in incoming if secrets.names else ():
        data, name = contents(), os.fsencode(path)
        for value in secrets.found_in(name + b"\0" + data):
            # One that the repository held already is not the change's doing.
            before = worktree.cache.contents(worktree.base, path)
            if value in name or data.count(value) > before.count(value):
                variable = secrets.names[os.fsdecode(value)]
                reason = f"{one_line(secrets.mask(path))} holds the value of {variable}"
                raise Refused(Rejection("secret", reason))
